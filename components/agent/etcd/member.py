"""This machine's member of an etcd cluster.

A cluster begins as one member, whichever first claims its record in the bucket; the others join as
learners. Once the record says "founded", no member founds it again. A restore is a new record, with a new
generation and a snapshot to begin from.
"""

import secrets
import shutil
from pathlib import Path
from typing import Any

import yaml

from ...protocol import layout
from ...protocol.errors import Failure
from ...protocol.systemd import command_line
from ..machine import Machine
from ..system import BIN, attempt, install_service, run, wait_for, write
from ..trust import certificates
from . import backups, etcdctl, volumes

VOLUMES = Path("/var/lib/etcd")
CONFIGS = Path("/etc/keelson")
QUOTA_BYTES = 4 << 30  # a snapshot must fit one S3 PUT, which takes 5 GB


class LocalMember:
    def __init__(self, machine: Machine, cluster: str) -> None:
        self.machine = machine
        self.cluster = cluster
        self.name = machine.settings.group
        self.unit = f"etcd-{cluster}"
        self.volume = VOLUMES / cluster
        self.data = self.volume / "data"
        self.generation_file = self.volume / "generation"
        self.peer_url = etcdctl.peer_url(cluster, machine.identity.address)
        self.client = etcdctl.Client(cluster)

    @property
    def volume_id(self) -> str:
        return str(etcdctl.member_config(self.machine, self.cluster, self.name)["volumeId"])

    @property
    def has_data(self) -> bool:
        return (self.data / "member/wal").exists()

    @property
    def generation(self) -> str | None:
        return self.generation_file.read_text() if self.generation_file.exists() else None

    def mount(self) -> None:
        volumes.mount(self.machine, self.cluster, self.volume_id, self.volume)

    def start(self) -> None:
        """Found, join or rejoin the cluster, and wait until this member votes and has a quorum."""
        record, version = self._record()
        if self.has_data and (self.generation != record["generation"] or self._was_removed()):
            self._set_data_aside()
        if self.has_data:
            self._run({self.name: self.peer_url}, "existing")
        elif record["founded"]:
            self._join(record)
        elif record["founder"] == self.name:
            self._found(record)
        else:
            raise Failure(f"{record['founder']} has not founded etcd {self.cluster} yet")
        wait_for(f"this member of etcd {self.cluster} to vote", self._ensure_voting, 30, self.unit)
        if not record["founded"]:
            self.machine.bucket.swap(layout.etcd_record(self.cluster), record | {"founded": True}, version)

    def stop(self) -> None:
        """Stop the member. If it leads, etcd hands the leadership over before it exits."""
        attempt("systemctl", "stop", self.unit, timeout=120)

    def _record(self) -> tuple[dict[str, Any], str | None]:
        """Return the cluster's record and its version in the bucket. If there is none, try to write it."""
        key = layout.etcd_record(self.cluster)
        record, version = self.machine.bucket.read_with_version(key)
        if record is not None:
            return record, version
        # If the record was lost, main's data still proves that the cluster exists.
        kept = self.generation if self.has_data and self.cluster == "main" else None
        if not kept and self._peer():
            raise Failure(f"etcd {self.cluster} is running, but its record {key} is missing from the bucket")
        claim = {"generation": kept or secrets.token_hex(8), "founder": self.name, "founded": bool(kept)}
        self.machine.bucket.swap(key, claim, None)
        return self.machine.bucket.read_with_version(key)

    def _peer(self) -> etcdctl.Client | None:
        """Return a client of another member that has a quorum, if there is one."""
        addresses = etcdctl.member_addresses(self.machine, self.cluster)
        return etcdctl.with_quorum(self.cluster, [ip for name, ip in addresses.items() if name != self.name])

    def _own_entry(self, peer: etcdctl.Client) -> etcdctl.Member | None:
        return next((member for member in peer.members() if member.peer_url == self.peer_url), None)

    def _was_removed(self) -> bool:
        peer = self._peer()
        return peer is not None and self._own_entry(peer) is None

    def _set_data_aside(self) -> None:
        """Move outdated data, of a removed member or from before a restore, to data.old. One copy is kept."""
        self.stop()
        shutil.rmtree(self.volume / "data.old", ignore_errors=True)
        self.data.rename(self.volume / "data.old")

    def _found(self, record: dict[str, Any]) -> None:
        write(self.generation_file, record["generation"])
        if snapshot := record.get("snapshot"):
            backups.restore(self.machine, snapshot, self.data, self.name, self.peer_url, record["generation"])
        self._run({self.name: self.peer_url}, "new", record["generation"])

    def _join(self, record: dict[str, Any]) -> None:
        peer = self._peer()
        if peer is None:
            raise Failure(
                f"the volume is blank and no other member of etcd {self.cluster} has a quorum. An empty "
                "cluster is never started in its place: if the data is lost, run `keelson etcd restore`"
            )
        entry = self._own_entry(peer)
        if entry and entry.name:
            # It has run before, and etcd never takes back a member that lost its log.
            self.stop()
            peer.call("member", "remove", entry.id)
            entry = None
        if entry is None:
            # Refused while another learner waits, and for 5 s after any member connects.
            add = ("member", "add", self.name, "--learner", f"--peer-urls={self.peer_url}")
            wait_for(f"etcd {self.cluster} to take a learner", lambda: peer.call(*add), 30)
        write(self.generation_file, record["generation"])
        members = {
            self.name if member.peer_url == self.peer_url else member.name or member.id: member.peer_url
            for member in peer.members()
        }
        self._run(members, "existing")

    def _ensure_voting(self) -> None:
        """Promote this member if it is a learner, and check that it has a quorum."""
        if self.client.status().get("isLearner"):
            peer = self._peer()
            if peer and (entry := self._own_entry(peer)):
                peer.call("member", "promote", entry.id)
        self.client.check_quorum()

    def _run(self, members: dict[str, str], state: str, token: str = "keelson") -> None:
        """Write etcd's config and start it. etcd uses the arguments only if it has no data yet."""
        address = self.machine.identity.address
        profile = certificates.etcd_member(self.name, address)
        tls = {
            "cert-file": str(profile.certificate_file),
            "key-file": str(profile.key_file),
            "trusted-ca-file": str(certificates.AUTHORITY_FILES["etcd"]),
            "client-cert-auth": True,
        }
        config = {
            "name": self.name,
            "data-dir": str(self.data),
            "listen-client-urls": ",".join(
                etcdctl.client_url(self.cluster, ip) for ip in (address, "127.0.0.1")
            ),
            "advertise-client-urls": etcdctl.client_url(self.cluster, address),
            "listen-peer-urls": self.peer_url,
            "initial-advertise-peer-urls": self.peer_url,
            "initial-cluster": ",".join(f"{name}={url}" for name, url in members.items()),
            "initial-cluster-state": state,
            "initial-cluster-token": token,
            "client-transport-security": tls,
            "peer-transport-security": dict(tls),
            "quota-backend-bytes": QUOTA_BYTES,
            "snapshot-count": 10000,
            "experimental-watch-progress-notify-interval": 5 * 10**9,
        }
        file = CONFIGS / f"{self.unit}.yaml"
        write(file, yaml.safe_dump(config))
        install_service(self.unit, command_line(BIN / "etcd", "--config-file", file), Nice="-10")
        run("systemctl", "start", self.unit)


def local_members(machine: Machine) -> list[LocalMember]:
    return [LocalMember(machine, cluster) for cluster in machine.settings.etcd_members]
