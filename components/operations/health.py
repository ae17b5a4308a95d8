"""Looks at a running cluster through AWS alone, and says what is wrong with it. It changes nothing."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ..plan.quorum import EtcdView, Survey
from ..protocol import layout, requests
from ..protocol.etcd import member_names
from ..protocol.instances import Instance
from ..protocol.status import Phase, Status
from ..protocol.version import UNREPORTED_VERSION
from ..spec.topology import NODE_ROLES, Role
from .backups import Backup, backups
from .batches import in_parallel
from .connection import ClusterConnection
from .errors import OperationFailed

BACKUP_GRACE = timedelta(minutes=30)  # a large backup may take that long


@dataclass(frozen=True)
class Finding:
    text: str
    is_bad: bool = False


@dataclass(frozen=True)
class Health:
    statuses: dict[Instance, Status | None]
    machines: dict[Instance, Finding]
    members: dict[tuple[str, str], Finding]  # by etcd cluster and member
    last_backup: Backup | None
    others: list[Finding]

    @property
    def is_bad(self) -> bool:
        return any(found.is_bad for found in [*self.machines.values(), *self.members.values(), *self.others])


def observe(connection: ClusterConnection) -> Health:
    machines = connection.fleet.machines()
    statuses = dict(zip(machines, in_parallel(connection.agents.status, machines), strict=True))
    groups = connection.fleet.states({machine.group for machine in machines})
    in_groups = {machine for group in groups.values() for machine in group.machines}
    survey, taken = connection.survey(), backups(connection)
    ready_nodes = _ready_nodes(connection, survey, statuses)
    others = [] if survey.serving else [Finding("No API server is known to be ready.", is_bad=True)]
    if survey.serving and ready_nodes is None:
        others.append(Finding("No master told whether the Nodes are Ready."))
    minutes = connection.bucket.read(layout.CLUSTER_CONFIG)["backups"]["intervalMinutes"]
    if taken and datetime.now(UTC) - taken[-1].taken > timedelta(minutes=minutes) + BACKUP_GRACE:
        others.append(Finding(f"A backup is overdue: one is due every {minutes} minutes.", is_bad=True))
    return Health(
        statuses,
        {
            machine: judge_machine(machine, status, survey, ready_nodes)
            if machine in in_groups
            else Finding("no longer in its group")
            for machine, status in statuses.items()
        },
        {
            (view.cluster, name or "(not started)"): _judge_member(view, name)
            for view in survey.clusters
            for name in sorted({*member_names(connection.bucket, view.cluster), *view.members.values()})
        },
        taken[-1] if taken else None,
        others,
    )


def judge_machine(
    machine: Instance, status: Status | None, survey: Survey, ready_nodes: dict[str, bool] | None
) -> Finding:
    """Say what a machine is doing. A worker that boots or leaves is normal, since autoscalers cause both."""
    if not status:
        return Finding("has not reported", is_bad=True)
    is_worker = machine.role == Role.WORKER
    problems = [f"cannot {duty}: {problem}" for duty, problem in status.problems.items()]
    if status.phase == Phase.BOOTING:
        failure = f": {status.failure.message.splitlines()[0]}" if status.failure else ""
        text = "; ".join([f"booting, at {status.step!r}{failure}", *problems])
        return Finding(text, is_bad=bool(failure or problems) or not is_worker)
    state = str(status.phase)
    if status.phase == Phase.READY:
        answer = survey.answers.get(machine)
        if not is_worker and answer is None:
            state = "its agent doesn't answer"
        elif answer and answer.api_problem:
            state = "its API server is not ready"
        elif ready_nodes is not None and machine.role in NODE_ROLES and not ready_nodes.get(machine.id):
            state = "its Node is NotReady" if machine.id in ready_nodes else "its Node is missing"
    return Finding("; ".join([state, *problems]), bool(problems) or state not in (Phase.READY, Phase.LEAVING))


def _judge_member(view: EtcdView, name: str) -> Finding:
    if name in view.healthy:
        return Finding("leader" if name == view.leader else "follower")
    if name in view.voters or not view.healthy:
        return Finding("down, or without a quorum", is_bad=True)
    return Finding("learner" if name in view.members.values() else "not a member", is_bad=True)


def _ready_nodes(
    connection: ClusterConnection, survey: Survey, statuses: dict[Instance, Status | None]
) -> dict[str, bool] | None:
    """Return whether each Node is Ready, by instance id, or None if no master can tell."""
    for machine, answer in survey.answers.items():
        status = statuses.get(machine)
        if (
            machine.role == Role.MASTER
            and answer.serves_api
            and status
            and status.protocol > UNREPORTED_VERSION
        ):
            try:
                return connection.agents.ask(machine, requests.InspectNodes(), 25)
            except OperationFailed:
                continue
    return None
