"""`keelson outdated`: what in a stack has a newer version, or nears the end of its support."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from datetime import date, datetime, timedelta
from pathlib import Path

import click

from ..manifests import plugins
from ..manifests.versions import PINS, addon_settings
from ..spec.checks.versions import numbers
from ..spec.findings import join
from ..spec.models.cluster import ClusterSpec
from ..spec.support import Update, containerd_updates, kubernetes_updates
from ..spec.topology import groups
from ..spec.versions import release
from .stack_file import load_stack_file

OLD_IMAGE = timedelta(days=60)
_BUILD = re.compile(r"\d{8}-\d+$")


def _addon_updates(spec: ClusterSpec) -> Iterator[Update]:
    """Compare the versions that the stack pins with Keelson's. The others follow it by themselves."""
    minor = release(spec.kubernetes_version).minor
    paths = {
        id(addon): f"addons.{type(spec.addons).model_fields[name].alias}.version"
        for name, addon in spec.addons
    }
    pinned = [
        (paths[id(addon)], addon.version, PINS[minor][program])
        for program, addon in addon_settings(spec).items()
        if addon.enabled
    ]
    if own := {"cilium": plugins.CILIUM[minor], "calico": plugins.CALICO[1:]}.get(spec.network.plugin):
        pinned.append(("network.pluginVersion", spec.network.plugin_version, own))
    for path, version, newest in pinned:
        if version and numbers(version) < numbers(newest):
            yield Update(path, version, newest, "Keelson's own choice is newer")


def _image_updates(spec: ClusterSpec, newest: str | None, today: date) -> Iterator[Update]:
    images = {join(group.path, "image"): group.machine.image for group in groups(spec)}
    if None in images.values():
        images["machines.imageVersion"] = spec.machines.image_version or "as at creation"
    for path, image in images.items():
        build = _BUILD.search(image or "")
        if not (build or path == "machines.imageVersion"):
            continue
        if newest and (not build or build[0][:8] < newest[:8]):
            yield Update(
                path,
                str(image),
                _BUILD.sub(newest, build.string) if build else newest,
                "Debian's newest image",
            )
        elif not newest and (not build or build[0][:8] < f"{today - OLD_IMAGE:%Y%m%d}"):
            yield Update(path, str(image), None, "Debian may have a newer image; ask with --online")


def _newest_image(spec: ClusterSpec, values: dict[str, object]) -> str:
    # AWS's SDK is slow to import.
    from ..operations.access import Aws, AwsAccess
    from ..operations.account.expected import newest_image
    from ..operations.errors import OPERATIONAL_ERRORS

    try:
        found = newest_image(Aws(AwsAccess.from_config(values), spec.region), None, "amd64")
    except (*OPERATIONAL_ERRORS, ValueError) as error:
        raise click.ClickException(f"Could not ask AWS for Debian's images: {error}") from None
    if not (build := found and _BUILD.search(found["Name"])):
        raise click.ClickException(f"AWS has no image of Debian 13 in {spec.region}.")
    return build[0]


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--online", is_flag=True, help="Ask AWS for Debian's newest image.")
@click.option("--json", "as_json", is_flag=True, help="Print a list of {path, current, newer, why, command}.")
def outdated(file: Path, online: bool, as_json: bool) -> None:
    """List newer patches, images and add-ons, and ends of support, as this release of Keelson knows them."""
    loaded, today = load_stack_file(file), datetime.now().astimezone().date()
    spec = loaded.spec
    updates = [
        *kubernetes_updates(spec, today),
        *containerd_updates(spec, today),
        *_image_updates(spec, _newest_image(spec, loaded.values) if online else None, today),
        *_addon_updates(spec),
    ]
    if as_json:
        click.echo(json.dumps([asdict(update) | {"command": update.command} for update in updates], indent=2))
        return
    for update in updates:
        click.echo(f"{update.path} is {update.current}: {update.why}.")
        click.echo(f"  {update.command}\n" if update.command else "")
    if not updates:
        click.echo("Nothing is outdated, as far as this release of Keelson knows.")
