"""Sums up the control plane's health, and decides whether stopping a machine would cost etcd its quorum."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property

from ..protocol import layout
from ..protocol.inspection import Inspection
from ..protocol.instances import Instance


def quorum(voters: int) -> int:
    return voters // 2 + 1


@dataclass(frozen=True)
class EtcdView:
    """The members and health of one etcd cluster. A member has the name of its machine's group."""

    cluster: str
    members: dict[str, str]  # by id; a learner that never started has no name
    voters: frozenset[str]
    healthy: frozenset[str]  # the voters that are in touch with a quorum
    leader: str | None

    @property
    def is_known(self) -> bool:
        """True if a member with a quorum has told who the members are."""
        return bool(self.voters)

    def survives_stop_of(self, member: str) -> bool:
        return len(self.healthy - {member}) >= quorum(len(self.voters))

    def objection(self, member: str, wanted: Set[str]) -> str | None:
        """Return why it is unsafe to stop this member now, or None. One not in `wanted` is also removed."""
        assert self.is_known, "without the list of members, nothing can be judged safe"
        if member not in self.voters or self.survives_stop_of(member):
            return None
        others = self.healthy - {member}
        if member not in wanted and len(others) >= quorum(len(self.voters) - 1):
            return None
        if len(wanted) <= 1 and len(self.voters) <= 2 and self.healthy == self.voters and member in wanted:
            return None  # with a single member, an outage can't be avoided
        if self.cluster == "events" and self.voters == {member}:
            return None  # its only member: losing events is better than a roll that can never go on
        down = ", ".join(sorted(self.voters - self.healthy)) or "no member"
        return (
            f"etcd {self.cluster} would lose its quorum: it has {len(self.voters)} voters, and {down} is down"
        )


@dataclass(frozen=True)
class Survey:
    """The answers of the control-plane machines to an Inspect request. Silent machines are left out."""

    answers: dict[Instance, Inspection]

    def etcd(self, cluster: str) -> EtcdView:
        return self._views[cluster]

    @cached_property
    def _views(self) -> dict[str, EtcdView]:
        return {cluster: self._view(cluster) for cluster in layout.ETCD_CLIENT_PORTS}

    def _view(self, cluster: str) -> EtcdView:
        reports = {
            machine.group: answer.etcd[cluster]
            for machine, answer in self.answers.items()
            if cluster in answer.etcd and answer.etcd[cluster].is_healthy
        }
        leader = next((name for name, report in reports.items() if report.is_leader), None)
        members = reports[leader or next(iter(reports))].members if reports else []
        voters = frozenset(member.name for member in members if not member.is_learner)
        names = {member.id: member.name for member in members}
        return EtcdView(cluster, names, voters, voters.intersection(reports), leader)

    @property
    def clusters(self) -> list[EtcdView]:
        return list(self._views.values())

    @cached_property
    def serving(self) -> set[str]:
        """The groups whose API server is ready."""
        return {machine.group for machine, answer in self.answers.items() if answer.serves_api}

    def machine(self, group: str) -> Instance:
        return next(machine for machine in self.answers if machine.group == group)

    def is_healthy(self, machine: Instance) -> bool:
        answer = self.answers.get(machine)
        if answer is None:
            return False
        return answer.api_problem is None and all(member.is_healthy for member in answer.etcd.values())
