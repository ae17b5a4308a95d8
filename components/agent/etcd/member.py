"""This machine's member of an etcd cluster. It gathers facts, and does what `plan.member_start` decides.

A cluster begins as one member, whichever first claims its record in the bucket; the others join as
learners. A restore is a new record, with a new generation and a snapshot to begin from.
"""

import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import yaml

from ...plan.member_start import MemberFacts, Peers, Step, Wait, next_step
from ...protocol import layout
from ...protocol.errors import Failure
from ...protocol.etcd import (
    QUOTA_BYTES,
    FoundingRecord,
    held_generations,
    member_names,
    read_record,
    swap_record,
)
from ...protocol.systemd import command_line
from ..machine import Machine
from ..services import Service
from ..system import BIN, attempt, install_service, wait_for, write
from ..trust import certificates
from . import backups, etcdctl, volumes
from .data_folder import DataFolder

VOLUMES = Path("/var/lib/etcd")
CONFIGS = Path("/etc/keelson")


class LocalMember:
    def __init__(self, machine: Machine, cluster: str) -> None:
        self.machine = machine
        self.cluster = cluster
        self.name = machine.settings.group
        self.unit = f"etcd-{cluster}"
        self._config_file = CONFIGS / f"{self.unit}.yaml"
        self.volume = VOLUMES / cluster
        self.data = DataFolder(self.volume)
        self.peer_url = etcdctl.peer_url(cluster, machine.identity.address)
        self.client = etcdctl.Client(cluster)
        self._before_restart: Callable[[], None] | None = None

    @property
    def volume_id(self) -> str:
        return str(etcdctl.member_config(self.machine, self.cluster, self.name)["volumeId"])

    @property
    def quota(self) -> int:
        """The size in bytes past which the running member refuses writes."""
        return int(yaml.safe_load(self._config_file.read_text())["quota-backend-bytes"])

    def mount(self) -> None:
        volumes.mount(self.machine, self.cluster, self.volume_id, self.volume)

    def start(self, before_restart: Callable[[], None] | None = None) -> None:
        """Found, join or rejoin the cluster, and wait until this member votes and has a quorum."""
        self._before_restart = before_restart
        record, version = self._start_etcd()
        wait_for(f"this member of etcd {self.cluster} to vote", self._ensure_voting, 30, self.unit)
        bucket = self.machine.bucket
        if self.cluster == "main":
            bucket.write(layout.held_data(self.name), {"generation": record.generation})
        founded = replace(record, is_founded=True)
        if record != founded and not swap_record(bucket, self.cluster, founded, version):
            self.stop()  # a restore was undone meanwhile, so this data must take no write
            raise Failure(f"the record of etcd {self.cluster} changed while this member started")

    def stop(self) -> None:
        """Stop the member. If it leads, etcd hands the leadership over before it exits."""
        attempt("systemctl", "stop", self.unit, timeout=120)

    def repair_record(self) -> None:
        """Write the cluster's record again if the bucket has lost it. A blank member needs it to join."""
        if read_record(self.machine.bucket, self.cluster)[0] is None:
            self.client.check_quorum()
            self._write_first_record(str(self.data.generation), is_founded=True)

    def _start_etcd(self) -> tuple[FoundingRecord, str | None]:
        """Take the planned steps until etcd is started. Return the record and its version."""
        for _ in Step:  # no step is taken twice, unless the bucket changes meanwhile
            record, version = read_record(self.machine.bucket, self.cluster)
            step = next_step(self._facts(record))
            if step not in (Step.RUN, Step.REWRITE_RECORD):
                self.stop()  # it may still run on data that is no longer the cluster's
            if isinstance(step, Wait):
                raise Failure(step.reason)
            if record is None:
                is_lost = step is Step.REWRITE_RECORD
                generation = str(self.data.generation) if is_lost else secrets.token_hex(8)
                self._write_first_record(generation, is_founded=is_lost)
                continue
            if step is Step.UNDO_RESTORE:
                self.data.undo(record.abandoned)
                continue
            if step is Step.FOUND:
                self._found(record)
            elif step is Step.JOIN:
                self._join(record)
            else:
                self._run({self.name: self.peer_url}, "existing")
            return record, version
        raise Failure(f"the record of etcd {self.cluster} keeps changing")

    def _facts(self, record: FoundingRecord | None) -> MemberFacts:
        data = self.data
        facts = MemberFacts(
            self.cluster, self.name, record, data.has_data, data.generation, data.set_aside_for
        )
        if self.cluster == "main" and not (record and record.is_founded):
            facts = self._with_history(facts)
            if not (facts.has_data or facts.has_backups or any(facts.held.values())):
                return facts  # a new cluster's members would each take seconds not to answer
        if peer := self._peer():
            peers = Peers.LIST_THIS_MEMBER if self._own_entry(peer) else Peers.LACK_THIS_MEMBER
            return replace(facts, peers=peers)
        return facts

    def _with_history(self, facts: MemberFacts) -> MemberFacts:
        """Add what tells whether the cluster is new. A member with a blank volume first says so."""
        bucket = self.machine.bucket
        if not facts.has_data:
            bucket.swap(layout.held_data(self.name), {"generation": None}, None)
        return replace(
            facts,
            members=frozenset(member_names(bucket, self.cluster)),
            held=held_generations(bucket),
            has_backups=bool(backups.backup_bucket(self.machine).names(layout.BACKUPS)),
        )

    def _write_first_record(self, generation: str, *, is_founded: bool) -> None:
        swap_record(
            self.machine.bucket, self.cluster, FoundingRecord(generation, self.name, is_founded), None
        )

    def _peer(self) -> etcdctl.Client | None:
        """Return a client of another member that has a quorum, if there is one."""
        addresses = etcdctl.member_addresses(self.machine, self.cluster)
        return etcdctl.with_quorum(self.cluster, [ip for name, ip in addresses.items() if name != self.name])

    def _own_entry(self, peer: etcdctl.Client) -> etcdctl.Member | None:
        return next((member for member in peer.members() if member.peer_url == self.peer_url), None)

    def _found(self, record: FoundingRecord) -> None:
        if record.snapshot:  # first, so that a backup which can't be restored costs no data
            draft = self.data.draft
            backups.restore(self.machine, record.snapshot, draft, self.name, self.peer_url, record.generation)
        self.data.begin(record.generation, from_draft=bool(record.snapshot))
        self._run({self.name: self.peer_url}, "new", record.generation)

    def _join(self, record: FoundingRecord) -> None:
        peer = self._peer()
        if peer is None:
            raise Failure(f"the other members of etcd {self.cluster} have lost their quorum")
        self.data.begin(record.generation)
        entry = self._own_entry(peer)
        if entry and entry.name:
            # It has run before, and etcd never takes back a member that lost its log.
            peer.call("member", "remove", entry.id)
            entry = None
        if entry is None:
            # Refused while another learner waits, and for 5 s after any member connects.
            add = ("member", "add", self.name, "--learner", f"--peer-urls={self.peer_url}")
            wait_for(f"etcd {self.cluster} to take a learner", lambda: peer.call(*add), 30)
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
            "data-dir": str(self.data.path),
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
            **self.machine.settings.etcd_options,
        }
        if self.machine.settings.etcd_metrics:  # this listener serves no data, so it needs no certificate
            config["listen-metrics-urls"] = f"http://{address}:{layout.ETCD_METRICS_PORTS[self.cluster]}"
        write(self._config_file, yaml.safe_dump(config))
        install_service(self.unit, command_line(BIN / "etcd", "--config-file", self._config_file), Nice="-10")
        lasting = {key: value for key, value in config.items() if not key.startswith("initial-cluster")}
        trusted = self.machine.trust.authorities.trusted  # it reloads its certificate, but not its CAs
        service = Service(self.unit, [lasting, self.machine.settings.etcd_version, trusted])
        service.start(before_restart=self._before_restart)


def local_members(machine: Machine) -> list[LocalMember]:
    return [LocalMember(machine, cluster) for cluster in machine.settings.etcd_members]
