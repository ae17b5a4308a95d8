"""`keelson logs`: a machine's recent logs, without a shell."""

import click

from ..operations.connection import ClusterConnection
from ..operations.logs import find_machine, recent
from .live import with_cluster

MOST_LINES = 5000


@click.command()
@click.argument("machine")
@click.option(
    "--lines", "-n", type=click.IntRange(1, MOST_LINES), default=100, show_default=True, help="Of each log."
)
@click.option(
    "--program", "-p", default="", help="Only this log, such as kubelet, etcd-main or kube-apiserver."
)
@with_cluster
def logs(connection: ClusterConnection, machine: str, lines: int, program: str) -> None:
    """Print the last lines that Keelson's programs on MACHINE have logged, with secrets hidden.

    MACHINE is an instance id, a Node's name, or a group that has one machine, such as master-0.
    """
    for name, log in recent(connection, find_machine(connection, machine), lines, program).items():
        click.echo(f"==> {name} <==")
        for line in log:  # a machine wrote it, and must not steer the terminal
            click.echo("".join(c if c.isprintable() else " " for c in line))
