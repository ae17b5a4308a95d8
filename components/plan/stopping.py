"""Decides whether a control-plane machine may be stopped, and lists the steps that stop it.

A machine that doesn't answer is never taken for idle, nor counted on for a quorum.
"""

from ..protocol.instances import Instance
from ..protocol.status import Phase
from .facts import Facts, Goal, MachineFacts
from .in_place import STUCK_ADVICE
from .quorum import EtcdView, quorum
from .steps import (
    MOST_TRIES,
    ForgetEvents,
    HaltStuck,
    History,
    RemoveMember,
    Restart,
    Step,
    StopApi,
    StopEtcd,
    Terminate,
)

SILENCE_ADVICE = (
    "See `keelson status`. Reboot a machine whose agent is silent, or, if you know that it is down, "
    "name it in `replace`"
)
ADVICE_IF_LOST = {
    "main": "If most volumes are lost, run `keelson etcd restore`",
    "events": "If most volumes are lost, turn `etcd.events.enabled` off for one `pulumi up`",
}


def objection(goal: Goal, facts: Facts, history: History, machine: MachineFacts) -> str | None:
    """Return why stopping this machine now could cost an etcd quorum or the API, or None."""
    unsure = [other.group for other in facts.machines if other.standing.is_changing and other != machine]
    if unsure and not _is_idle(facts, machine):
        return f"{unsure[0]} is being changed in place, and may stop at any time. {STUCK_ADVICE}"
    for view in facts.survey.clusters:
        if view.is_known:
            if found := view.objection(machine.group, goal.members(view.cluster)):
                return f"{found}. {SILENCE_ADVICE}"
            found = _objection_to_a_late_joiner(goal, facts, machine, view)
        else:
            found = _objection_without_view(goal, facts, history, machine, view.cluster)
        if found:
            return found
    return _objection_for_the_api(goal, facts, history, machine)


def is_stuck(facts: Facts, history: History, machine: MachineFacts) -> bool:
    """True if the machine's own agent says that its boot has not ended, and that nothing on it serves."""
    return _is_booting(facts, history, machine) and _is_idle(facts, machine)


def _is_idle(facts: Facts, machine: MachineFacts) -> bool:
    answer = facts.survey.answers.get(machine.instance)
    return bool(answer and not (answer.serves_api or any(one.is_healthy for one in answer.etcd.values())))


def _is_booting(facts: Facts, history: History, machine: MachineFacts) -> bool:
    """True if the machine's agent says that it serves no API, and its boot has not ended or was halted."""
    answer = facts.survey.answers.get(machine.instance)
    was_booting = machine.phase == Phase.HALTED and isinstance(history.last_halt(machine.instance), HaltStuck)
    return answer is not None and not answer.serves_api and (machine.phase == Phase.BOOTING or was_booting)


def awaited_groups(goal: Goal, facts: Facts) -> set[str]:
    """Return the groups that must be up. A first `up` waits for API-server nodes later, with the workers."""
    servers = {name for name, group in goal.groups.items() if group.role == "api-server"}
    # The note of a completed `up` may be lost, and then they may have to stand in for a master.
    replaces_a_master = facts.has_history and any(
        not m.is_current and m.instance.role == "master" for m in facts.machines
    )
    have_run = facts.has_completed or replaces_a_master or not servers.isdisjoint(facts.survey.serving)
    return set(goal.groups) if have_run else set(goal.groups) - servers


def halt(facts: Facts, history: History, machine: MachineFacts) -> list[Step]:
    """Return the step that halts the machine, if needed. It takes long, so look again after it."""
    # A machine says "halted" before its API server has stopped, so an earlier run may not have finished.
    has_stopped = machine.phase == Phase.HALTED and history.last_halt(machine.instance)
    if has_stopped or machine.instance not in facts.survey.answers:
        return []
    return [(HaltStuck if _is_booting(facts, history, machine) else StopApi)(machine.instance)]


def restart_halted(facts: Facts, history: History, but: MachineFacts | None = None) -> list[Step]:
    """Put halted machines back to work, unless one is being taken out. A quorum may need them."""
    return [
        Restart(machine.instance)
        for machine in facts.machines
        if machine != but
        and machine.phase == Phase.HALTED
        and machine.instance in facts.survey.answers
        and history.steps.count(Restart(machine.instance)) <= MOST_TRIES
    ]


def end_named(goal: Goal, facts: Facts, history: History) -> list[Step]:
    """Terminate a silent machine that the user has named, since the roll may be waiting for its successor.

    Nothing else changes: its member stays one, and its group launches what it would have launched anyway.
    """
    survey, is_api_down = facts.survey, facts.api_answers is False
    for machine in facts.machines:
        if machine.instance in survey.answers or not _has_users_word(goal, history, machine):
            continue
        is_spare = survey.etcd("main").is_known and not _objection_for_the_api(goal, facts, history, machine)
        is_needed = any(
            view.is_known and view.objection(machine.group, view.voters) for view in survey.clusters
        )
        if (is_spare or is_api_down) and not is_needed:
            return [Terminate(machine.instance)]
    return []


def ways_out(goal: Goal, facts: Facts) -> list[str]:
    """Say what a failed roll could not see, and what the user can do about it."""
    silent = [m.group for m in facts.machines if m.instance not in facts.survey.answers]
    lines = [f"No agent answers on {', '.join(silent)}. {SILENCE_ADVICE}."] if silent else []
    if facts.has_completed or facts.has_history:
        if not facts.survey.etcd("main").is_known:
            lines.append(f"No member of etcd main reports a quorum. {ADVICE_IF_LOST['main']}.")
            if dropped := ", ".join(sorted(facts.volumes["main"] - goal.members("main"))):
                lines.append(
                    f"If it needs the vote of {dropped}, first apply a config that keeps that member."
                )
        elif goal.members("events") and not facts.survey.etcd("events").is_known:
            lines.append(f"No member of etcd events reports a quorum. {ADVICE_IF_LOST['events']}.")
    return lines


def leave_etcd(goal: Goal, facts: Facts, machine: Instance) -> list[Step]:
    """Return the steps that stop the machine's etcd members, and remove those that the goal lacks."""
    before: list[Step] = []
    after: list[Step] = []
    for view in facts.survey.clusters:
        if machine.group in goal.members(view.cluster):
            continue
        if view.cluster == "events" and view.voters == {machine.group}:
            after.append(ForgetEvents())
        else:
            # A member is stopped before its removal, so that it hands over its leadership. If stopping it
            # would cost the quorum, as with one of two, it is removed first.
            (after if view.survives_stop_of(machine.group) else before).extend(
                removal(facts, view, machine.group)
            )
    return [*before, *([StopEtcd(machine)] if machine in facts.survey.answers else []), *after]


def removal(facts: Facts, view: EtcdView, name: str) -> list[Step]:
    others = sorted(view.healthy - {name})
    return [
        RemoveMember(view.cluster, member_id, name, facts.survey.machine(others[0]))
        for member_id, found in view.members.items()
        if found == name and others
    ]


def _objection_to_a_late_joiner(
    goal: Goal, facts: Facts, machine: MachineFacts, view: EtcdView
) -> str | None:
    """Judge a departing machine that can't be halted. While it boots, it may join etcd again at any time."""
    name = machine.group
    is_departing = name in facts.volumes[view.cluster] - goal.members(view.cluster)
    may_join = machine.instance not in facts.survey.answers and machine.phase in (None, Phase.BOOTING)
    is_fatal = len(view.healthy - {name}) < quorum(len(view.voters | {name}))
    if is_departing and may_join and is_fatal and machine.instance.id not in goal.named:
        return (
            f"it may join etcd {view.cluster} just before it ends, and so cost the quorum. {SILENCE_ADVICE}"
        )
    return None


def _objection_without_view(
    goal: Goal, facts: Facts, history: History, machine: MachineFacts, cluster: str
) -> str | None:
    """Judge a machine when no member of the cluster reports a quorum. There may be one all the same."""
    name, wanted, answer = machine.group, goal.members(cluster), facts.survey.answers.get(machine.instance)
    holders = wanted | facts.volumes[cluster]
    if not (cluster in answer.etcd if answer else name in holders):
        return None
    if cluster == "main" and name not in wanted:
        return (
            f"no member of etcd main reports a quorum, so its own member can't be removed. {SILENCE_ADVICE}"
        )
    is_alone = holders == {name}  # its outage is announced, and its data stays on the volume
    if answer:
        # Its member may only be between two leaders, or about to be joined by one that is booting.
        has_waited = history.has_failed or history.waited >= goal.grace_seconds
        if is_alone or (has_waited and (cluster == "events" or is_stuck(facts, history, machine))):
            return None
    elif is_alone and (machine.phase is None or machine.instance.id in goal.named):
        return None
    if _is_vouched_for(goal, facts, history, machine):
        return None
    return (
        f"no member of etcd {cluster} reports a quorum, so it is not known what this one is needed for. "
        f"{SILENCE_ADVICE}. {ADVICE_IF_LOST[cluster]}"
    )


def _objection_for_the_api(goal: Goal, facts: Facts, history: History, machine: MachineFacts) -> str | None:
    if machine.instance.role.startswith("etcd"):
        return None
    serving, answer = facts.survey.serving, facts.survey.answers.get(machine.instance)
    others = sorted(n for n in awaited_groups(goal, facts) - {machine.group} if goal.groups[n].serves_api)
    wanted = goal.groups.get(machine.group)
    if wanted and answer and wanted.etcd - answer.etcd.keys():
        # API-server nodes can't boot before this master holds the member that they dial.
        others = [name for name in others if goal.groups[name].role == wanted.role]
    if not others or serving - {machine.group}:
        return None
    if serving:
        return f"it is the only API server that answers, while {', '.join(others)} should too"
    if machine.phase == Phase.HALTED and not _is_booting(facts, history, machine):
        return "no other API server answers"
    if answer is None and machine.phase is not None and not _is_vouched_for(goal, facts, history, machine):
        return f"its agent is silent, and no other API server answers. {SILENCE_ADVICE}"
    return None


def _is_vouched_for(goal: Goal, facts: Facts, history: History, machine: MachineFacts) -> bool:
    """True if the user's word stands in for what can't be seen, and an API that is down bears it out."""
    return facts.api_answers is False and _has_users_word(goal, history, machine)


def _has_users_word(goal: Goal, history: History, machine: MachineFacts) -> bool:
    """True if the user has named the machine, and waiting has not helped. A run takes this for one only."""
    has_waited = history.waited >= goal.grace_seconds
    is_used = any(step.machine.id in goal.named for step in history.of(Terminate))
    return machine.instance.id in goal.named and has_waited and not is_used
