"""`keelson policy`: prints the IAM policy that a stack's operator needs."""

import json
import re
from pathlib import Path

import click

from ..render.names import Names
from ..render.operator_policy import AnyAccountNames, apply_policy, preview_policy
from .stack_file import load_spec


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--for", "purpose", type=click.Choice(["preview", "apply"]), required=True)
@click.option(
    "--account", help="The AWS account's id. Without it, the policy has wildcards where that shows."
)
def policy(file: Path, purpose: str, account: str | None) -> None:
    """Print the IAM policy for previews of a stack, or for applying, operating and destroying it.

    Access to Pulumi's state and its secrets provider is not included.
    """
    if account is not None and not re.fullmatch("[0-9]{12}", account):
        raise click.BadParameter("must be 12 digits, such as 123456789012", param_hint="--account")
    spec = load_spec(file)
    names = (Names if account else AnyAccountNames)(spec.cluster_name, spec.region, account or "*")
    click.echo(json.dumps((preview_policy if purpose == "preview" else apply_policy)(spec, names), indent=2))
