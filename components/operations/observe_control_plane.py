"""Gathers the facts from which a roll of the control plane is planned. It changes nothing."""

from collections.abc import Mapping

from ..plan.facts import Facts, Goal, GroupGoal, MachineFacts, Trial
from ..protocol import layout
from ..protocol.etcd import held_generations, member_names, read_record
from ..protocol.status import Phase
from ..render.roll_order import role_order
from ..spec.topology import Role
from . import backups, records
from .batches import in_parallel
from .connection import ClusterConnection
from .monitor import ClusterMonitor
from .plan import Plan


def goal_of(plan: Plan) -> Goal:
    groups = {
        name: GroupGoal(
            group.role, group.template_version, frozenset(group.etcd), group.serves_api, group.prefix_count
        )
        for name, group in plan.groups.items()
        if group.role is not Role.WORKER
    }
    return Goal(
        groups,
        order=tuple(role_order(masters_gain_etcd=False)),
        order_if_masters_gain_etcd=tuple(role_order(masters_gain_etcd=True)),
        named=frozenset(plan.replace),
        grace_seconds=plan.grace_seconds,
        pauses=bool(plan.canary_pause_seconds),
        is_in_place=bool(plan.files),
    )


def observe(monitor: ClusterMonitor, goal: Goal, notes: records.RollNotes, *, has_completed: bool) -> Facts:
    """Read AWS and the bucket, and then ask the agents, whose answers go out of date soonest."""
    connection = monitor.connection
    volumes = {cluster: set(member_names(connection.bucket, cluster)) for cluster in layout.ETCD_CLIENT_PORTS}
    states = connection.fleet.states(set(goal.groups).union(*volumes.values()))
    instances = connection.control_plane()
    statuses = dict(zip(instances, in_parallel(connection.agents.status, instances), strict=True))
    booted = [
        m
        for m, status in statuses.items()
        if status and status.phase == Phase.READY and not status.is_changing
    ]
    trials = {
        name: _trial(noted, goal.groups[name]) for name, noted in notes.groups.items() if name in goal.groups
    }
    proven = _pinned(monitor, goal) | {name: trial.proven for name, trial in trials.items()}
    unready = monitor.unready(booted) if has_completed else {}  # before that, there may be no pod network
    sees_nodes = not any(pending.is_unknown for pending in unready.values())
    machines = tuple(
        MachineFacts(
            m,
            monitor.standings.of(m, status, proven.get(m.group, 0)),
            status.phase if status else None,
            m in booted and str(m) not in unready,
        )
        for m, status in statuses.items()
    )
    has_history = None if has_completed else _has_history(connection)
    survey = connection.survey()
    # Asking the API can take long, and tells something new only if the agents leave a doubt.
    is_in_doubt = not (survey.serving and survey.etcd("main").is_known)
    may_stop_one = not all(machine.is_current for machine in machines)
    return Facts(
        machines,
        survey,
        volumes,
        sizes={name: (s.size.minimum, s.size.desired, s.size.maximum) for name, s in states.items()},
        trials=trials,
        has_completed=has_completed,
        has_history=has_history,
        api_answers=monitor.api.problem() is None if is_in_doubt and may_stop_one else None,
        sees_nodes=sees_nodes,
    )


def _pinned(monitor: ClusterMonitor, goal: Goal) -> dict[str, int]:
    """Return each group's default version. Only a change in place needs to know it."""
    templates = {monitor.plan.groups[name].template_id: name for name in goal.groups if goal.is_in_place}
    return {
        templates[key]: version
        for key, version in monitor.connection.fleet.pinned_versions(templates).items()
    }


def _trial(noted: Mapping[str, int], group: GroupGoal) -> Trial:
    """Read a group's note. Version 1's don't say which etcd members the group held."""
    held = {cluster for cluster in layout.ETCD_CLIENT_PORTS if noted.get(cluster, cluster in group.etcd)}
    return Trial(noted["proven"], noted["prefixes"], frozenset(held))


def _has_history(connection: ClusterConnection) -> bool:
    record, _ = read_record(connection.bucket, "main")
    if record and (record.is_founded or record.snapshot):
        return True
    return any(held_generations(connection.bucket).values()) or bool(backups.backups(connection))
