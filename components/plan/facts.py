"""What a roll of the control plane aims at, and what has been observed of it. None always means unknown."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

from ..protocol.instances import Instance
from .in_place import Standing
from .quorum import Survey


@dataclass(frozen=True)
class GroupGoal:
    """A control-plane group, which has one machine."""

    role: str
    version: int  # of its launch template
    etcd: frozenset[str]  # the clusters of which it holds a member
    serves_api: bool
    prefix_count: int


@dataclass(frozen=True)
class Goal:
    groups: Mapping[str, GroupGoal]
    order: tuple[str, ...]  # of the roles
    order_if_masters_gain_etcd: tuple[str, ...]
    named: frozenset[str]  # the instances that the user has listed in `replace`
    grace_seconds: float  # how long a control plane that is down gets to come back by itself
    pauses: bool = False  # after the first machine
    is_in_place: bool = False

    def members(self, cluster: str) -> set[str]:
        return {name for name, group in self.groups.items() if cluster in group.etcd}


@dataclass(frozen=True)
class Trial:
    """What a group had before it was given a version that has yet to boot. The bucket keeps it."""

    proven: int  # the launch template's version
    prefixes: int
    etcd: frozenset[str]


@dataclass(frozen=True)
class MachineFacts:
    instance: Instance
    standing: Standing  # one that is named in `replace` is outdated
    phase: str | None  # from its last status, which may be old
    is_up: bool  # it has booted, and its Node is Ready

    @property
    def is_current(self) -> bool:
        return self.standing.is_current

    @property
    def group(self) -> str:
        return self.instance.group


@dataclass(frozen=True)
class Facts:
    machines: tuple[MachineFacts, ...]
    survey: Survey
    volumes: Mapping[str, Set[str]]  # by etcd cluster: the groups that have a volume, departing ones too
    sizes: Mapping[str, tuple[int, int, int]]  # each existing group's minimum, desired size and maximum
    trials: Mapping[str, Trial]
    has_completed: bool  # an `up` has ended with a healthy cluster. A hint: the record may be lost
    has_history: bool | None  # the bucket has a record, a member's word or a backup of etcd's data
    api_answers: bool | None  # to the operator's own request
    sees_nodes: bool = True  # if not, a machine that has booted may be up though `is_up` says otherwise

    def of(self, group: str) -> list[MachineFacts]:
        return [machine for machine in self.machines if machine.group == group]
