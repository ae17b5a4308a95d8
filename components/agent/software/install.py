"""Installs what a stock Debian machine lacks. What the masters keep in the bucket is taken from there."""

import shutil
from pathlib import Path

from ...protocol import downloads
from ...protocol.downloads import Download
from ...protocol.machine_files import digest
from .. import metadata
from ..machine import Machine
from ..system import BIN, STATE, scratch, write
from . import apt, images, sites
from .shelf import Listing, Shelf

RELEASES = Path("/usr/local/lib/keelson/releases")


def packages(machine: Machine) -> None:
    done, wanted = STATE / "packages-installed", downloads.packages(machine.settings)
    if done.exists() and done.read_text().split() == wanted:
        return
    if not _install_kept_packages(machine, wanted):
        with scratch(STATE) as folder:
            from_archives = apt.Apt(folder)
            from_archives.read_archives()
            from_archives.install(wanted)
    write(done, " ".join(wanted))


def kubernetes(machine: Machine) -> None:
    for release in downloads.kubernetes(machine.settings):
        _install_programs(machine, release)


def etcd(machine: Machine) -> None:
    _install_programs(machine, downloads.etcd(machine.settings))


def containerd(machine: Machine) -> None:
    _install_programs(machine, downloads.containerd(machine.settings))


def ssm(machine: Machine) -> None:
    """Install the SSM agent's package, which enables and starts its service."""
    release = downloads.ssm(machine.settings)
    with scratch(STATE) as folder:
        _obtain(machine, release, folder)
        apt.install_file(folder / release.files[0])


def kept_images(machine: Machine) -> None:
    """Load the images that the bucket has. The kubelet pulls the others."""
    for image in downloads.images(machine.settings):
        listing = _listing(machine, images.item_name(machine.settings.architecture, image))
        if listing and image not in images.present():
            with scratch(STATE) as folder:
                if Shelf(machine.bucket).take(listing, [images.ARCHIVE], folder):
                    images.load(folder)


def remove_other_releases(machine: Machine) -> None:
    for home in set(RELEASES.iterdir()) - set(map(_home, downloads.releases(machine.settings))):
        shutil.rmtree(home)


def _install_programs(machine: Machine, release: Download) -> None:
    """Link to the release's programs. The former release stays, so that undoing a change fetches nothing."""
    home = _home(release)
    with scratch(RELEASES) as folder:
        if not home.exists():
            (draft := folder / "draft").mkdir()
            _obtain(machine, release, draft)
            for program in release.files:
                (draft / program).chmod(0o755)
            draft.rename(home)
    for program in release.files:
        if (BIN / program).resolve() != home / program:
            link = BIN / f".{program}.new"
            link.unlink(missing_ok=True)
            link.symlink_to(home / program)
            link.replace(BIN / program)


def _home(release: Download) -> Path:
    return RELEASES / digest(release.url)


def _obtain(machine: Machine, release: Download, folder: Path) -> None:
    if not Shelf(machine.bucket).take(_listing(machine, release.item_name), release.files, folder):
        sites.fetch(release, machine.settings.files_mirror, folder)


def _install_kept_packages(machine: Machine, wanted: list[str]) -> bool:
    if not _is_kept(machine):
        return False
    shelf = Shelf(machine.bucket)
    listing = shelf.listing(apt.item_name(metadata.require("ami-id"), wanted))
    with scratch(STATE) as folder:
        if not shelf.take(listing, [apt.INDEX], folder):
            return False
        from_bucket = apt.Apt(folder)
        from_bucket.read_index()
        if not shelf.take(listing, from_bucket.lacking(wanted), folder):
            return False
        from_bucket.install(wanted)
    return True


def _listing(machine: Machine, item: str) -> Listing:
    return Shelf(machine.bucket).listing(item) if _is_kept(machine) else {}


def _is_kept(machine: Machine) -> bool:
    if not machine.group:  # the SSM agent is installed beside the boot
        machine.refresh()
    return "software" in machine.group
