"""Decides how an etcd member starts: with its own data, by joining the others, or by founding the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from ..protocol.etcd import FoundingRecord

RESTORE_ADVICE = "if the data is lost, run `keelson etcd restore`"


class Peers(Enum):
    """What the cluster's other members say."""

    NO_QUORUM = auto()  # or none of them answers
    LIST_THIS_MEMBER = auto()
    LACK_THIS_MEMBER = auto()


@dataclass(frozen=True)
class MemberFacts:
    cluster: str
    name: str
    record: FoundingRecord | None
    has_data: bool
    generation: str | None  # of the data on its volume
    set_aside_for: str | None = None  # the generation that replaced the data in data.old
    peers: Peers = Peers.NO_QUORUM
    members: frozenset[str] = frozenset()  # all that have a volume
    # The generation that each member says it last held, or None if it never held data. Some say nothing.
    held: Mapping[str, str | None] = field(default_factory=dict)
    has_backups: bool = False


class Step(Enum):
    RUN = auto()  # start etcd on the data that is there
    JOIN = auto()  # set any data aside, and join as a learner
    FOUND = auto()  # set any data aside, and begin the record's generation, from its snapshot if it has one
    CLAIM = auto()  # write the record of a new cluster, unless another member is quicker
    REWRITE_RECORD = auto()  # write the lost record again, for the data that is there
    UNDO_RESTORE = auto()  # drop what an abandoned restore made, and put back what it set aside


@dataclass(frozen=True)
class Wait:
    reason: str


def next_step(facts: MemberFacts) -> Step | Wait:
    """Return what the member does next. Data is set aside only when its replacement is at hand."""
    record = facts.record
    if record is None:
        return _without_record(facts)
    if facts.generation in record.abandoned or facts.set_aside_for in record.abandoned:
        return Step.UNDO_RESTORE
    if facts.has_data and facts.generation == record.generation and facts.peers is not Peers.LACK_THIS_MEMBER:
        return Step.RUN
    # A record that is out of date may say "not founded" of a generation that members already hold.
    if record.is_founded or record.generation in facts.held.values():
        if facts.peers is not Peers.NO_QUORUM:
            return Step.JOIN
        volume = "holds data of another generation" if facts.has_data else "is blank"
        return Wait(
            f"the volume {volume} and no other member of etcd {facts.cluster} has a quorum. An empty "
            f"cluster is never started in its place: {RESTORE_ADVICE}"
        )
    if record.founder != facts.name:
        return Wait(f"{record.founder} has not founded etcd {facts.cluster} yet")
    return Step.FOUND if record.snapshot else _doubt_that_it_is_new(facts) or Step.FOUND


def _without_record(facts: MemberFacts) -> Step | Wait:
    if facts.cluster == "main" and facts.has_data and facts.generation:
        return Step.REWRITE_RECORD
    if facts.peers is not Peers.NO_QUORUM:
        return Wait(f"etcd {facts.cluster} is running, but its record is missing from the bucket")
    return _doubt_that_it_is_new(facts) or Step.CLAIM


def _doubt_that_it_is_new(facts: MemberFacts) -> Wait | None:
    """Return why an empty cluster may not be founded. Silence is no evidence that a volume is blank."""
    if facts.cluster == "events":
        return None  # events are expendable: deleting the record is how that cluster is begun again
    if facts.has_data or facts.has_backups or any(facts.held.values()):
        return Wait(
            "etcd main has held data, but its record in the bucket is missing or out of date. A member that "
            f"has the data repairs it. An empty cluster is never started in its place: {RESTORE_ADVICE}"
        )
    if silent := sorted(facts.members - facts.held.keys()):
        return Wait(
            f"etcd main is founded once every member has found its volume blank, and {', '.join(silent)} "
            "has not got that far. Get it to boot, or run `pulumi destroy` if the cluster has never run"
        )
    return None
