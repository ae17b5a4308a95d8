"""`keelson downloads`: lists the files, charts, packages and images that a stack downloads."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from ..manifests import downloads as in_cluster
from ..protocol import downloads as on_machines
from ..render.limits import ANY_ACCOUNT
from ..render.mirrors import mirrored
from ..render.names import Names
from ..render.user_data import agent_settings
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import groups
from ..spec.versions import release
from .stack_file import load_spec
from .table import table

CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


@dataclass(frozen=True)
class Download:
    kind: str
    source: str
    mirror: str | None  # where the stack looks for it instead


def downloads_of(spec: ClusterSpec) -> list[Download]:
    names = Names(spec.cluster_name, spec.region, ANY_ACCOUNT)
    machines = [agent_settings(spec, group, names) for group in groups(spec)]
    files = {url for settings in machines for url in on_machines.files(settings)}
    packages = {package for settings in machines for package in on_machines.packages(settings)}
    for group in groups(spec):
        users_packages = group.machine.cloud_config.get("packages") or []
        packages |= {
            package if isinstance(package, str) else json.dumps(package) for package in users_packages
        }
    images = {f"registry.k8s.io/{name}:v{spec.kubernetes_version}" for name in CONTROL_PLANE}
    images |= {release(spec.kubernetes_version).pause_image, *in_cluster.images(spec)}
    mirror, image_mirror = spec.mirrors.files, spec.mirrors.images
    urls = {"file": sorted(files), "chart": in_cluster.charts(spec)}
    return [
        *(
            Download(kind, url, mirror and on_machines.mirrored(mirror, url))
            for kind in urls
            for url in urls[kind]
        ),
        *(Download("package", name, spec.mirrors.packages) for name in sorted(packages)),
        *(Download("image", image, image_mirror and mirrored(spec, image)) for image in sorted(images)),
    ]


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print a list of {kind, source, mirror}.")
def downloads(file: Path, as_json: bool) -> None:
    """List the files, charts, Debian packages and images that a stack downloads, and their mirrors.

    Packages also need their dependencies. Charts are fetched by the computer that runs Pulumi.
    """
    found = downloads_of(load_spec(file))
    if as_json:
        click.echo(json.dumps([asdict(download) for download in found], indent=2))
    else:
        click.echo(table(("KIND", "SOURCE", "MIRROR"), [(d.kind, d.source, d.mirror or "-") for d in found]))
