"""Plans how a node group's machines are changed in place: one first, and then batches."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from ..protocol.instances import Instance
from . import in_place
from .group_facts import GroupFacts, GroupGoal, Replicas, SetSize, TerminateWorkers, Worker
from .in_place import Change
from .steps import History, Step, Wait

RESTARTED_SHARE = 0.25  # the most of a group that restarts at once. Its pods keep running
GROWTH = 10  # a batch is at most so many times the machines that have taken the change


def most_restarts(goal: GroupGoal, size: int) -> int:
    return max(1, goal.max_unavailable, int(RESTARTED_SHARE * size))


def needs_launch(goal: GroupGoal, facts: GroupFacts) -> bool:
    """True if the wanted version is to be proven by a new machine, and not by one that is changed."""
    changes = [worker.standing.change for worker in facts.outdated if worker.standing.change]
    is_unproven = any(worker.standing.is_unproven for worker in facts.workers)
    if not (changes or is_unproven):
        return True
    brings_software = is_unproven or any(change.brings_software for change in changes)
    lacks_room = not goal.max_unavailable and any(change.drains for change in changes)
    must_replace_some = len(changes) < len(facts.outdated)
    return lacks_room or (brings_software and bool(goal.max_surge or must_replace_some))


def next_batch(goal: GroupGoal, facts: GroupFacts, history: History) -> list[Step] | Wait:
    """Return what changes the next machines, or nothing if one must be replaced first, or none is left."""
    due = {w: change for w in facts.outdated if w.is_up and (change := w.standing.change)}
    lent = 0 if goal.max_unavailable else min(goal.max_surge, sum(change.drains for change in due.values()))
    if facts.desired < facts.size + lent and lent and facts.proven == goal.launch:
        return [SetSize(facts.size + lent)]
    held = in_place.cordoned(history)
    if batch := [worker for worker in due if worker.instance in held] or _choose(goal, facts, due):
        return in_place.carry_out({worker.instance: due[worker] for worker in batch}, history)
    down = [worker for worker in facts.outdated if not worker.is_up]
    if due and not down:
        return Wait("room for a drain", booting=tuple(w.instance for w in facts.new if not w.is_up))
    has_waited = history.waited >= goal.grace_seconds or history.of(TerminateWorkers)
    absent = tuple(worker.instance for worker in down if worker.standing.change)
    return Wait("machines to be up, to change them", booting=absent) if absent and not has_waited else []


def _choose(goal: GroupGoal, facts: GroupFacts, due: dict[Worker, Change]) -> list[Worker]:
    retried = [worker for worker, change in due.items() if change.failure]
    changed = sum(worker.is_up and worker.standing.was_changed for worker in facts.new)
    candidates = list(due) if changed and not retried else (retried or list(due))[:1]
    if restarted := [worker for worker in candidates if not due[worker].drains]:
        most = min(most_restarts(goal, facts.size), GROWTH * changed or len(restarted))
        by_machine = {worker.instance: worker for worker in restarted}
        return [by_machine[machine] for machine in islice(apart(list(by_machine), facts.replicas), most)]
    spare = sum(worker.is_up for worker in facts.workers) - (facts.size - goal.max_unavailable)
    return candidates[: max(0, spare)]


def apart(workers: list[Instance], replicas: Replicas | None) -> Iterator[Instance]:
    """Yield the first worker, and others for as long as they hold no more than half of any workload."""
    yield workers[0]
    if replicas is None:
        return
    taken = Counter(replicas.by_address.get(workers[0].address, {}))
    for worker in workers[1:]:
        pods = replicas.by_address.get(worker.address, {})
        if all(taken[name] + count <= max(1, replicas.totals[name] // 2) for name, count in pods.items()):
            taken.update(pods)
            yield worker
