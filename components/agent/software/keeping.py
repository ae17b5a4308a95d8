"""A master's duty to keep in the bucket all that each group's machines download."""

import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ...protocol import ecr, layout
from ...protocol.downloads import Download
from ...protocol.errors import Failure
from ..machine import Machine
from ..system import STATE, scratch
from . import apt, images, registries, sites
from .shelf import Shelf

RECHECK_SECONDS = 6 * 3600  # in case somebody has deleted a file

Collector = Callable[[Path], list[Path]]  # fetches an item's files into an empty folder

log = logging.getLogger(__name__)
_checked: dict[tuple[str, object], float] = {}  # when each version of a group's config was last served


def keep_software(machine: Machine) -> None:
    if "software" not in machine.group:
        return
    problems = []
    for entry in machine.bucket.entries(layout.GROUP_CONFIGS):
        version, now = (entry["Key"], entry["LastModified"]), time.monotonic()
        if version in _checked and now - _checked[version] < RECHECK_SECONDS:
            continue
        wanted = (machine.bucket.read(entry["Key"]) or {}).get("software")
        failed = _keep_all(machine, _collectors(machine, wanted)) if wanted else []
        problems += failed
        if not failed:
            _checked[version] = now
    if problems:
        raise Failure("; ".join(dict.fromkeys(problems)))


def _keep_all(machine: Machine, collectors: dict[str, Collector]) -> list[str]:
    """Keep each item that is not kept yet. Return the failures, since one must not hold up the rest."""
    shelf, problems = Shelf(machine.bucket), []
    for item, collect in collectors.items():
        try:
            if not shelf.holds(item):
                with scratch(STATE) as folder:
                    shelf.keep(item, collect(folder))
                log.info("kept %s", item)
        except Exception as error:
            problems.append(f"{item}: {error}")
    return problems


def _collectors(machine: Machine, wanted: dict[str, Any]) -> dict[str, Collector]:
    mirror = machine.settings.files_mirror
    architecture, packages = wanted["architecture"], wanted["packages"]
    found: dict[str, Collector] = {}
    for listed in wanted["releases"]:
        release = Download(listed["url"], listed["checksums"], tuple(listed["files"]))
        found[release.item_name] = partial(_collect_release, release, mirror)
    if packages:
        item = apt.item_name(wanted["image"], packages)
        found[item] = lambda folder: apt.Apt(folder).collect(architecture, packages)
    logins = registries.logins(machine)
    for image in wanted["images"]:
        if not ecr.region_of(image):  # which is no outside site
            login = logins.get(image.partition("/")[0])
            found[images.item_name(architecture, image)] = partial(images.collect, architecture, image, login)
    return found


def _collect_release(release: Download, mirror: str | None, folder: Path) -> list[Path]:
    sites.fetch(release, mirror, folder)
    return [folder / name for name in release.files]
