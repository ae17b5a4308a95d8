"""Builds what virtual machines need: QEMU, and a root disk with Debian's own cloud kernel."""

import os
import shutil
from pathlib import Path

from .. import progress
from ..errors import SandboxError
from . import image, store
from .chroot import Chroot, require_root, run_isolated

DISK_BYTES = 40 * 2**30

_REVISION = 1
# What the AMI has for its kernel, which a container has no use for. QEMU's agent serves `exec`.
_GUEST = (
    *("linux-image-cloud-amd64", "initramfs-tools", "udev", "apparmor", "linux-sysctl-defaults"),
    *("openssh-server", "qemu-guest-agent"),
)
_HOST = ("qemu-system-x86",)
# Runs in the scratch folder, in a mount namespace of its own.
_MAKE_DISK = """
mount --bind "$1" tree
mount -t overlay -o lowerdir=guest/upper:tree overlay tree
mkfs.ext4 -q -m0 -E lazy_itable_init=1,lazy_journal_init=1 -d tree output/root.img
"""


def folder() -> Path:
    """Return the built folder. It has root.img, vmlinuz, initrd.img, and `qemu`, a layer over the image."""
    if store.architecture() != "amd64":
        raise SandboxError("--machines vm needs an amd64 host. Leave it out, to boot containers.")
    return store.built("vm", [_REVISION, image.folder().name, _GUEST, _HOST], _build)


def _build(output: Path, scratch: Path) -> None:
    require_root()
    chroot = Chroot(image.root(), scratch, image.upstream())
    with progress.step("Fetching QEMU and Debian's cloud kernel"):
        chroot.update()
        chroot.fetch(_GUEST + _HOST)
        chroot.install(_HOST, layer="qemu")
        chroot.upper("qemu").rename(output / "qemu").chmod(0o755)
    with progress.step("Building the virtual machines' root disk"):
        chroot.install(_GUEST, layer="guest")
        guest = chroot.upper("guest")
        guest.chmod(0o755)
        for key in guest.glob("etc/ssh/ssh_host_*"):
            key.unlink()  # cloud-init gives each machine its own
        for name in ("vmlinuz", "initrd.img"):
            shutil.copy(next(guest.glob(f"boot/{name}-*")), output / name)
        (output / "root.img").touch()
        os.truncate(output / "root.img", DISK_BYTES)
        run_isolated(
            ["sh", "-ec", _MAKE_DISK, "sh", str(image.root())], scratch, online=False, purpose="mkfs"
        )
