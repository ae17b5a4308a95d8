"""Builds release archives of etcd and containerd that have upstream's layout and Debian's binaries."""

import re
import tarfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .. import progress
from ..errors import SandboxError
from . import image, store
from .chroot import SCRATCH, Chroot, require_root
from .oci import owned_by_root

_REVISION = 2
_SUITE = "forky"  # Debian 13's own etcd is older than kubeadm accepts, and its containerd is 1.7


@dataclass(frozen=True)
class Project:
    """A project's releases. The names are patterns, in which {stem} is the archive's name without .tar.gz."""

    name: str
    packages: tuple[str, ...]
    programs: tuple[str, ...]
    stem: str
    inner_folder: str
    checksums: str

    def stems(self, version: str) -> list[str]:
        return [self.stem.format(version=version, architecture=each) for each in store.ARCHITECTURES]

    def files(self, version: str) -> set[str]:
        return {
            pattern.format(stem=stem)
            for stem in self.stems(version)
            for pattern in ("{stem}.tar.gz", self.checksums)
        }


ETCD = Project(
    "etcd",
    ("etcd-server", "etcd-client"),
    ("etcd", "etcdctl", "etcdutl"),
    "etcd-v{version}-linux-{architecture}",
    "{stem}",
    "SHA256SUMS",
)
CONTAINERD = Project(
    "containerd",
    ("containerd",),
    ("containerd", "containerd-shim-runc-v2", "ctr"),
    "containerd-{version}-linux-{architecture}",
    "bin",
    "{stem}.tar.gz.sha256sum",
)


def folder(project: Project) -> Path:
    """Return the folder with the project's programs, and their version in the file `version`."""
    recipe = [_REVISION, image.folder().name, _SUITE, project.packages]
    return store.built(project.name, recipe, partial(_build, project))


def version_in(programs: Path) -> str:
    return (programs / "version").read_text()


def release(project: Project, programs: Path, version: str) -> Path:
    """Return a folder of archives and checksums, labelled `version` whichever version they hold."""

    def pack(output: Path, _scratch: Path) -> None:
        for stem in project.stems(version):
            archive, top = output / f"{stem}.tar.gz", project.inner_folder.format(stem=stem)
            # Stored, not deflated: the way to a machine is short, and processors are scarce.
            with tarfile.open(archive, "w:gz", compresslevel=0) as tar:
                tar.add(programs, top, recursive=False, filter=owned_by_root)
                for name in project.programs:
                    tar.add(programs / name, f"{top}/{name}", filter=owned_by_root)
            with (output / project.checksums.format(stem=stem)).open("a") as checksums:
                checksums.write(f"{store.sha256(archive)}  {archive.name}\n")

    recipe = [_REVISION, programs.name, version_in(programs), project.stems(version)]
    return store.built(f"{project.name}-release", recipe, pack)


def _build(project: Project, output: Path, scratch: Path) -> None:
    require_root()
    chroot = Chroot(image.root(), scratch, image.upstream(), _SUITE)
    with progress.step(f"Fetching {project.name}"):
        chroot.update()
        chroot.download("download", *project.packages, folder=SCRATCH)
        for package in scratch.glob("*.deb"):
            chroot.run("dpkg-deb", "--extract", f"{SCRATCH}/{package.name}", f"{SCRATCH}/files", layer="try")
        # Running it in the image also shows that the newer suite's build works with the image's libraries.
        banner = chroot.run(f"{SCRATCH}/files/usr/bin/{project.name}", "--version", layer="try")
        (output / "version").write_text(re.findall(r"\d+\.\d+\.\d+", banner)[0])
        for name in project.programs:
            program = scratch / "files" / "usr" / "bin" / name
            if not program.exists():
                raise SandboxError(
                    f"Debian {_SUITE} no longer has {name} in {' or '.join(project.packages)}."
                )
            program.rename(output / name)
