"""Builds the AMI's SSH server as a layer over the machine image. No other build depends on it."""

from pathlib import Path

from .. import progress
from . import image, store
from .chroot import Chroot, require_root

_REVISION = 1
_PACKAGES = ("openssh-server",)


def layer() -> Path:
    """Return the layer, built on first use. Use it only as an overlay's lower folder, above the image."""
    return store.built("ssh", [_REVISION, image.folder().name, _PACKAGES], _build) / "layer"


def _build(output: Path, scratch: Path) -> None:
    require_root()
    chroot = Chroot(image.root(), scratch, image.upstream())
    with progress.step("Adding the SSH server to the machine image"):
        chroot.update()
        chroot.fetch(_PACKAGES)
        chroot.install(_PACKAGES, layer="ssh")
    tree = chroot.upper("ssh").rename(output / "layer")
    tree.chmod(0o755)
    for key in tree.glob("etc/ssh/ssh_host_*"):
        key.unlink()  # cloud-init gives each machine its own
