"""Plans the next steps of a node group's roll, from what is observed now.

One machine, the canary, tries a new launch. The group is set to that launch only until the canary exists, and
again once it is up. The outdated machines then go in waves, each drained first. Those that can be changed in
place are, and then the first of them may be the canary.
"""

from collections import defaultdict
from dataclasses import replace

from ..protocol.instances import Instance
from . import changing_workers, in_place
from .group_facts import (
    BeginWave,
    Bound,
    DrainWorkers,
    GroupFacts,
    GroupGoal,
    Launch,
    Prove,
    RefillZones,
    SetLaunch,
    SetSize,
    Shield,
    TerminateFailed,
    TerminateWorkers,
    Worker,
)
from .in_place import Change, Standing
from .steps import Decision, Done, History, Step, Stop, Wait

MOST_STALLS = 10  # canaries or waves in a row that bring no progress, as when spot machines are taken back


def decide(goal: GroupGoal, facts: GroupFacts, history: History) -> Decision:
    """Return the next steps, or what to wait for, or that the roll has ended."""
    if history.has_failed:
        return _roll_back(goal, facts, history)
    # The new bounds come first, or AWS may refuse to shrink the group with a machine.
    if steps := history.once(Bound()) + _shield(facts, history):
        return steps
    if overdue := in_place.oversee(((w.instance, w.standing, w.is_up) for w in facts.workers), history):
        return overdue
    is_proven = facts.proven == goal.launch
    if not is_proven and (_canaries(facts) or changing_workers.needs_launch(goal, facts)):
        return _try_canary(goal, facts, history)
    if steps := _set_launch(history, facts.proven) or _settle(goal, facts, history):
        return steps
    if changing := changing_workers.next_batch(goal, facts, history):
        return changing
    if facts.outdated and not is_proven:  # none of them can be changed after all
        return _try_canary(goal, facts, history)
    broken = [worker for worker in facts.outdated if not worker.has_node]
    if broken and not history.of(TerminateWorkers)[1:]:
        return _retire(broken)  # they have no pods, so they need no wave. Later ones go in the waves
    return _replace_in_waves(goal, facts, history) if facts.outdated else _finish(goal, facts, history)


def _canaries(facts: GroupFacts) -> list[Worker]:
    return [worker for worker in facts.new if not worker.standing.is_unproven]


def _pause(goal: GroupGoal, facts: GroupFacts, history: History) -> list[Step]:
    return history.once(in_place.Pause()) if goal.pauses and facts.outdated else []


def _settle(goal: GroupGoal, facts: GroupFacts, history: History) -> list[Step]:
    if not (goal.settles and any(worker.is_up for worker in facts.new)):
        return []
    pause = _pause(goal, facts, history) if facts.proven != goal.launch else []
    return pause or history.once(in_place.Settle(goal.settles))


def _try_canary(goal: GroupGoal, facts: GroupFacts, history: History) -> Decision:
    # A machine that took new software in place says nothing of a first boot with it.
    aside = Standing(False, Change())
    workers = (replace(w, standing=aside) if w.standing.is_unproven else w for w in facts.workers)
    facts = replace(facts, workers=tuple(workers))
    # AWS replaces machines by itself when the shares change, so the canary is launched with the old ones.
    keeps_shares = facts.proven.shares == goal.launch.shares
    trial = (
        goal.launch if keeps_shares else Launch(goal.launch.version, goal.machine_types, facts.proven.shares)
    )
    if any(worker.is_up for worker in facts.new):
        if pause := _pause(goal, facts, history):
            return [*_set_launch(history, facts.proven), *pause]
        return [Prove(_instances(facts.new) if facts.has_tried_old_shares else ())]
    if facts.new:
        return _set_launch(history, facts.proven) or _wait_for_new(facts)
    if history.steps.count(SetLaunch(trial)) > MOST_STALLS:
        return _stalled("canaries")
    if facts.desired > len(facts.workers):
        return _set_launch(history, trial) or _wait_for_new(facts)
    if surplus := facts.outdated[: max(0, facts.desired - facts.size)]:
        return [*_set_launch(history, facts.proven), *_retire(surplus)]
    if goal.max_surge or not facts.workers:
        return [*_set_launch(history, trial), SetSize(facts.desired + 1)]
    drain, terminate = _retire(facts.outdated[:1])
    return [drain, *_set_launch(history, trial), terminate]


def _replace_in_waves(goal: GroupGoal, facts: GroupFacts, history: History) -> Decision:
    outdated, wave = facts.outdated, _open_wave(history)
    if wave and (wait := _wait_for_wave(facts, wave)):
        return wait
    spare = sum(worker.is_up for worker in facts.new) + len(outdated) - (facts.size - goal.max_unavailable)
    if wave and spare > 0:
        return _retire(outdated[:spare])
    waves = history.of(BeginWave)
    if len(waves) > MOST_STALLS and len(outdated) >= waves[-MOST_STALLS].outdated:
        return _stalled("waves")
    lacking = facts.size - (facts.desired - len(outdated))
    desired = max(facts.desired, facts.size + min(goal.max_surge, len(outdated), lacking))
    return [*_set_size(facts, desired), BeginWave(desired - len(outdated), len(outdated))]


def _finish(goal: GroupGoal, facts: GroupFacts, history: History) -> Decision:
    """Wait for the last successors, give each emptied zone a machine again, and drain what is too many."""
    wave, machines = _open_wave(history), [worker.instance for worker in facts.workers]
    if wave is None and history.of(BeginWave):
        return [BeginWave(min(facts.desired, facts.size), 0)]
    if wave and (wait := _wait_for_wave(facts, wave)):
        return wait
    # A machine that was changed back to what it was launched with looks like a new one.
    applied = in_place.taken_by(in_place.Apply, history)
    lent = [w.instance for w in facts.workers if not (w.standing.was_changed or w.instance in applied)]
    too_many = len(machines) - facts.size
    if surplus := choose_surplus(lent if len(lent) >= too_many else machines, too_many, goal.originals):
        # AWS would choose others, and end them even against a disruption budget.
        return [*_set_size(facts, len(machines)), DrainWorkers(surplus), TerminateWorkers(surplus)]
    held = {machine.zone for machine in machines}
    empty = tuple(sorted(goal.zones - held))
    is_progress = all(len(empty) < len(earlier.zones) for earlier in history.of(RefillZones))
    if empty and is_progress and goal.max_surge and len(held) < len(machines) == facts.size:
        # Pods may have their volumes there. AWS puts one more machine in an empty zone.
        return [RefillZones(empty), SetSize(facts.size + 1), BeginWave(facts.size + 1, 0)]
    return _set_size(facts, facts.size) or Done()


def _roll_back(goal: GroupGoal, facts: GroupFacts, history: History) -> Decision:
    """Set the proven launch again, end the launches that fail, and terminate a canary that is not up."""
    if steps := _set_launch(history, facts.proven):
        return steps
    if steps := _set_size(facts, min(facts.desired, max(facts.size, len(facts.workers)))):
        return steps
    launched = [worker for worker in facts.new if not worker.standing.was_changed]
    failing = [worker for worker in launched if not worker.is_up and facts.proven != goal.launch]
    if failing and not history.of(TerminateFailed):
        # One may only seem to be down, because the API is out of reach.
        return [DrainWorkers(_instances(failing)), TerminateFailed(_instances(failing))]
    return Stop(())


def choose_surplus(machines: list[Instance], count: int, spared: frozenset[str]) -> tuple[Instance, ...]:
    """Choose `count` machines to remove, from the fullest zones, since the group doesn't rebalance.

    Where that leaves a choice, the machines whose ids are in `spared` stay.
    """
    zones = defaultdict(list)
    for machine in sorted(machines, key=lambda machine: machine.id not in spared):
        zones[machine.zone].append(machine)

    def rank(held: list[Instance]) -> tuple[int, bool]:
        return len(held), bool(held) and held[-1].id not in spared

    return tuple(max(zones.values(), key=rank).pop() for _ in range(count))


def _open_wave(history: History) -> BeginWave | None:
    """Return the wave that has begun and has yet to terminate a machine."""
    last = next((s for s in reversed(history.steps) if isinstance(s, BeginWave | TerminateWorkers)), None)
    return last if isinstance(last, BeginWave) else None


def _wait_for_wave(facts: GroupFacts, wave: BeginWave) -> Wait | None:
    wanted = min(wave.new, facts.desired - len(facts.outdated))  # an autoscaler may have shrunk the group
    return _wait_for_new(facts) if sum(worker.is_up for worker in facts.new) < wanted else None


def _wait_for_new(facts: GroupFacts) -> Wait:
    return Wait("new machines to be up", booting=_instances([w for w in facts.new if not w.is_up]))


def _stalled(what: str) -> Wait:
    reason = f"{MOST_STALLS} {what} in a row brought no progress. Something else keeps removing the new ones"
    return Wait("new machines to last", reasons={"the group": reason}, is_in_vain=True)


def _shield(facts: GroupFacts, history: History) -> list[Step]:
    shielded = {machine.id for step in history.of(Shield) for machine in step.machines}
    launched = [worker for worker in facts.new if not worker.standing.was_changed]
    fresh = [worker for worker in launched if worker.is_up and worker.instance.id not in shielded]
    return [Shield(_instances(fresh))] if fresh and facts.outdated else []


def _retire(workers: list[Worker]) -> list[Step]:
    return [DrainWorkers(_instances(workers)), TerminateWorkers(_instances(workers))]


def _set_launch(history: History, launch: Launch) -> list[Step]:
    """Return the step that sets this launch, unless this run did so last."""
    return [] if history.of(SetLaunch)[-1:] == [SetLaunch(launch)] else [SetLaunch(launch)]


def _set_size(facts: GroupFacts, desired: int) -> list[Step]:
    return [] if desired == facts.desired else [SetSize(desired)]


def _instances(workers: list[Worker]) -> tuple[Instance, ...]:
    return tuple(worker.instance for worker in workers)
