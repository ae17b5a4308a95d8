"""`keelson kubeconfig`: prints a kubeconfig with a short-lived certificate, or one for OIDC."""

import re
from datetime import timedelta
from typing import Any

import click

from ..manifests.access import ADMIN_GROUP
from ..operations import logins
from ..operations.connection import ClusterConnection
from ..operations.logins import COMMON_NAME_LENGTH
from ..render import kubeconfig as rendering
from .live import with_cluster

DEFAULT_LIFETIME, LONGEST_LIFETIME = timedelta(hours=1), timedelta(hours=24)


def _lifetime(_context: click.Context, _option: click.Parameter, text: str | None) -> timedelta | None:
    if text is None:
        return None
    parts = re.fullmatch(r"(?:(\d{1,4})h)?(?:(\d{1,4})m)?", text)
    lifetime = timedelta(hours=int(parts[1] or 0), minutes=int(parts[2] or 0)) if parts else timedelta()
    if not timedelta() < lifetime <= LONGEST_LIFETIME:
        raise click.BadParameter("must be from 1m to 24h, such as 30m or 8h: a certificate can't be revoked")
    return lifetime


@click.command()
@click.option("--ttl", callback=_lifetime, help="How long it is valid, up to 24h. By default 1h.")
@click.option("--group", help=f"The Kubernetes group to log in as. By default {ADMIN_GROUP}.")
@click.option(
    "--oidc", is_flag=True, help="Log in through access.oidc instead. Holds no secret, so share it."
)
@with_cluster
def kubeconfig(connection: ClusterConnection, ttl: timedelta | None, group: str | None, oidc: bool) -> None:
    """Print a kubeconfig with a new, short-lived certificate in the name of your AWS identity."""
    if oidc and (ttl or group):
        raise click.UsageError("With --oidc, the provider decides the lifetime and the groups.")
    if group is not None and not 0 < len(group.encode()) <= COMMON_NAME_LENGTH:
        raise click.BadParameter(f"must have 1 to {COMMON_NAME_LENGTH} bytes", param_hint="--group")
    endpoint = logins.endpoint(connection)
    if oidc and not endpoint["oidcUser"]:
        raise click.ClickException("The cluster has no OIDC login. Set access.oidc, and run `pulumi up`.")
    authority = endpoint["authority"]
    user = (
        endpoint["oidcUser"]
        if oidc
        else _certificate_user(connection, ttl or DEFAULT_LIFETIME, group or ADMIN_GROUP)
    )
    text = rendering.kubeconfig(
        connection.names.cluster, endpoint["url"], endpoint["serverName"], authority, user
    )
    click.echo(text, nl=False)


def _certificate_user(connection: ClusterConnection, lifetime: timedelta, group: str) -> dict[str, Any]:
    name, certificate, key = logins.log_in(connection, group, lifetime)
    click.echo(f"Logs in as {name}, in the group {group}, for {lifetime}.", err=True)
    return rendering.certificate_user(certificate, key)
