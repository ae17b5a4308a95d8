"""Looks at a running cluster through AWS alone, and says what is wrong with it. It changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from ..plan.quorum import EtcdView, Survey
from ..protocol import keyring, layout, requests, signals
from ..protocol.etcd import member_names
from ..protocol.instances import Instance
from ..protocol.status import Phase, Status
from ..protocol.trust import Trust
from ..protocol.version import UNREPORTED_VERSION
from ..render.kubeconfig import ENDPOINT_RECORD
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import NODE_ROLES, Role
from . import outgrowing
from .backups import Backup, backups
from .batches import in_parallel
from .connection import ClusterConnection
from .errors import OperationFailed

T = TypeVar("T")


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
    expiry: tuple[str, str] | None = None  # the earliest, in ISO 8601, and whose it is

    @property
    def is_bad(self) -> bool:
        return any(found.is_bad for found in [*self.machines.values(), *self.members.values(), *self.others])


def observe(connection: ClusterConnection, spec: ClusterSpec | None = None) -> Health:
    unseen = connection.fleet.leave_out_unseen_zones()
    machines = connection.fleet.machines()
    statuses = dict(zip(machines, in_parallel(connection.agents.status, machines), strict=True))
    groups = connection.fleet.states({machine.group for machine in machines})
    in_groups = {machine for group in groups.values() for machine in group.machines}
    survey, taken = connection.survey(), backups(connection)
    ready_nodes = _ask_a_master(connection, survey, statuses, requests.InspectNodes())
    others = [] if survey.serving else [Finding("No API server is known to be ready.", is_bad=True)]
    if survey.serving and ready_nodes is None:
        others.append(Finding("No master told whether the Nodes are Ready."))
    others += [
        Finding(f"EC2 can't describe the machines in {zones}.", is_bad=True) for zones in sorted(unseen)
    ]
    expiry = _earliest_expiry(connection, statuses)
    others += [Finding(text, is_bad=True) for text in _problems(connection, taken, expiry)]
    if spec:
        others += map(Finding, outgrowing.address_warnings(spec, connection))
        if not outgrowing.enforces_policies(spec) and (
            count := _ask_a_master(connection, survey, statuses, requests.CountPolicies())
        ):
            others.append(Finding(outgrowing.unenforced(count)))
    undoing = {machine.group for machine, status in statuses.items() if status and status.undone}
    wanted = {
        name: (connection.bucket.read(layout.group_config(name)) or {}).get("files") for name in undoing
    }
    return Health(
        statuses,
        {
            machine: judge_machine(machine, status, survey, ready_nodes, wanted.get(machine.group))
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
        expiry,
    )


def _earliest_expiry(
    connection: ClusterConnection, statuses: dict[Instance, Status | None]
) -> tuple[str, str] | None:
    found = [
        (status.expires, str(machine)) for machine, status in statuses.items() if status and status.expires
    ]
    if login := (connection.bucket.read(ENDPOINT_RECORD) or {}).get("loginExpires"):
        found.append((login, "the `kubeconfig` output, which `pulumi up` renews"))
    return min(found, key=lambda one: datetime.fromisoformat(one[0]), default=None)


def _problems(
    connection: ClusterConnection, taken: list[Backup], expiry: tuple[str, str] | None
) -> Iterator[str]:
    bucket, now = connection.bucket, datetime.now(UTC)
    config = bucket.read(layout.CLUSTER_CONFIG)
    minutes = config["backups"]["intervalMinutes"]
    founded = [entry["LastModified"] for entry in bucket.entries(layout.etcd_record("main"))]
    since = taken[-1].taken if taken else next(iter(founded), now)
    if now - since > timedelta(minutes=signals.late_backup_minutes(minutes)):
        yield f"A backup is overdue: one is due every {minutes} minutes."
    if expiry and datetime.fromisoformat(expiry[0]) - now < timedelta(days=signals.NEAR_EXPIRY_DAYS):
        yield f"A certificate expires at {expiry[0]}, on {expiry[1]}."
    wanted = Trust.settled_at(config.get("rotation", {}))
    if wanted != Trust() and keyring.recorded_trust(bucket) != wanted:
        yield "A rotation of keys has not ended. Run `pulumi up`."
    if config.get("publishesToCloudWatch"):
        pages = connection.aws.client("cloudwatch").get_paginator("describe_alarms")
        raised = pages.paginate(AlarmNamePrefix=connection.names.of(""), StateValue="ALARM").search(
            "MetricAlarms"
        )
        yield from (f"CloudWatch's alarm {alarm['AlarmName']} is raised." for alarm in raised)


def judge_machine(
    machine: Instance,
    status: Status | None,
    survey: Survey,
    ready_nodes: dict[str, bool] | None,
    wanted: str | None = None,
) -> Finding:
    """Say what a machine is doing. A worker that boots or leaves is normal, since autoscalers cause both.

    `wanted` is the digest of the files that its group should run.
    """
    if not status:
        return Finding("has not reported", is_bad=True)
    is_worker = machine.role == Role.WORKER
    problems = [f"cannot {duty}: {problem}" for duty, problem in status.problems.items()]
    if status.undone and status.undone.files == wanted:
        problems.append(f"has undone its change in place: {status.undone.reason.splitlines()[0]}")
    if status.phase == Phase.BOOTING:
        failure = f": {status.failure.message.splitlines()[0]}" if status.failure else ""
        text = "; ".join(
            [f"{'changing' if status.is_changing else 'booting'}, at {status.step!r}{failure}", *problems]
        )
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


def _ask_a_master(
    connection: ClusterConnection,
    survey: Survey,
    statuses: dict[Instance, Status | None],
    request: requests.Request[T],
) -> T | None:
    """Return the first answer to a question about the API's objects, or None if no master can tell."""
    for machine, answer in survey.answers.items():
        status = statuses.get(machine)
        if (
            machine.role == Role.MASTER
            and answer.serves_api
            and status
            and status.protocol > UNREPORTED_VERSION
        ):
            try:
                return connection.agents.ask(machine, request, 25)
            except OperationFailed:
                continue
    return None
