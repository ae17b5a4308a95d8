"""`keelson verify`: tries on the running cluster what workloads need."""

import re
import signal
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import click

from ..manifests.access import ADMIN_GROUP
from ..operations import logins
from ..operations.connection import ClusterConnection
from ..operations.remote_api import RemoteApi
from ..operations.verify import basics, probes, run
from ..operations.verify.results import Verdict
from ..render.mirrors import mirrored
from ..spec.models.cluster import ClusterSpec
from .live import with_stack
from .table import table


def _host_and_port(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[str, int] | None:
    if text is None:
        return None
    parts = re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9.-]*?)\.?:([0-9]{1,5})", text)
    if not (parts and 0 < int(parts[2]) < 65536):
        raise click.BadParameter("must be HOST:PORT, such as example.com:443")
    return parts[1], int(parts[2])


@click.command()
@click.option("--image", help=f"A busybox image for the pods. By default {probes.IMAGE}, or its mirror.")
@click.option(
    "--outside",
    metavar="HOST:PORT",
    callback=_host_and_port,
    help="What pods must reach. By default the egress proxy, or else AWS's STS.",
)
@click.option("--strict", is_flag=True, help="Also exit with 1 if something could not be tried.")
@with_stack
def verify(
    spec: ClusterSpec,
    connection: ClusterConnection,
    image: str | None,
    outside: tuple[str, int] | None,
    strict: bool,
) -> None:
    """Try pods, the network, DNS, logs, exec and each add-on, and clean up. Exit with 1 if any fails."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a cancelled job cleans up too
    endpoint = logins.endpoint(connection)
    _, certificate, key = logins.log_in(connection, ADMIN_GROUP, timedelta(hours=1))
    with tempfile.TemporaryDirectory() as folder:
        authority, client = Path(folder, "ca.pem"), Path(folder, "client.pem")
        authority.write_text(endpoint["authority"])
        client.write_text(certificate + key)
        server = RemoteApi(endpoint["url"], (str(client), str(client)), authority=authority)
        space = probes.Workspace(server, image or mirrored(spec, probes.IMAGE), connection.say)
        rows = run.verify(space, spec, connection, outside or basics.usual_way_out(spec, connection.names))
    click.echo(
        table(("CHECK", "RESULT", "FINDING"), [(name, found.verdict, found.text) for name, found in rows])
    )
    if any(
        found.verdict is Verdict.FAILED or (strict and found.verdict is Verdict.NOT_TRIED)
        for _, found in rows
    ):
        sys.exit(1)
