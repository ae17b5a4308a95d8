"""The duties of masters, API-server nodes and etcd hosts."""

from datetime import UTC, datetime, timedelta

from ..protocol import layout
from ..protocol.errors import Failure
from ..protocol.settings import Settings
from . import approver, backups, defragment, issuing, join_token, nodes, static_pods, volumes
from .etcd_member import local_members
from .machine import Machine
from .upkeep import Duty

REPORT_LIFETIME = timedelta(days=14)


def duties(settings: Settings) -> list[Duty]:
    member, master = bool(settings.etcd_members), settings.is_master
    table = [
        (True, Duty("renew certificates", 60, issuing.renew)),
        # It waits on a watch, so its pause only bounds the calls to EC2 while many nodes join.
        # The master's own boot ends with a request of its kubelet's.
        (master, Duty("judge certificate requests", 0.5, _judge_requests, needs_boot=False)),
        (master, Duty("rotate the join token", 30, join_token.rotate)),
        (master, Duty("look after Nodes", 20, nodes.reconcile, lease="keelson-nodes")),
        (master, Duty("forget dead machines", 6 * 3600, _forget_dead_machines)),
        ("main" in settings.etcd_members, Duty("back up etcd", 60, backups.take_if_due)),
        (member, Duty("defragment etcd", 3600, defragment.defragment)),
        (member, Duty("grow etcd's file systems", 600, _grow_volumes)),
    ]
    return [duty for applies, duty in table if applies]


def _judge_requests(machine: Machine) -> None:
    if not machine.is_ready:
        try:
            static_pods.check_api_server()
        except (Failure, OSError):
            return
    approver.decide_pending(machine)


def _forget_dead_machines(machine: Machine) -> None:
    """A living machine reports every hour, and needs its other reports only for moments."""
    for entry in machine.bucket.entries(layout.REPORTS):
        if datetime.now(UTC) - entry["LastModified"] > REPORT_LIFETIME:
            machine.bucket.delete(entry["Key"])


def _grow_volumes(machine: Machine) -> None:
    for member in local_members(machine):
        volumes.grow(member.cluster, member.volume_id)
