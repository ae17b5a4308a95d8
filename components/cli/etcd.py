"""`keelson etcd`: takes, lists and restores backups of the main etcd cluster."""

import click

from ..operations import restore as operations
from ..operations.connection import ClusterConnection
from .live import with_cluster
from .table import table


@click.group()
def etcd() -> None:
    """Take, list and restore backups. These work while the Kubernetes API is down."""


@etcd.command()
@with_cluster
def backup(connection: ClusterConnection) -> None:
    """Take a backup now, and print its name."""
    click.echo(operations.back_up(connection, connection.survey()))


@etcd.command("list")
@with_cluster
def list_backups(connection: ClusterConnection) -> None:
    """List the backups, oldest first."""
    rows = [
        (found.name, f"{found.taken:%Y-%m-%d %H:%M:%S} UTC", f"{found.size / 2**20:.1f} MiB")
        for found in operations.backups(connection)
    ]
    click.echo(table(("NAME", "TAKEN", "SIZE"), rows))


@etcd.command()
@click.argument("name", required=False)
@click.option("--yes", "-y", is_flag=True, help="Don't ask first.")
@click.option("--timeout", default=1800, show_default=True, help="Seconds to wait for the control plane.")
@with_cluster
def restore(connection: ClusterConnection, name: str | None, yes: bool, timeout: int) -> None:
    """Put the cluster back to backup NAME, or to the newest. Everything written since is lost."""
    found = [backup for backup in operations.backups(connection) if name in (None, backup.name)]
    if not found:
        raise click.ClickException(
            f"There is no backup{f' {name}' if name else ''}. See `keelson etcd list`."
        )
    chosen = found[-1]
    if not yes:
        since = f"{chosen.taken:%Y-%m-%d %H:%M:%S} UTC"
        click.confirm(
            f"Stop the API of {connection.names.cluster}, and discard all written since {since}?", abort=True
        )
    operations.restore(connection, chosen, timeout)
    click.echo(f"Restored {chosen.name}.")
