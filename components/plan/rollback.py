"""Plans what a failed roll of the control plane does before it stops."""

from dataclasses import replace

from ..protocol.status import Phase
from . import stopping
from .facts import Facts, Goal
from .steps import (
    BeginTrial,
    Decision,
    History,
    LimitPrefixes,
    ProvidePrefixes,
    Stop,
    Terminate,
    Wait,
)


def roll_back(goal: Goal, facts: Facts, history: History) -> Decision:
    """After a failure, give each group on trial its proven version again, and restart what was halted."""
    trials = {name: trial for name, trial in facts.trials.items() if name in goal.groups}
    pins = [step for name, trial in trials.items() for step in history.pin(name, trial.proven)]
    if pins:
        return pins
    outcomes = []
    for name, trial in trials.items():
        group, machines = goal.groups[name], facts.of(name)
        # The proven version runs only the etcd members that it held: any other must leave first.
        as_it_was = replace(goal, groups={**goal.groups, name: replace(group, etcd=trial.etcd)})
        if failed := next((machine for machine in machines if machine.is_current), None):
            may_be_up = failed.is_up or (failed.phase == Phase.READY and not facts.sees_nodes)
            can_go = not (trial.proven == group.version or may_be_up or history.is_worn_out(name))
            if not can_go or stopping.objection(as_it_was, facts, history, failed):
                outcomes.append(f"{name} is left as it is.")
                continue
            if steps := stopping.restart_halted(facts, history, but=failed) or stopping.halt(
                facts, history, failed
            ):
                return steps
            leaving = stopping.leave_etcd(as_it_was, facts, failed.instance)
            return [*leaving, LimitPrefixes(name, trial.prefixes), Terminate(failed.instance)]
        if trial.prefixes > group.prefix_count or (trial.prefixes and not machines):
            if not machines and _has_terminated_successor(history, name):  # it may still hold the interface
                return Wait(f"{name} to launch its former version", launching=(name,))
            if steps := history.once(ProvidePrefixes(name, trial.prefixes, None)):
                return steps
        outcomes.append(f"{name} is going back to the version it had.")
    return stopping.restart_halted(facts, history) or Stop((*outcomes, *stopping.ways_out(goal, facts)))


def _has_terminated_successor(history: History, group: str) -> bool:
    """True if the last machine that this run terminated in the group was one that it had been trying."""
    ours = [step for step in history.steps if isinstance(step, BeginTrial | Terminate)]
    kinds = [type(s) for s in ours if (s.group if isinstance(s, BeginTrial) else s.machine.group) == group]
    return kinds[-1:] == [Terminate] and kinds[-2:-1] != [BeginTrial]
