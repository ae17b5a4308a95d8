"""What the rolls' resources do when Pulumi creates or updates them."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..protocol.trust import Trust
from ..spec.changes import Facts
from . import encryption, kept_keys, records, recovery, restore, trust_record
from .cluster_api import connect, log_in
from .control_plane_roll import ControlPlaneRoll
from .engine import ending_with_pulumi, warn
from .lookups import connection_for
from .monitor import ClusterMonitor
from .node_roll import AddedGroupRoll, NodeRoll
from .old_agents import delete_unused_agents
from .plan import Plan
from .retagging import retag
from .rotation import Rotation
from .takeover import Takeover


def roll_control_plane(olds: dict[str, Any], news: dict[str, Any]) -> None:
    with _rolling(news) as monitor:
        restore.refuse_during_restore(monitor.connection)
        roll = ControlPlaneRoll(monitor)
        if monitor.plan.is_paused:
            roll.hold()
        else:
            encryption.note_setting(monitor.connection.bucket, monitor.plan.encrypts_secrets)
            roll.run()
        _retag(monitor, olds, roll.groups)


def roll_nodes(olds: dict[str, Any], news: dict[str, Any], facts: Facts) -> None:
    with _rolling(news) as monitor:
        roll = NodeRoll(monitor)
        roll.run(facts)
        delete_unused_agents(monitor.connection)
        _retag(monitor, olds, roll.groups)


def roll_added_group(olds: dict[str, Any], news: dict[str, Any]) -> None:
    with _rolling(news) as monitor:
        roll = AddedGroupRoll(monitor)
        roll.run()
        delete_unused_agents(monitor.connection)
        _retag(monitor, olds, roll.groups)


def empty_added_group(properties: dict[str, Any]) -> None:
    with _rolling(properties) as monitor:
        AddedGroupRoll(monitor).empty()


def rotate(properties: dict[str, Any]) -> None:
    with _operating(properties) as (monitor, log_in_at):
        restore.refuse_during_restore(monitor.connection)
        Rotation(monitor, log_in_at, warn).run()


def take_over(properties: dict[str, Any]) -> None:
    with _rolling(properties) as monitor:
        Takeover(monitor, warn).run(properties["unwanted"], properties["releases"])


def prepare_bucket(properties: dict[str, Any]) -> None:
    """Write what machines need before they boot, and the keys that backups need before one is taken."""
    connection, wanted = connection_for(properties), Trust.settled_at(properties["rotation"])
    with connection.lease.hold("`pulumi up`"):
        if wanted != Trust():
            is_new = recovery.is_open(connection)
            if trust_record.mend(connection, wanted) == wanted and is_new:
                connection.bucket.write(records.ROTATED, wanted.to_document())
        if (source := properties.get("recovery")) and recovery.is_open(connection):
            ordered = recovery.Recovery.model_validate(source)
            recovery.order(connection, ordered, properties["backupBucket"], properties["founder"])
        kept_keys.keep_secrets_keys(connection, properties["backupPlaces"])


@contextmanager
def _rolling(properties: dict[str, Any]) -> Iterator[ClusterMonitor]:
    with _operating(properties) as (monitor, _):
        yield monitor


@contextmanager
def _operating(properties: dict[str, Any]) -> Iterator[tuple[ClusterMonitor, Callable[[Trust], None]]]:
    """Hold the lease. Give a monitor, and a function that logs its client in at a stage of a rotation."""
    plan, private = Plan.model_validate(properties), TemporaryDirectory(prefix="keelson-")
    connection = connection_for(properties)
    with (
        private as folder,
        ending_with_pulumi(private.cleanup),
        connection.lease.hold("`pulumi up` or `destroy`"),
    ):
        api = connect(plan, Path(folder))

        def log_in_at(trust: Trust) -> None:
            log_in(trust_record.credentials(connection, plan, trust), Path(folder))

        if plan.rotation:
            log_in_at(trust_record.mend(connection, Trust.settled_at(plan.rotation)))
        yield ClusterMonitor(connection, plan, api), log_in_at


def _retag(monitor: ClusterMonitor, olds: dict[str, Any], groups: Collection[str]) -> None:
    """Update the machines' tags. This follows the roll, when no group launches with the old tags any more."""
    before = {name: group.get("tags", {}) for name, group in olds.get("groups", {}).items()}
    retag(monitor.connection, before, {name: monitor.plan.groups[name].tags for name in groups})
