"""What the rolls' resources do when Pulumi creates or updates them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..spec.changes import Facts
from . import encryption, restore
from .cluster_api import connect
from .control_plane_roll import ControlPlaneRoll
from .engine import ending_with_pulumi
from .lookups import connection_for
from .monitor import ClusterMonitor
from .node_roll import AddedGroupRoll, NodeRoll
from .plan import Plan
from .retagging import retag


def roll_control_plane(olds: dict[str, Any], news: dict[str, Any]) -> None:
    with _rolling(news) as monitor:
        restore.refuse_during_restore(monitor.connection)
        encryption.note_setting(monitor.connection.bucket, monitor.plan.encrypts_secrets)
        roll = ControlPlaneRoll(monitor)
        roll.run()
        _retag(monitor, olds, roll.groups)


def roll_nodes(olds: dict[str, Any], news: dict[str, Any], facts: Facts) -> None:
    with _rolling(news) as monitor:
        roll = NodeRoll(monitor)
        roll.run(facts)
        _retag(monitor, olds, roll.groups)


def roll_added_group(olds: dict[str, Any], news: dict[str, Any]) -> None:
    with _rolling(news) as monitor:
        roll = AddedGroupRoll(monitor)
        roll.run()
        _retag(monitor, olds, roll.groups)


def empty_added_group(properties: dict[str, Any]) -> None:
    with _rolling(properties) as monitor:
        AddedGroupRoll(monitor).empty()


@contextmanager
def _rolling(properties: dict[str, Any]) -> Iterator[ClusterMonitor]:
    plan, private = Plan.model_validate(properties), TemporaryDirectory(prefix="keelson-")
    connection = connection_for(properties)
    with (
        private as folder,
        ending_with_pulumi(private.cleanup),
        connection.lease.hold("`pulumi up` or `destroy`"),
    ):
        yield ClusterMonitor(connection, plan, connect(plan, Path(folder)))


def _retag(monitor: ClusterMonitor, olds: dict[str, Any], groups: Collection[str]) -> None:
    """Update the machines' tags. This follows the roll, when no group launches with the old tags any more."""
    before = {name: group.get("tags", {}) for name, group in olds.get("groups", {}).items()}
    retag(monitor.connection, before, {name: monitor.plan.groups[name].tags for name in groups})
