"""`keelson render`: what a group's machines boot with."""

from pathlib import Path

import click

from ..render.documents import to_yaml
from ..render.kubeadm import kubeadm_config
from ..render.kubelet import kubelet_config
from ..render.limits import ANY_ACCOUNT
from ..render.names import Names
from ..render.user_data import user_data
from ..spec.topology import API_ROLES, NODE_ROLES, groups
from .stack_file import load_spec


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--group", "pool", required=True, help="A node group, masters, apiServers, etcd.main or etcd.events."
)
@click.option("--part", type=click.Choice(["kubelet", "kubeadm", "user-data"]), required=True)
@click.option(
    "--account", default=ANY_ACCOUNT, help="The AWS account's id, which the bucket's name depends on."
)
def render(file: Path, pool: str, part: str, account: str) -> None:
    """Print what a group's machines boot with. For the control plane, that is its first machine."""
    spec = load_spec(file)
    first = {group.pool: group for group in reversed(groups(spec))}
    if pool not in first:
        raise click.ClickException(f"the stack has no group {pool!r}. It has: {', '.join(sorted(first))}")
    group, names = first[pool], Names(spec.cluster_name, spec.region, account)
    if part == "user-data":
        click.echo(user_data(spec, group, names), nl=False)
    elif part == "kubelet":
        if group.role not in NODE_ROLES:
            raise click.ClickException(f"{pool} runs no kubelet. Try --part user-data")
        click.echo(to_yaml(kubelet_config(spec, group)), nl=False)
    else:
        if group.role not in API_ROLES:
            raise click.ClickException(f"{pool} doesn't use kubeadm: only masters and apiServers do")
        click.echo(to_yaml(kubeadm_config(spec, group, names)), nl=False)
