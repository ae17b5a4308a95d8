"""Talks to etcd through etcdctl."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...protocol import layout
from ...protocol.errors import Failure
from ...protocol.etcd import member_names
from ..machine import Machine
from ..system import BIN, run, wait_for
from ..trust import certificates


@dataclass(frozen=True)
class Member:
    id: str
    name: str  # empty until it has started once
    peer_url: str
    is_learner: bool


@dataclass(frozen=True)
class Client:
    cluster: str
    addresses: tuple[str, ...] = ("127.0.0.1",)

    def call(self, *arguments: str, seconds: int = 5) -> str:
        endpoints = ",".join(client_url(self.cluster, address) for address in self.addresses)
        return run(
            BIN / "etcdctl",
            f"--endpoints={endpoints}",
            f"--cacert={certificates.AUTHORITY_FILES['etcd']}",
            f"--cert={certificates.ETCD_CLIENT.certificate_file}",
            f"--key={certificates.ETCD_CLIENT.key_file}",
            "--dial-timeout=2s",
            f"--command-timeout={seconds}s",
            "--write-out=json",
            *arguments,
            timeout=seconds + 10,
        )

    def check_quorum(self) -> None:
        """Raise Failure unless the member votes and has a quorum, which a linearizable read needs."""
        try:
            self.call("get", "health", seconds=2)
        except Failure:
            where = ", ".join(self.addresses)
            raise Failure(f"etcd {self.cluster} has no member with a quorum at {where}") from None

    def members(self) -> list[Member]:
        return [
            Member(
                f"{found['ID']:x}", found.get("name", ""), found["peerURLs"][0], found.get("isLearner", False)
            )
            for found in json.loads(self.call("member", "list"))["members"]
        ]

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.call("endpoint", "status"))[0]["Status"])

    def is_leader(self) -> bool:
        status = self.status()
        return bool(status.get("leader") == status["header"]["member_id"])


def client_url(cluster: str, host: str) -> str:
    return f"https://{host}:{layout.ETCD_CLIENT_PORTS[cluster]}"


def peer_url(cluster: str, address: str) -> str:
    return f"https://{address}:{layout.ETCD_PEER_PORTS[cluster]}"


def member_config(machine: Machine, cluster: str, name: str) -> dict[str, Any]:
    return machine.require(f"{layout.etcd_members(cluster)}{name}.json")


def member_addresses(machine: Machine, cluster: str) -> dict[str, str]:
    names = member_names(machine.bucket, cluster)
    return {name: member_config(machine, cluster, name)["address"] for name in names}


def with_quorum(cluster: str, addresses: Iterable[str]) -> Client | None:
    """Return a client of the first member that has a quorum. Given them all, etcdctl might pick a learner."""
    for address in addresses:
        client = Client(cluster, (address,))
        try:
            client.check_quorum()
        except Failure:
            continue
        return client
    return None


def wait_for_endpoints(machine: Machine) -> None:
    """Wait until every etcd member that this machine's API server will connect to is a voting member."""
    for cluster, names in machine.settings.etcd_remotes.items():
        addresses = {name: member_config(machine, cluster, name)["address"] for name in names}

        def all_vote(cluster: str = cluster, addresses: dict[str, str] = addresses) -> None:
            client = with_quorum(cluster, addresses.values())
            if client is None:
                raise Failure(f"no member answers at {', '.join(addresses.values())}")
            voters = {member.name for member in client.members() if not member.is_learner}
            if waiting := sorted(addresses.keys() - voters):
                raise Failure(f"{', '.join(waiting)} can't vote yet")

        wait_for(f"etcd {cluster}", all_vote)
