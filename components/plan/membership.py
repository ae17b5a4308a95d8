"""Plans the changes to etcd's list of members that no machine's replacement brings about."""

from ..protocol.status import Phase
from . import stopping
from .facts import Facts, Goal
from .steps import (
    Decision,
    Done,
    ForgetEvents,
    History,
    Resize,
    Restart,
    Step,
    Wait,
)


def remove_ghosts(goal: Goal, facts: Facts) -> list[Step]:
    """Remove a departing member that no machine will run again. Until then it counts as one that is down."""
    for view in facts.survey.clusters:
        for name in sorted(view.voters - view.healthy - goal.members(view.cluster)):
            answers = [facts.survey.answers.get(m.instance) for m in facts.of(name) if m.is_current]
            is_replaced = any(answer and view.cluster not in answer.etcd for answer in answers)
            is_retired = name not in goal.groups and facts.sizes.get(name) == (0, 0, 0) and not facts.of(name)
            if (is_replaced or is_retired) and (steps := stopping.removal(facts, view, name)):
                return steps
    return []


def bring_back_removed(goal: Goal, facts: Facts, history: History) -> list[Step]:
    """Restart a machine whose member a reverted change had removed. Only its boot joins etcd again."""
    removed = {
        machine.instance
        for view in facts.survey.clusters
        for machine in facts.machines
        if view.is_known and machine.group in goal.members(view.cluster) - set(view.members.values())
        if machine.phase == Phase.READY
        and (answer := facts.survey.answers.get(machine.instance))
        and view.cluster in answer.etcd
    }
    return [step for machine in sorted(removed, key=str) for step in history.once(Restart(machine))]


def settle_members(goal: Goal, facts: Facts, history: History) -> Decision:
    """Remove the etcd members that have no place in the goal. Pulumi deletes their volumes after the roll."""
    for view in facts.survey.clusters:
        wanted = goal.members(view.cluster)
        departing = {*facts.volumes[view.cluster], *view.members.values()} - wanted
        if wanted and departing and not (view.is_known and wanted <= view.voters):
            reason = f"not every member that stays is known to vote. {stopping.SILENCE_ADVICE}"
            return Wait(f"etcd {view.cluster} to have its members", reasons={f"etcd {view.cluster}": reason})
        for name in sorted(departing):
            if wanted and (found := view.objection(name, wanted)):
                return Wait(f"{name} to be safe to remove", reasons={name: f"is still needed: {found}"})
            # A departing group whose machine has died would launch another, which would join again.
            is_alive = name not in goal.groups and facts.sizes.get(name, (0, 0, 0)) != (0, 0, 0)
            steps = stopping.removal(facts, view, name) if wanted else []
            if steps := steps + (history.once(Resize(name, 0)) if is_alive else []):
                return steps
    return ([] if goal.members("events") else history.once(ForgetEvents())) or Done()
