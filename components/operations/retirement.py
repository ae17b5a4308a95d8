"""Takes one control-plane machine out of service without risking a quorum or the API."""

from ..protocol import layout, requests
from ..protocol.instances import Instance
from ..spec.topology import API_ROLES
from . import drain
from .errors import OperationFailed
from .monitor import ClusterMonitor
from .plan import Plan
from .quorum import EtcdView, Survey
from .waiting import Pending

STOP_SECONDS = 200


def objections(plan: Plan, survey: Survey, machine: Instance) -> list[str]:
    """Return the reasons why stopping this machine now would cost an etcd quorum or the API."""
    found = [view.objection(machine.group, plan.etcd_members(view.cluster)) for view in survey.clusters]
    others = [name for name, group in plan.groups.items() if group.serves_api and name != machine.group]
    wanted, answer = plan.groups.get(machine.group), survey.answers.get(machine)
    if wanted and answer and set(wanted.etcd) - answer.etcd.keys():
        # API-server nodes can't boot before this master holds the member that they dial.
        others = [name for name in others if plan.groups[name].role is wanted.role]
    if others and survey.serving == {machine.group}:
        found.append(f"it is the only API server that answers, while {', '.join(others)} should too")
    return list(filter(None, found))


def missing_answers(monitor: ClusterMonitor, survey: Survey) -> list[str]:
    """Return an objection if the API works but no agent says so: silent agents don't mean idle machines."""
    if survey.serving or monitor.api.problem():
        return []
    return ["the API works, but no API server's agent answers through the bucket. See `keelson status`"]


def wait_until_safe_to_stop(monitor: ClusterMonitor, plan: Plan, machine: Instance) -> Survey:
    surveys = []

    def probe() -> dict[str, Pending]:
        surveys.append(monitor.connection.survey())
        found = objections(plan, surveys[-1], machine) or missing_answers(monitor, surveys[-1])
        return {str(machine): Pending(f"is still needed: {found[0]}")} if found else {}

    monitor.wait(f"{machine.group} to be safe to stop", probe)
    return surveys[-1]


def take_out_of_service(monitor: ClusterMonitor, plan: Plan, machine: Instance) -> None:
    """Drain the machine, stop its API server and etcd members, and remove the members that the plan lacks."""
    connection = monitor.connection
    survey = wait_until_safe_to_stop(monitor, plan, machine)
    if survey.serving and not machine.role.startswith("etcd"):
        drain.drain(monitor.api, [machine], plan.drain_seconds, connection.say)
    if answers := machine in survey.answers:
        if machine.role in API_ROLES:
            connection.say(f"{machine}: stopping its API server")
        connection.agents.ask(machine, requests.StopApi(), STOP_SECONDS)
        survey = _confirm_safe_to_stop(monitor, plan, machine)
    leaving = [
        view
        for view in survey.clusters
        if machine.group in view.members.values() and machine.group not in plan.etcd_members(view.cluster)
    ]
    # A member is stopped before its removal, so that it hands over its leadership. If stopping it
    # would cost the quorum, as with one of two, it is removed first.
    early = [view for view in leaving if not view.survives_stop_of(machine.group)]
    for view in early:
        remove_members(monitor, survey, view, {machine.group})
    if answers:
        connection.agents.ask(machine, requests.StopEtcd(), STOP_SECONDS)
    for view in leaving:
        if view.cluster == "events" and view.voters == {machine.group}:
            connection.bucket.delete(layout.etcd_record(view.cluster))  # the next member founds it anew
        elif view not in early:
            remove_members(monitor, survey, view, {machine.group})


def remove_members(monitor: ClusterMonitor, survey: Survey, view: EtcdView, names: set[str]) -> None:
    remaining = sorted(view.healthy - names)
    for member_id, name in view.members.items():
        if name in names and remaining:
            monitor.connection.say(f"etcd {view.cluster}: removing {name or 'a learner that never started'}")
            helper = survey.machine(remaining[0])
            monitor.connection.agents.ask(helper, requests.RemoveMember(view.cluster, member_id))


def _confirm_safe_to_stop(monitor: ClusterMonitor, plan: Plan, machine: Instance) -> Survey:
    """Check again, since another machine may have died during the drain. If unsafe, restart this one."""
    try:
        return wait_until_safe_to_stop(monitor, plan, machine)
    except OperationFailed:
        monitor.connection.agents.ask(machine, requests.Restart())
        raise
