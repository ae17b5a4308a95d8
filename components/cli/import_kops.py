"""`keelson import-kops`: a stack file for a new cluster like a kOps one."""

from typing import BinaryIO

import click

from ..kops.convert import convert
from ..spec.findings import ConfigError
from ..spec.loading.yaml_loader import MAX_BYTES
from ..spec.readers import names


@click.command("import-kops")
@click.argument("file", type=click.File("rb"))
@click.option(
    "--network-plugin",
    type=click.Choice(["vpc", "cilium", "calico", "none"]),
    help="Use this plugin, not the one nearest to the cluster's.",
)
@click.option(
    "--region", type=names.region, metavar="REGION", help="Build in this region. Zones and ARNs move along."
)
def import_kops(file: BinaryIO, network_plugin: str | None, region: str | None) -> None:
    """Print a stack file for a new cluster like a kOps one.

    FILE holds the output of `kops get all -o yaml`; - is standard input. What was changed or not carried
    over is listed on standard error.
    """
    try:
        imported = convert(file.read(MAX_BYTES + 1), region, network_plugin)
    except ConfigError as refusal:
        heading = f"{click.format_filename(getattr(file, 'name', '-'))} can't be imported:"
        raise click.ClickException("\n  ".join([heading, *map(str, refusal.errors)])) from None
    click.echo(imported.stack_file(), nl=False)
    click.echo(imported.report(), err=True)
