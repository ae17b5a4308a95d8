"""Warns when etcd nears its quota, and lets it take writes again once it has room after a NOSPACE alarm."""

from typing import Any

from ...protocol.errors import Failure
from ...protocol.status import Phase
from ..machine import Machine
from . import defragment, etcdctl
from .member import local_members

WARNING_SHARE = 0.8
SPARSE_SHARE = 0.5  # well below the warning, or a busy cluster would be defragmented after each compaction
RESUME_SHARE = 0.95  # any fuller, and the next few writes would raise the alarm again


def keep_within_quota(machine: Machine) -> None:
    """Raise Failure while a member here is full or nearly so. The leader makes what room it can.

    It runs during the boot too, which can't end while etcd refuses writes.
    """
    problems = []
    for member in local_members(machine):
        if machine.status.phase == Phase.HALTED or not etcdctl.with_quorum(member.cluster, ["127.0.0.1"]):
            continue
        client, quota = member.client, member.quota
        status = client.status()
        if _is_full(status) and client.is_leader():
            _make_room(machine, client, quota)
            status = client.status()
        elif _is_large_but_sparse(status, quota) and client.is_leader():
            defragment.defragment_cluster(machine, client, regardless=True)
            status = client.status()
        used = f"{status['dbSize'] >> 20} of {quota >> 20} MiB"
        problems += [f"etcd {member.cluster}: {e}" for e in status.get("errors", []) if "CORRUPT" in e]
        if _is_full(status):
            problems.append(
                f"etcd {member.cluster} is full, at {used}, and refuses writes (NOSPACE). Delete objects "
                "with kubectl: it takes writes again within minutes of having room"
            )
        elif status["dbSize"] > WARNING_SHARE * quota:
            problems.append(
                f"etcd {member.cluster} holds {used}, and will refuse writes when it is full. Delete objects "
                "with kubectl: this ends within a quarter of an hour of its being half empty"
            )
    if problems:
        raise Failure("; ".join(problems))


def _is_full(status: dict[str, Any]) -> bool:
    return any("NOSPACE" in error for error in status.get("errors", []))


def _is_large_but_sparse(status: dict[str, Any], quota: int) -> bool:
    """Return whether etcd's file draws the warning only because it doesn't shrink when objects go."""
    return bool(status["dbSize"] > WARNING_SHARE * quota and status["dbSizeInUse"] < SPARSE_SHARE * quota)


def _make_room(machine: Machine, leader: etcdctl.Client, quota: int) -> None:
    """Drop the history, give its space back, and lift the alarm if every member then has room."""
    # The API server's own compaction begins with a write, so it has stopped too.
    try:
        leader.call("compaction", "--physical", str(leader.status()["header"]["revision"]), seconds=600)
        has_dropped = True
    except Failure as failure:
        if "has been compacted" not in str(failure):
            raise
        has_dropped = False
    # etcd counts freed pages only after its next write, so its figures can't tell if this is worthwhile.
    members = defragment.defragment_cluster(machine, leader, regardless=has_dropped)
    if all(member.status()["dbSize"] < RESUME_SHARE * quota for member in members):
        leader.call("alarm", "disarm", seconds=30)
