"""Builds an apt archive for machines, and bundles Debian's programs with their libraries."""

import hashlib
import re
import shutil
from email.utils import formatdate
from functools import cache
from pathlib import Path

from .. import progress
from . import image, store
from .chroot import SCRATCH, SUITE, Chroot, require_root, write_files

# What machines can install. The archive also holds all that these need, even if the image has it.
INSTALLABLE = ("containerd", "containernetworking-plugins", "haproxy", "nftables", "conntrack", "bind9-host")

_REVISION = 2
_PROGRAM_PACKAGES = ("haproxy", "nftables", "conntrack", "busybox-static", "catatonit")
# Each bundle is a small root file system: these files, and the libraries that they load.
_BUNDLES = {
    "tools": ("/usr/sbin/haproxy",),
    "netfilter": ("/usr/sbin/nft", "/usr/sbin/conntrack", "/etc/protocols", "/etc/services"),
    "libc": tuple(
        f"/lib/{{triplet}}/{name}"
        for name in ("libresolv.so.2", "libpthread.so.0", "libdl.so.2", "libm.so.6")
    ),
    "busybox": ("/usr/bin/busybox",),
    "pause": ("/usr/bin/catatonit",),
}


def folder() -> Path:
    """Return the built folder.

    It has `archive`, a folder for each bundle, and busybox's commands in `applets`.
    """
    return store.built("debian", [_REVISION, image.folder().name, INSTALLABLE, _BUNDLES], _build)


def _build(output: Path, scratch: Path) -> None:
    require_root()
    chroot = Chroot(image.root(), scratch, image.upstream())
    with progress.step("Building the apt archive for machines"):
        chroot.update()
        _write_archive(chroot, chroot.fetch(INSTALLABLE, from_nothing=True), output / "archive")
    with progress.step("Collecting programs for load balancers, DNS and container images"):
        chroot.fetch(_PROGRAM_PACKAGES)
        chroot.install(_PROGRAM_PACKAGES, layer="programs")
        triplet = next(image.root().glob("usr/lib/*/libc.so.6")).parent.name
        for name, files in _BUNDLES.items():
            _bundle(chroot, [file.format(triplet=triplet) for file in files], output / name)
        (output / "applets").write_text(chroot.run("busybox", "--list", layer="programs"))


def _inside(chroot: Chroot, path: Path) -> str:
    return f"{SCRATCH}/{path.relative_to(chroot.scratch)}"


def _write_archive(chroot: Chroot, packages: list[Path], archive: Path) -> None:
    (archive / "pool").mkdir(parents=True)
    entries = []
    for package in packages:
        name = f"pool/{package.name.partition('_')[0]}.deb"
        control = _repack(chroot, package, archive / name)
        size, digest = (archive / name).stat().st_size, store.sha256(archive / name)
        entries.append(f"{control.rstrip()}\nFilename: {name}\nSize: {size}\nSHA256: {digest}\n")
    write_files(archive, _index(SUITE, "\n".join(entries)))


@cache
def security_archive() -> dict[str, str]:
    """Return the files, by path, of a security archive that has no packages."""
    return _index(f"{SUITE}-security", "")


@cache
def side_suites() -> dict[str, str]:
    """Return the files, by path, of the AMI's other suites in the main archive. They have no packages."""
    return {path: text for suite in image.SIDE_SUITES for path, text in _index(suite, "").items()}


def _index(suite: str, packages: str) -> dict[str, str]:
    name, content = f"main/binary-{store.architecture()}/Packages", packages.encode()
    release = {
        "Suite": suite,
        "Codename": suite,
        "Date": formatdate(usegmt=True),
        "Architectures": store.architecture(),
        "Components": "main",
        "SHA256": f"\n {hashlib.sha256(content).hexdigest()} {len(content)} {name}",
    }
    text = "".join(f"{field}: {value}\n" for field, value in release.items())
    return {f"dists/{suite}/{name}": packages, f"dists/{suite}/Release": text}


def _repack(chroot: Chroot, package: Path, target: Path) -> str:
    """Recompress a package with zstd, which unpacks several times faster than xz. Return its control file."""
    unpacked = chroot.scratch / "unpacked"
    chroot.run(
        "dpkg-deb", "--raw-extract", _inside(chroot, package), _inside(chroot, unpacked), layer="repack"
    )
    build = ["dpkg-deb", "-Zzstd", "-z1", "--build", _inside(chroot, unpacked), _inside(chroot, target)]
    chroot.run(*build, layer="repack")
    control = (unpacked / "DEBIAN" / "control").read_text()
    shutil.rmtree(unpacked)
    return control


def _bundle(chroot: Chroot, files: list[str], target: Path) -> None:
    # ldd fails on static programs and on data, which need no libraries.
    report = chroot.run("sh", "-c", 'ldd "$@" || true', "ldd", *files, layer="programs")
    libraries = re.findall(r"(/\S+) \(0x", report)
    target.mkdir()
    copy = ["cp", "--dereference", "--parents", f"--target-directory={_inside(chroot, target)}"]
    chroot.run(*copy, *sorted({*files, *libraries}), layer="programs")
