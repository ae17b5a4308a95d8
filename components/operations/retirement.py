"""Takes one control-plane machine out of service without risking a quorum or the API."""

from ..protocol import layout
from ..protocol.instances import Instance
from ..spec.topology import API_ROLES
from . import drain
from .errors import OperationFailed
from .health import Health
from .plan import Plan
from .quorum import EtcdView, Survey
from .waiting import Pending

STOP_SECONDS = 200


def objections(plan: Plan, survey: Survey, machine: Instance) -> list[str]:
    found = [view.objection(machine.group, plan.etcd_members(view.cluster)) for view in survey.clusters]
    others = [name for name, group in plan.groups.items() if group.serves_api and name != machine.group]
    wanted, answer = plan.groups.get(machine.group), survey.answers.get(machine)
    if wanted and answer and set(wanted.etcd) - answer["etcd"].keys():
        # API-server nodes can't boot before this master holds the member that they dial.
        others = [name for name in others if plan.groups[name].role is wanted.role]
    if others and survey.serving == {machine.group}:
        found.append(f"it is the only API server that answers, while {', '.join(others)} should too")
    return list(filter(None, found))


def silence(health: Health, survey: Survey) -> list[str]:
    """Agents that say nothing must not be taken for machines that do nothing."""
    if survey.serving or health.api.problem():
        return []
    return ["the API works, but no API server's agent answers through the bucket. See `keelson status`"]


def wait_until_spare(health: Health, plan: Plan, machine: Instance) -> Survey:
    surveys = []

    def probe() -> dict[str, Pending]:
        surveys.append(health.link.survey())
        found = objections(plan, surveys[-1], machine) or silence(health, surveys[-1])
        return {str(machine): Pending(f"is still needed: {found[0]}")} if found else {}

    health.wait(f"the control plane to be able to spare {machine.group}", probe)
    return surveys[-1]


def stand_down(health: Health, plan: Plan, machine: Instance) -> None:
    """Drains it, stops its API server, then stops its etcd members and removes those that the plan lacks."""
    link = health.link
    survey = wait_until_spare(health, plan, machine)
    if survey.serving and not machine.role.startswith("etcd"):
        drain.drain(health.api, [machine], plan.drain_seconds, link.say)
    if answers := machine in survey.answers:
        if machine.role in API_ROLES:
            link.say(f"{machine}: stopping its API server")
        link.agents.ask(machine, "stop-api", STOP_SECONDS)
        survey = _confirm_spare(health, plan, machine)
    leaving = [
        view
        for view in survey.clusters
        if machine.group in view.members.values() and machine.group not in plan.etcd_members(view.cluster)
    ]
    # A member that stops first hands over its leadership. One of two can't: the other would be alone.
    early = [view for view in leaving if not view.survives_stop_of(machine.group)]
    for view in early:
        remove_members(health, survey, view, {machine.group})
    if answers:
        link.agents.ask(machine, "stop-etcd", STOP_SECONDS)
    for view in leaving:
        if view.cluster == "events" and view.voters == {machine.group}:
            link.bucket.delete(layout.etcd_record(view.cluster))  # the next member founds it anew
        elif view not in early:
            remove_members(health, survey, view, {machine.group})


def remove_members(health: Health, survey: Survey, view: EtcdView, names: set[str]) -> None:
    remaining = sorted(view.healthy - names)
    for member_id, name in view.members.items():
        if name in names and remaining:
            health.link.say(f"etcd {view.cluster}: removing {name or 'a learner that never started'}")
            helper = survey.machine(remaining[0])
            health.link.agents.ask(helper, "remove-member", cluster=view.cluster, member_id=member_id)


def _confirm_spare(health: Health, plan: Plan, machine: Instance) -> Survey:
    """Draining and stopping take minutes, in which another machine may have died."""
    try:
        return wait_until_spare(health, plan, machine)
    except OperationFailed:
        health.link.agents.ask(machine, "restart")
        raise
