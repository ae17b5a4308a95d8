"""Lists the periodic duties of each kind of machine."""

from datetime import UTC, datetime, timedelta

from ...protocol import layout
from ...protocol.errors import Failure
from ...protocol.settings import Settings
from ..boot import kubelet
from ..control_plane import approver, audit_log, nodes, repair, retiring, signals, static_pods
from ..etcd import backups, defragment, space, volumes
from ..etcd.member import LocalMember, local_members
from ..machine import Machine
from ..software import keeping
from ..trust import issuing, join_token, keys
from . import leaving
from .doorbell import Doorbell
from .refreshing import refresh
from .schedule import Duty

REPORT_LIFETIME = timedelta(days=14)


def for_machine(settings: Settings) -> list[Duty]:
    member, master = bool(settings.etcd_members), settings.is_master
    worker, doorbell = settings.role == "worker", Doorbell()
    table = [
        (True, Duty("refresh settings", 30, refresh)),
        (True, Duty("report status", 3600, _report_expiry)),
        (True, Duty("keep up with rotations", 30, keys.take_if_locked_out, needs_boot=False)),
        (settings.runs_api_server, Duty("keep the Node registered", 60, kubelet.ensure_registered)),
        (worker, Duty("watch its Node", 0.2, doorbell.listen)),  # it waits on a watch
        (worker, Duty("look for requests", 10, doorbell.poll_if_unwell, needs_boot=False)),
        (worker, Duty("drain before termination", 5, leaving.drain_before_termination, needs_boot=False)),
        (not worker, Duty("renew certificates", 60, issuing.renew)),
        # It waits on a watch, so its pause only bounds the calls to EC2 while many nodes join.
        # It runs during the boot too, whose last step waits for this master's own kubelet's request.
        (master, Duty("approve certificate requests", 0.5, _approve_requests, needs_boot=False)),
        (master, Duty("rotate the join token", 30, join_token.rotate)),
        (master, Duty("reconcile Nodes", 20, nodes.reconcile, lease="keelson-nodes")),
        (master, Duty("repair workers", 30, repair.repair_workers, lease="keelson-repair")),
        (master, Duty("keep software in the bucket", 30, keeping.keep_software, lease="keelson-software")),
        (master, Duty("forget retired keys", 300, retiring.forget_if_rotated)),
        (master, Duty("rewrite restored Secrets", 60, retiring.rewrite_restored_secrets)),
        (master, Duty("publish to CloudWatch", 60, signals.publish)),
        (settings.runs_api_server, Duty("upload the audit log", 60, audit_log.upload)),
        (master, Duty("delete old reports", 6 * 3600, _delete_old_reports)),
        ("main" in settings.etcd_members, Duty("back up etcd", 60, backups.take_if_due)),
        ("main" in settings.etcd_members, Duty("copy the last backup", 60, backups.copy_if_missing)),
        ("main" in settings.etcd_members, Duty("keep etcd's record", 60, _repair_record)),
        (member, Duty("defragment etcd", 3600, defragment.defragment)),
        (member, Duty("keep etcd within its quota", 60, space.keep_within_quota, needs_boot=False)),
        (member, Duty("grow etcd's file systems", 600, _grow_volumes)),
    ]
    return [duty for applies, duty in table if applies]


def _report_expiry(machine: Machine) -> None:
    machine.report_status(expires=issuing.earliest_expiry())


def _approve_requests(machine: Machine) -> None:
    if not machine.is_ready:
        try:
            static_pods.check_api_server()
        except (Failure, OSError):
            return
    approver.decide_pending(machine)


def _delete_old_reports(machine: Machine) -> None:
    """Delete old reports. A running machine rewrites its status hourly, and needs the others only briefly."""
    for entry in machine.bucket.entries(layout.REPORTS):
        if datetime.now(UTC) - entry["LastModified"] > REPORT_LIFETIME:
            machine.bucket.delete(entry["Key"])


def _repair_record(machine: Machine) -> None:
    LocalMember(machine, "main").repair_record()


def _grow_volumes(machine: Machine) -> None:
    for member in local_members(machine):
        volumes.grow(member.cluster, member.volume_id)
