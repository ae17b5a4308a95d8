"""`keelson status`: the cluster as its machines report it."""

import sys

import click

from ..operations.connection import ClusterConnection
from ..operations.health import observe
from .live import with_cluster
from .table import table


@click.command()
@with_cluster
def status(connection: ClusterConnection) -> None:
    """Show machines, etcd members, the last backup and the earliest expiry. Exit with 1 if health is bad."""
    health = observe(connection)
    rows = [
        (m.group, m.id, m.address, m.zone, m.revision, found.text) for m, found in health.machines.items()
    ]
    click.echo(table(("GROUP", "INSTANCE", "ADDRESS", "ZONE", "REVISION", "STATE"), rows))

    members = [(*member, found.text) for member, found in health.members.items()]
    click.echo("\n" + table(("ETCD", "MEMBER", "STATE"), members))

    click.echo(f"\nLast backup: {health.last_backup.name if health.last_backup else 'none'}")
    expiries = [
        (report.expires, str(m)) for m, report in health.statuses.items() if report and report.expires
    ]
    click.echo(f"Earliest expiry: {' on '.join(min(expiries)) if expiries else 'not reported'}")
    for found in health.others:
        click.echo(found.text)
    if health.is_bad:
        sys.exit(1)
