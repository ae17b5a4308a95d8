"""Builds etcd release archives that have upstream's layout and Debian's binaries."""

import re
import tarfile
from pathlib import Path

from .. import progress
from ..errors import SandboxError
from . import image, store
from .chroot import SCRATCH, Chroot, require_root
from .oci import owned_by_root

PROGRAMS = ("etcd", "etcdctl", "etcdutl")

_REVISION = 1
_SUITE = "forky"  # Debian 13's own etcd is older than kubeadm accepts
_PACKAGES = ("etcd-server", "etcd-client")


def folder() -> Path:
    """Return the folder with etcd's programs, and their version in the file `version`."""
    return store.built("etcd", [_REVISION, image.folder().name, _SUITE, _PACKAGES], _build)


def version_in(programs: Path) -> str:
    return (programs / "version").read_text()


def archive_names(version: str) -> list[str]:
    return [f"etcd-v{version}-linux-{architecture}.tar.gz" for architecture in store.ARCHITECTURES]


def release(programs: Path, version: str) -> Path:
    """Return a folder of release archives and SHA256SUMS, labelled `version` whichever etcd they hold."""
    names = archive_names(version)

    def pack(output: Path, _scratch: Path) -> None:
        for archive in names:
            top = archive.removesuffix(".tar.gz")
            # Stored, not deflated: the way to a machine is short, and processors are scarce.
            with tarfile.open(output / archive, "w:gz", compresslevel=0) as tar:
                tar.add(programs, top, recursive=False, filter=owned_by_root)
                for name in PROGRAMS:
                    tar.add(programs / name, f"{top}/{name}", filter=owned_by_root)
        (output / "SHA256SUMS").write_text("".join(f"{store.sha256(output / n)}  {n}\n" for n in names))

    return store.built("etcd-release", [_REVISION, programs.name, version_in(programs), names], pack)


def _build(output: Path, scratch: Path) -> None:
    require_root()
    chroot = Chroot(image.root(), scratch, image.upstream(), _SUITE)
    with progress.step("Fetching etcd"):
        chroot.update()
        chroot.download("download", *_PACKAGES, folder=SCRATCH)
        for package in scratch.glob("*.deb"):
            chroot.run("dpkg-deb", "--extract", f"{SCRATCH}/{package.name}", f"{SCRATCH}/etcd", layer="try")
        # Running it in the image also shows that the newer suite's build works with the image's libraries.
        banner = chroot.run(f"{SCRATCH}/etcd/usr/bin/etcd", "--version", layer="try")
        (output / "version").write_text(re.findall(r"\d+\.\d+\.\d+", banner)[0])
        for name in PROGRAMS:
            program = scratch / "etcd" / "usr" / "bin" / name
            if not program.exists():
                raise SandboxError(f"Debian {_SUITE}'s {' and '.join(_PACKAGES)} no longer hold {name}.")
            program.rename(output / name)
