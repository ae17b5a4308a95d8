"""Plans the next steps of a roll of etcd hosts, API-server nodes and masters, from what is observed now.

A group heals itself with its pinned version. So a new version is pinned only for the launch that tries it,
and for good once that machine is up. A machine that is changed in place proves settings, but not software.
"""

from dataclasses import replace

from ..protocol.status import Phase
from . import in_place, stopping
from .facts import Facts, Goal, MachineFacts
from .membership import bring_back_removed, remove_ghosts, settle_members
from .rollback import roll_back
from .steps import (
    MOST_TRIES,
    AwaitLaunch,
    BackUp,
    BeginTrial,
    Decision,
    Drain,
    DrainBooting,
    EndTrial,
    History,
    LimitPrefixes,
    ProvidePrefixes,
    Resize,
    Retire,
    Step,
    Terminate,
    Wait,
)


def decide(goal: Goal, facts: Facts, history: History) -> Decision:
    """Return the next steps, or what to wait for, or that the roll has ended."""
    # EC2 may go on listing a machine that it has agreed to terminate.
    ended = history.ended
    facts = replace(facts, machines=tuple(m for m in facts.machines if m.instance.id not in ended))
    if history.has_failed:
        return roll_back(goal, facts, history)
    if steps := _boot_new_cluster(goal, facts, history) + _keep_groups_in_order(goal, facts, history):
        return steps
    steps = remove_ghosts(goal, facts) or bring_back_removed(goal, facts, history)
    if steps := steps or _replace_stuck(goal, facts, history):
        return steps
    turn = _roll(goal, facts, history)
    decision = _take_out(goal, facts, history, turn) if isinstance(turn, MachineFacts) else turn
    if isinstance(decision, Wait):
        return stopping.restart_halted(facts, history) or stopping.end_named(goal, facts, history) or decision
    return (
        stopping.restart_halted(facts, history, but=turn if isinstance(turn, MachineFacts) else None)
        or decision
    )


def _is_new(facts: Facts) -> bool:
    """True if the cluster has never held data. The note of a completed `up` alone can't show that."""
    is_running = facts.api_answers or facts.survey.etcd("main").is_known
    return facts.has_history is False and not facts.has_completed and not is_running


def _never_run(goal: Goal, facts: Facts) -> set[str]:
    return set(goal.groups) if _is_new(facts) else goal.groups.keys() - stopping.awaited_groups(goal, facts)


def _outdated(goal: Goal, facts: Facts) -> list[MachineFacts]:
    return [machine for machine in facts.machines if machine.group in goal.groups and not machine.is_current]


def _boot_new_cluster(goal: Goal, facts: Facts, history: History) -> list[Step]:
    """Give the wanted version at once to the groups that have never run, and so have nothing to protect."""
    steps: list[Step] = []
    for name in sorted(_never_run(goal, facts)):
        group = goal.groups[name]
        steps += [EndTrial(name)] if name in facts.trials else history.pin(name, group.version)
        for machine in facts.of(name):
            is_idle = _is_new(facts) or not stopping.objection(goal, facts, history, machine)
            if is_idle and not (machine.is_current or name in facts.trials or history.is_worn_out(name)):
                steps += [LimitPrefixes(name, group.prefix_count), Terminate(machine.instance)]
    return steps


def _keep_groups_in_order(goal: Goal, facts: Facts, history: History) -> list[Step]:
    """Give each group its size, its prefixes, and the version that it should launch next."""
    steps: list[Step] = []
    fresh = _never_run(goal, facts)
    has_room = not (facts.trials and facts.survey.serving)  # while the API is up, one trial at a time
    for name, group in goal.groups.items():
        machines, trial = facts.of(name), facts.trials.get(name)
        if facts.sizes.get(name, (1, 1, 1)) != (1, 1, 1):  # emptied by a roll that was then reverted
            steps += history.once(Resize(name, 1))
        current = [machine for machine in machines if machine.is_current]
        for machine in current if group.prefix_count else ():
            steps += history.once(ProvidePrefixes(name, group.prefix_count, machine.instance))
        if any(machine.is_up for machine in current):
            if not any(machine.standing.is_unproven for machine in current):
                steps += history.pin(name, group.version)
            elif trial:
                steps += history.pin(name, trial.proven)
            steps += history.once(in_place.Settle(name)) if goal.is_in_place else []
            steps += [EndTrial(name)] if trial else []
        elif trial and name not in fresh:
            steps += history.pin(name, trial.proven if machines else group.version)
        elif machines or name in fresh:
            continue
        elif AwaitLaunch(name) not in history.steps:
            steps.append(AwaitLaunch(name))
        elif history.waited >= goal.grace_seconds and has_room:
            # The version that it has may be one that can no longer launch.
            steps += [BeginTrial(name, group.etcd), LimitPrefixes(name, group.prefix_count)]
            has_room = not facts.survey.serving
    return steps


def _replace_stuck(goal: Goal, facts: Facts, history: History) -> list[Step]:
    """If the API stays down, replace together the outdated machines that can't boot.

    One by one they might never come up, since one may need another to boot.
    """
    if facts.survey.serving or facts.api_answers or history.waited < goal.grace_seconds:
        return []
    stuck = [
        machine
        for machine in _outdated(goal, facts)
        if stopping.is_stuck(facts, history, machine)
        and not machine.standing.is_changing
        and not (stopping.objection(goal, facts, history, machine) or history.is_worn_out(machine.group))
    ]
    halts = [step for machine in stuck for step in stopping.halt(facts, history, machine)]
    return halts or [step for machine in stuck for step in _end(goal, facts, history, machine)]


def _roll(goal: Goal, facts: Facts, history: History) -> Decision | MachineFacts:
    """Return the machine whose turn it is, or else what to do first."""
    if overdue := in_place.oversee(((m.instance, m.standing, m.is_up) for m in facts.machines), history):
        return overdue
    on_trial = [name for name in facts.trials if name in goal.groups and _is_renewed(facts, name)]
    if wait := _wait_for(on_trial, facts):
        return wait
    awaited = stopping.awaited_groups(goal, facts)
    for role in goal.order_if_masters_gain_etcd if _masters_gain_etcd(goal, facts) else goal.order:
        names = [name for name, group in goal.groups.items() if group.role == role and name in awaited]
        outdated = [machine for machine in _outdated(goal, facts) if machine.group in names]
        first = _whose_turn(goal, facts, history, outdated)
        wait = _wait_for([name for name in names if _is_renewed(facts, name)], facts)
        if first and not (wait and facts.survey.is_healthy(first.instance) and first.phase != Phase.HALTED):
            return first
        if wait:
            return wait
    departing = [machine for machine in facts.machines if machine.group not in goal.groups]
    servers = [machine for machine in departing if not machine.instance.role.startswith("etcd")]
    return _whose_turn(goal, facts, history, servers or departing) or settle_members(goal, facts, history)


def _is_renewed(facts: Facts, group: str) -> bool:
    """True if the group has no outdated machine. It may have none at all."""
    return all(machine.is_current for machine in facts.of(group))


def _wait_for(groups: list[str], facts: Facts) -> Wait | None:
    launching = tuple(name for name in groups if not facts.of(name))
    booting = [machine for name in groups for machine in facts.of(name) if not machine.is_up]
    names = ", ".join([*launching, *(machine.group for machine in booting)])
    silent = {
        f"the agent of {machine.group}": f"doesn't answer. {stopping.SILENCE_ADVICE}"
        for machine in booting
        if machine.phase and machine.instance not in facts.survey.answers  # its status may be old
    }
    return Wait(f"{names} to be up", launching, tuple(m.instance for m in booting), silent) if names else None


def _masters_gain_etcd(goal: Goal, facts: Facts) -> bool:
    def holds(machine: MachineFacts, cluster: str) -> bool:
        answer = facts.survey.answers.get(machine.instance)
        return cluster in answer.etcd if answer else machine.group in facts.survey.etcd(cluster).voters

    masters = [machine for machine in _outdated(goal, facts) if machine.instance.role == "master"]
    return not all(
        holds(machine, cluster) for machine in masters for cluster in goal.groups[machine.group].etcd
    )


def _whose_turn(
    goal: Goal, facts: Facts, history: History, machines: list[MachineFacts]
) -> MachineFacts | None:
    """Return one that is safe to stop: of those a broken one, or one already drained, and a leader last."""

    def rank(machine: MachineFacts) -> tuple[bool, ...]:
        return (
            stopping.objection(goal, facts, history, machine) is not None,
            facts.survey.is_healthy(machine.instance),
            not (machine.standing.change and machine.standing.change.failure),
            machine.phase != Phase.HALTED
            and machine.instance not in in_place.cordoned(history)
            and all(step.machine != machine.instance for step in history.of(Drain)),
            *(view.leader == machine.group for view in facts.survey.clusters),
        )

    return min(machines, key=rank, default=None)


def _take_out(goal: Goal, facts: Facts, history: History, machine: MachineFacts) -> list[Step] | Wait:
    """Return the next part of changing, replacing or retiring a machine. All is judged again before each."""
    instance, survey, change = machine.instance, facts.survey, machine.standing.change

    def wait(reason: str, is_in_vain: bool = False) -> Wait:
        what = f"{machine.group} to be safe to stop"
        return Wait(what, reasons={str(instance): reason}, is_in_vain=is_in_vain)

    if change and not machine.is_up:
        if history.waited < goal.grace_seconds or (not facts.sees_nodes and machine.phase == Phase.READY):
            return Wait(f"{machine.group} to be up, to change it", booting=(instance,))
        change = None  # it has had its time, so it is replaced
    if found := stopping.objection(goal, facts, history, machine):
        return wait(f"is still needed: {found}")
    if change and instance not in survey.answers:
        return wait(f"its agent doesn't answer. {stopping.SILENCE_ADVICE}")
    has_canary = any(isinstance(step, Terminate | in_place.Apply) for step in history.steps)
    if goal.pauses and has_canary and (pause := history.once(in_place.Pause())):
        return pause
    if history.is_worn_out(machine.group):
        return wait(f"{MOST_TRIES} tries have not replaced it. Run `pulumi up --refresh`", True)
    risks_data = not change or change.stops_servers or change.brings_software
    is_excused = history.backup_failure and instance.id in goal.named
    if risks_data and BackUp() not in history.steps and not is_excused:
        if history.backup_failure:
            return wait(f"{history.backup_failure}\nTo go on without a backup, name it in `replace`", True)
        if survey.etcd("main").healthy:
            return [BackUp()]
        may_serve = machine.phase == Phase.READY and instance not in survey.answers
        if (survey.serving or facts.api_answers or may_serve) and instance.id not in goal.named:
            return wait(
                f"no member of etcd main answers, so no backup can be taken. {stopping.SILENCE_ADVICE}"
            )
    if change:
        return in_place.carry_out({instance: change}, history)
    was_booting = machine.phase != Phase.READY and DrainBooting(instance) in history.steps
    if survey.serving and not (
        instance.role.startswith("etcd") or Drain(instance) in history.steps or was_booting
    ):
        return [(Drain if machine.phase == Phase.READY else DrainBooting)(instance)]
    return stopping.halt(facts, history, machine) or _end(goal, facts, history, machine)


def _end(goal: Goal, facts: Facts, history: History, machine: MachineFacts) -> list[Step]:
    instance, group = machine.instance, goal.groups.get(machine.group)
    leaving = stopping.leave_etcd(goal, facts, instance)
    if group is None:
        return [*leaving, Retire(instance)]
    answer = facts.survey.answers.get(instance)
    return [
        BeginTrial(machine.group, frozenset(answer.etcd) if answer else group.etcd),
        *leaving,
        *history.pin(machine.group, group.version),
        LimitPrefixes(machine.group, group.prefix_count),
        Terminate(instance),
    ]
