"""Moves container images between registries, archives and containerd."""

import tarfile
from pathlib import Path

from ...protocol.containerd import HOSTS_FOLDER
from ...protocol.errors import Failure
from ..system import run

ARCHIVE = "image.tar"
LAST_ENTRY = "oci-layout"
_FOR_THE_KUBELET = ("ctr", "--namespace=k8s.io")
_APART = ("ctr", "--namespace=keelson")  # the kubelet must not find an image for another processor


def item_name(architecture: str, image: str) -> str:
    return f"images/{architecture}/{image}"


def present() -> list[str]:
    return run(*_FOR_THE_KUBELET, "images", "list", "--quiet").split()


def load(folder: Path) -> None:
    run(*_FOR_THE_KUBELET, "images", "import", folder / ARCHIVE, timeout=300)


def collect(architecture: str, image: str, login: dict[str, str] | None, folder: Path) -> list[Path]:
    """Fetch an image from its registry into an archive in the folder."""
    platform = f"--platform=linux/{architecture}"
    user = ["--user={username}:{password}".format(**login)] if login else []
    run(*_APART, "content", "fetch", platform, *user, f"--hosts-dir={HOSTS_FOLDER}", image, timeout=600)
    # Without --local, containerd 2's ctr may exit with 0 before it has written the archive's end.
    run(*_APART, "images", "export", "--local", platform, folder / ARCHIVE, image, timeout=300)
    run(*_APART, "images", "remove", image)
    with tarfile.open(folder / ARCHIVE) as archive:
        if LAST_ENTRY not in archive.getnames():  # if it were kept, no machine could boot with it
            raise Failure("ctr exported only a part of the image")
    return [folder / ARCHIVE]
