"""`keelson status`: the cluster as its machines report it."""

import click

from ..operations.batches import in_parallel
from ..operations.connection import ClusterConnection
from ..operations.quorum import EtcdView
from ..operations.restore import backups
from ..protocol.etcd import member_names
from ..protocol.status import Phase, Status
from .live import with_cluster
from .table import table

LEAVING = "no longer in its group"


@click.command()
@with_cluster
def status(connection: ClusterConnection) -> None:
    """Show machines, etcd members, the last backup and the earliest expiry of a certificate."""
    machines = connection.fleet.machines()
    reports = dict(zip(machines, in_parallel(connection.agents.status, machines), strict=True))
    groups = connection.fleet.states({machine.group for machine in machines})
    members_of_groups = {machine for group in groups.values() for machine in group.machines}
    rows = [
        (m.group, m.id, m.address, m.zone, m.revision, _state(report) if m in members_of_groups else LEAVING)
        for m, report in reports.items()
    ]
    click.echo(table(("GROUP", "INSTANCE", "ADDRESS", "ZONE", "REVISION", "STATE"), rows))

    members = [row for view in connection.survey().clusters for row in _members(connection, view)]
    click.echo("\n" + table(("ETCD", "MEMBER", "STATE"), members))

    taken = backups(connection)
    click.echo(f"\nLast backup: {taken[-1].name if taken else 'none'}")
    expiries = [(report.expires, str(m)) for m, report in reports.items() if report and report.expires]
    click.echo(f"Earliest expiry: {' on '.join(min(expiries)) if expiries else 'not reported'}")


def _state(report: Status | None) -> str:
    if not report:
        return "has not reported"
    if report.phase == Phase.BOOTING:
        failure = report.failure
        problem = f": {failure.message.splitlines()[0]}" if failure else ""
        return f"booting, at {report.step!r}{problem}"
    problems = [f"cannot {duty}: {problem}" for duty, problem in report.problems.items()]
    return "; ".join([report.phase, *problems])


def _members(connection: ClusterConnection, view: EtcdView) -> list[tuple[str, str, str]]:
    planned = set(member_names(connection.bucket, view.cluster))

    def state(name: str) -> str:
        if name in view.healthy:
            return "leader" if name == view.leader else "follower"
        if name in view.voters or not view.healthy:
            return "down, or without a quorum"
        return "learner" if name in view.members.values() else "not a member"

    return [
        (view.cluster, name or "(not started)", state(name))
        for name in sorted(planned | {*view.members.values()})
    ]
