"""Builds the machine image: Debian 13 with a subset of the packages of Debian's EC2 AMI, and no others."""

import os
import shutil
from pathlib import Path

import yaml

from .. import authority, progress
from ..errors import SandboxError
from . import store
from .chroot import SUITE, Chroot, require_root, run_isolated, write_files

# The AMI reaches its archive through a mirror list, so user data never depends on the name in it.
ARCHIVE_HOST = "debian.sandbox.internal"

SIDE_SUITES = (f"{SUITE}-updates", f"{SUITE}-backports")

# Left out: the kernel, boot loader, disk and clock tools, editors and manuals.
# SSH is a layer of its own.
PACKAGES = (
    *("systemd", "systemd-sysv", "dbus", "systemd-resolved", "libnss-resolve", "libnss-myhostname"),
    *("cloud-init", "awscli", "ca-certificates", "curl", "sudo", "netbase", "procps", "psmisc", "kmod"),
    *("iproute2", "iptables", "iputils-ping", "ethtool", "socat", "bind9-host"),
    *("e2fsprogs", "less", "xz-utils", "zstd", "unattended-upgrades"),
)

_REVISION = 1  # raise it when the steps change; changes to the data here are noticed
_KEYRINGS = Path("/usr/share/keyrings")
_KEYRING_ADVICE = (
    "debootstrap needs a keyring that can verify Debian 13: "
    "install the host package debian-archive-keyring, 2023.3 or later."
)

# Many machines install packages at once, on disks that are thrown away.
_DPKG_OPTIONS = ["force-unsafe-io", *(f"path-exclude=/usr/share/{d}/*" for d in ("doc", "man", "locale"))]
_CLOUD_CONFIG = {
    # Without this list cloud-init may look for EC2's link-local metadata service.
    "datasource_list": ["NoCloud", "None"],
    "apt": {"preserve_sources_list": True},
    "system_info": {"default_user": {"name": "admin"}},
    # SSH's layer and the machine's own settings come on top.
    "ssh_genkeytypes": [],
    "ssh": {"emit_keys_to_console": False},
}
_APT_SOURCE = {
    "Types": "deb deb-src",
    "URIs": "mirror+file:///etc/apt/mirrors/debian.list",
    "Suites": " ".join([SUITE, *SIDE_SUITES]),
    "Components": "main",
    # Its packages were verified on their way into the cache, and TLS covers the rest of the way.
    "Trusted": "yes",
}
_FILES = {
    "etc/apt/sources.list": "",
    "etc/apt/sources.list.d/debian.sources": "".join(f"{k}: {v}\n" for k, v in _APT_SOURCE.items()),
    "etc/apt/mirrors/debian.list": f"https://{ARCHIVE_HOST}/debian\n",
    "etc/apt/apt.conf.d/90sandbox": 'Acquire::Languages "none";\n',
    # ds-identify reads the list only if it is on one line.
    "etc/cloud/cloud.cfg.d/90_sandbox.cfg": yaml.safe_dump(_CLOUD_CONFIG, default_flow_style=None),
    "etc/locale.conf": "LANG=C.UTF-8\n",
    "etc/hostname": "localhost\n",
    "etc/hosts": "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n",
    "etc/machine-id": "",
}


def root() -> Path:
    """Return the image's root file system, built on first use. Use it only as an overlay's lower folder."""
    return folder() / "root"


def folder() -> Path:
    recipe = [_REVISION, SUITE, PACKAGES, _DPKG_OPTIONS, _FILES, authority.ca_file().read_text()]
    return store.built("image", recipe, _build)


def upstream() -> str:
    """Return the Debian archive to download from: the user's choice, or the one that the image came from."""
    return _chosen_upstream() or (folder() / "upstream").read_text()


def _chosen_upstream() -> str | None:
    return os.environ.get("KEELSON_SANDBOX_DEBIAN_MIRROR")


def _build(output: Path, scratch: Path) -> None:
    tree = output / "root"
    require_root()
    # apt resolves and unpacks much faster than debootstrap, which therefore installs only apt.
    with progress.step("Bootstrapping Debian 13 for the machine image (first use only)"):
        source = _bootstrap(tree, scratch)
    (output / "upstream").write_text(source)
    chroot = Chroot(tree, scratch, source)
    with progress.step("Downloading the image's packages"):
        chroot.update()
        chroot.fetch(PACKAGES)
    with progress.step("Installing the image's packages"):
        early_files = {
            "etc/dpkg/dpkg.cfg.d/sandbox": "\n".join(_DPKG_OPTIONS) + "\n",
            "usr/local/share/ca-certificates/sandbox.crt": authority.ca_file().read_text(),
        }
        write_files(tree, early_files)
        chroot.install(PACKAGES)
        chroot.run("update-ca-certificates")
        _finish(tree)


def _bootstrap(tree: Path, scratch: Path) -> str:
    """Install a minimal Debian, and return the address of the archive that it came from."""
    keyring = min(_KEYRINGS.glob("debian-archive-keyring.*"), default=None)
    if keyring is None:
        raise SandboxError(_KEYRING_ADVICE)
    command = ["debootstrap", "--variant=minbase", f"--arch={store.architecture()}", f"--keyring={keyring}"]
    command += [SUITE, str(tree), *filter(None, [_chosen_upstream()])]
    try:
        run_isolated(command, scratch, online=True, purpose="debootstrap")
    except SandboxError as error:
        if "unknown key" in str(error):
            raise SandboxError(f"{error}\n{_KEYRING_ADVICE}") from None
        raise
    return next(word for word in (tree / "etc/apt/sources.list").read_text().split() if "://" in word)


def _finish(tree: Path) -> None:
    """Configure the image's files, and remove the details that they took from the build host."""
    write_files(tree, _FILES)
    for name in ("var/cache/apt/archives", "var/lib/apt/lists"):
        shutil.rmtree(tree / name)
        (tree / name).mkdir()
        (tree / name).chmod(0o755)
    for pattern in ("var/log/*.log", "var/log/apt/*", "var/lib/dbus/machine-id", "etc/*resolv.conf*"):
        for path in tree.glob(pattern):
            path.unlink()
    (tree / "run/systemd/resolve/stub-resolv.conf").unlink(missing_ok=True)
    (tree / "etc/resolv.conf").symlink_to("../run/systemd/resolve/stub-resolv.conf")
    tree.chmod(0o755)
