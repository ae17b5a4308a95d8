"""Decides which worker the masters replace because it stays unwell, and when they must hold off."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace

from ..protocol.instances import Instance

MOST_UNWELL = 0.4  # of the workers; one is always allowed, or a small cluster would never be repaired
LONGEST_GAP_SECONDS = 180  # after a longer gap between two looks, nothing is known to have stayed unwell
EVICTION_SECONDS = 120  # how long a disruption budget can delay a repair
PROBATION_SECONDS = 3600  # a successor that fails this soon shows that replacing doesn't help


@dataclass(frozen=True)
class NodeFacts:
    """A machine that is in service in its group, and should have a Ready Node."""

    instance: Instance
    launched: float
    is_ready: bool
    has_booted: bool = True
    is_exempt: bool = False  # its Node has the annotation that keeps repair away


@dataclass(frozen=True)
class RepairFacts:
    now: float
    nodes: tuple[NodeFacts, ...]
    after_seconds: float
    boot_seconds: float
    rolling: Set[str] = frozenset()  # the groups whose roll has not ended
    held_by_hook: tuple[Instance, ...] = ()


@dataclass(frozen=True)
class Memory:
    """What the masters have seen and done. The times are their own, as a sick node's may be wrong."""

    looked: float = 0
    unwell_since: Mapping[str, float] = field(default_factory=dict)  # by instance id
    repaired: Mapping[str, tuple[str, float]] = field(default_factory=dict)  # by group: which machine, when


@dataclass(frozen=True)
class Replace:
    """Evict the worker's pods, and terminate it if none is refused or `is_overdue`."""

    worker: Instance
    is_overdue: bool


@dataclass(frozen=True)
class Release:
    """Complete the drain hook of a terminated worker, whose own agent may be dead."""

    worker: Instance


@dataclass(frozen=True)
class HoldOff:
    reason: str


def remember(facts: RepairFacts, memory: Memory) -> Memory:
    """Return the memory after this look."""
    # After a wide failure, nodes come back one by one. Each then gets its whole time anew.
    is_stale = facts.now - memory.looked > LONGEST_GAP_SECONDS or _wide_failure(facts)
    known = {} if is_stale else memory.unwell_since
    unwell = {node.instance.id: known.get(node.instance.id, facts.now) for node in _unwell_workers(facts)}
    repaired = {
        group: (machine, when)
        for group, (machine, when) in memory.repaired.items()
        if facts.now - when < PROBATION_SECONDS
        or not all(n.is_ready for n in _successors(facts, group, when))
    }
    return Memory(facts.now if unwell else 0, unwell, repaired)


def note_termination(memory: Memory, worker: Instance, now: float) -> Memory:
    return replace(memory, repaired={**memory.repaired, worker.group: (worker.id, now)})


def decide(facts: RepairFacts, memory: Memory) -> Replace | Release | HoldOff | None:
    """Return what to do now, for one worker at most. `memory` must include this look."""
    ended = {machine for machine, _ in memory.repaired.values()}
    if held := [worker for worker in facts.held_by_hook if worker.id in ended]:
        return Release(held[0])
    if reason := _wide_failure(facts):
        return HoldOff(reason)
    objections = []
    for node in sorted(_unwell_workers(facts), key=lambda node: memory.unwell_since[node.instance.id]):
        late = facts.now - memory.unwell_since[node.instance.id] - facts.after_seconds
        if late >= 0 and not node.is_exempt:
            if not (objection := _objection(facts, memory, node.instance)):
                return Replace(node.instance, is_overdue=late >= EVICTION_SECONDS)
            objections.append(objection)
    return HoldOff(objections[0]) if objections else None


def _is_unwell(facts: RepairFacts, node: NodeFacts) -> bool:
    return not node.is_ready and (node.has_booted or facts.now - node.launched > facts.boot_seconds)


def _unwell_workers(facts: RepairFacts) -> list[NodeFacts]:
    return [node for node in facts.nodes if node.instance.role == "worker" and _is_unwell(facts, node)]


def _successors(facts: RepairFacts, group: str, since: float) -> list[NodeFacts]:
    launched = [(node, node.launched - since) for node in facts.nodes if node.instance.group == group]
    return [node for node, delay in launched if -1 <= delay < PROBATION_SECONDS]  # EC2 gives whole seconds


def _wide_failure(facts: RepairFacts) -> str | None:
    """Return the sign that the cause is not in the machines, so that new ones would fare no better."""
    unwell = _unwell_workers(facts)
    workers = sum(n.instance.role == "worker" and (n.is_ready or n in unwell) for n in facts.nodes)
    if len(unwell) > max(1, MOST_UNWELL * workers):
        return f"{len(unwell)} of {workers} workers are unwell, so the cause may lie elsewhere"
    for zone in sorted({node.instance.zone for node in unwell}):
        there = [node for node in facts.nodes if node.instance.zone == zone]
        if sum(_is_unwell(facts, node) for node in there) > 1 and not any(node.is_ready for node in there):
            return f"no node in {zone} is Ready, so the zone may be cut off"
    return None


def _objection(facts: RepairFacts, memory: Memory, worker: Instance) -> str | None:
    if worker.group in facts.rolling:  # the group may be set to launch a version that is not proven
        return f"{worker} is unwell, but a roll of its group has not ended. Run `pulumi up`"
    previous, when = memory.repaired.get(worker.group, (worker.id, 0))
    if previous == worker.id:
        return None
    successors = _successors(facts, worker.group, when)
    if failed := [node.instance for node in successors if _is_unwell(facts, node)]:
        return (
            f"{failed[0]} followed a repaired machine and is unwell too, so its group is left alone. Mend "
            "the cause, and name it in `replace`"
        )
    if not any(node.is_ready for node in successors):
        return f"{worker} is unwell, but the successor of {previous} is not up yet"
    return None
