"""`keelson etcd`: takes, lists and restores backups of the main etcd cluster."""

import click

from ..operations import backups
from ..operations import restore as restores
from ..operations.connection import ClusterConnection
from .live import refresh_objects, with_cluster
from .table import table


@click.group()
def etcd() -> None:
    """Take, list and restore backups. These work while the Kubernetes API is down."""


@etcd.command()
@with_cluster
def backup(connection: ClusterConnection) -> None:
    """Take a backup now, and print its name."""
    click.echo(backups.back_up(connection, connection.survey()))


@etcd.command("list")
@with_cluster
def list_backups(connection: ClusterConnection) -> None:
    """List the backups, oldest first."""
    rows = [
        (found.name, f"{found.taken:%Y-%m-%d %H:%M:%S} UTC", f"{found.size / 2**20:.1f} MiB")
        for found in backups.backups(connection)
    ]
    click.echo(table(("NAME", "TAKEN", "SIZE"), rows))


@etcd.command()
@click.argument("name", required=False)
@click.option("--yes", "-y", is_flag=True, help="Don't ask first.")
@click.option("--timeout", default=1800, show_default=True, help="Seconds to wait for the control plane.")
@click.option("--undo", is_flag=True, help="Give up a restore that has not taken effect.")
@click.option("--no-backup", is_flag=True, help="Don't back up the present data first.")
@click.option("--ignore-keys", is_flag=True, help="Restore even if the backup's Secrets can't be decrypted.")
@with_cluster
def restore(
    connection: ClusterConnection,
    name: str | None,
    yes: bool,
    timeout: int,
    undo: bool,
    no_backup: bool,
    ignore_keys: bool,
) -> None:
    """Put the cluster back to backup NAME. Everything written since is lost.

    Without a name it goes on with a restore that did not end, or else takes the newest backup.
    """
    if undo:
        if name or no_backup or ignore_keys:
            raise click.UsageError("--undo takes no NAME, --no-backup or --ignore-keys.")
        restores.undo(connection, timeout)
        click.echo("The restore is undone. `keelson status` shows the cluster's health.")
        return
    chosen = backups.find(connection, name) if name else restores.default_backup(connection)
    if not yes:
        since = f"{chosen.taken:%Y-%m-%d %H:%M:%S} UTC"
        click.confirm(
            f"Stop the API of {connection.names.cluster}, and discard all written since {since}?", abort=True
        )
    restores.restore(connection, chosen.name, timeout, backs_up=not no_backup, checks_keys=not ignore_keys)
    click.echo(f"Restored {chosen.name}.")
    is_noted = refresh_objects()
    command = "pulumi up" if is_noted else "pulumi up --refresh"
    click.echo(f"Run `{command}` to bring Keelson's own objects in the cluster up to date.", err=True)
