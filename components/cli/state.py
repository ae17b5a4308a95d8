"""`keelson state`: repairs a stack's Pulumi state from what its cluster uses."""

import json
import subprocess

import click

from ..operations import state_repair
from ..operations.errors import OPERATIONAL_ERRORS
from ..operations.lookups import connection_for

PULUMI_SECONDS = 300


@click.group()
def state() -> None:
    """Repair the stack's Pulumi state."""


@state.command()
@click.option("--stack", "-s", help="The Pulumi stack. By default, the selected one.")
@click.option("--yes", "-y", is_flag=True, help="Don't ask first.")
def repair(stack: str | None, yes: bool) -> None:
    """Put back the keys and etcd volumes that a flag such as --target-replace has replaced.

    It changes only Pulumi's state. Run it while no update of the stack is running.
    """
    selection = ["--stack", stack] if stack else []
    exported = json.loads(_pulumi_stack("export", "--show-secrets", *selection))
    try:
        changes = state_repair.repair(exported["deployment"].get("resources", []), connection_for)
    except OPERATIONAL_ERRORS as error:
        raise click.ClickException(str(error)) from None
    if not changes:
        click.echo("The state has no key or volume to put back.")
        return
    click.echo("\n".join(changes))
    if not yes:
        click.confirm("Write this to the stack's state?", abort=True)
    _pulumi_stack("import", *selection, stdin=json.dumps(exported))
    click.echo("The state is repaired. Run `pulumi up`.")


def _pulumi_stack(*arguments: str, stdin: str | None = None) -> str:
    try:
        command = ["pulumi", "stack", *arguments]
        return subprocess.check_output(command, input=stdin, text=True, timeout=PULUMI_SECONDS)
    except (OSError, subprocess.SubprocessError) as error:
        raise click.ClickException(f"Could not {arguments[0]} the stack's state: {error}") from None
