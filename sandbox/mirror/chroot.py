"""Runs build commands in a Debian tree, in namespaces that take every mount and process with them."""

import os
import shutil
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SandboxError

SUITE = "trixie"
SCRATCH = "/mnt"  # where commands in the tree see the build's scratch folder

_DEADLINE_MINUTES = 30
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ENVIRONMENT = {"PATH": _PATH, "LC_ALL": "C.UTF-8", "DEBIAN_FRONTEND": "noninteractive"}
_ISOLATE = [
    *("setpriv", "--pdeathsig=KILL"),
    *("unshare", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child"),
]
# A host behind a snapshot of the archive tells apt to accept an old index. Signatures are checked regardless.
_HOST_APT_OPTIONS = ("Acquire::Check-Valid-Until", "Acquire::Check-Date")
# Runs in the scratch folder. Relative paths keep the cache's own path out of the mount options.
_ENTER = """
mount --bind "$1" tree
if [ -n "$2" ]; then mount -t overlay -o "lowerdir=tree,upperdir=$2/upper,workdir=$2/work" overlay tree; fi
mount -t proc -o ro proc tree/proc
mount --bind . tree/mnt
shift 2
exec chroot tree "$@"
"""


def require_root() -> None:
    if os.geteuid() != 0:
        raise SandboxError("Building the machine image and its mirror needs root. Run this again as root.")


def run_isolated(argv: Sequence[str], scratch: Path, *, online: bool, purpose: str) -> str:
    """Run a host command in the scratch folder and return its output. Offline, it has no network at all."""
    log = scratch / "command.log"
    environment = _ENVIRONMENT | (_download_settings() if online else {})
    try:
        with log.open("w") as output:
            subprocess.run(
                [*_ISOLATE, *([] if online else ["--net"]), *argv],
                cwd=scratch,
                env=environment,
                umask=0o022,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=_DEADLINE_MINUTES * 60,
                check=True,
            )
    except subprocess.TimeoutExpired:
        raise SandboxError(f"Waited {_DEADLINE_MINUTES} minutes for {purpose}. See {log}.") from None
    except subprocess.CalledProcessError:
        tail = "\n".join(log.read_text(errors="replace").splitlines()[-12:])
        raise SandboxError(f"{purpose} failed while building the mirror. The end of {log}:\n{tail}") from None
    return log.read_text(errors="replace")


def _download_settings() -> dict[str, str]:
    """Return variables for the host's trusted CAs and its proxies, from the environment or else from apt."""
    settings = {}
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        if value := os.environ.get(name) or os.environ.get(name.upper()) or _apt_proxy(name):
            settings[name] = value
    if bundle := ssl.get_default_verify_paths().cafile:
        settings["SSL_CERT_FILE"] = bundle
    return settings


def _apt_proxy(variable: str) -> str:
    value = _host_apt_option(f"Acquire::{variable.removesuffix('_proxy')}::Proxy")
    return value if "://" in value else ""


def _host_apt_option(name: str) -> str:
    if not shutil.which("apt-config"):
        return ""
    query = ["apt-config", "dump", "--format", "%v%n", name]
    return subprocess.run(query, capture_output=True, text=True, check=False).stdout.partition("\n")[0]


def write_files(root: Path, files: Mapping[str, str], mode: int = 0o644) -> None:
    for name, text in files.items():
        path = root / name
        for parent in reversed(path.parents):
            if not parent.exists():
                parent.mkdir()
                parent.chmod(0o755)  # whatever the caller's umask
        path.unlink(missing_ok=True)  # a link in the tree may point at a file of the host
        path.write_text(text)
        path.chmod(mode)


@dataclass(frozen=True)
class Chroot:
    """A Debian tree, and apt for one suite of an upstream archive. Apt's state stays in `scratch`."""

    root: Path
    scratch: Path
    upstream: str
    suite: str = SUITE

    def run(self, *argv: str, layer: str = "", online: bool = False, purpose: str = "") -> str:
        """Run a command in the tree. With a `layer`, changes go to that overlay and spare the tree."""
        (self.scratch / "tree").mkdir(exist_ok=True)
        if layer:
            (self.scratch / layer / "work").mkdir(parents=True, exist_ok=True)
            self.upper(layer).mkdir(exist_ok=True)
        enter = ["sh", "-ec", _ENTER, "enter", str(self.root), layer]
        return run_isolated([*enter, *argv], self.scratch, online=online, purpose=purpose or argv[0])

    def upper(self, layer: str) -> Path:
        return self.scratch / layer / "upper"

    def update(self) -> None:
        """Fetch the suite's index, which apt verifies against the tree's Debian keyring."""
        for folder in ("lists/partial", "archives/partial", "no-parts"):
            (self.scratch / self.suite / folder).mkdir(parents=True)
        write_files(self.scratch, {f"{self.suite}/sources.list": f"deb {self.upstream} {self.suite} main\n"})
        # The host's settings go to an overlay that only downloads see.
        host_files = {"etc/resolv.conf": "/etc/resolv.conf", "etc/hosts": "/etc/hosts"}
        if bundle := ssl.get_default_verify_paths().cafile:
            host_files["etc/ssl/certs/ca-certificates.crt"] = bundle
        texts = {name: Path(path).read_text() for name, path in host_files.items() if Path(path).exists()}
        write_files(self.upper("online"), texts)
        self.download("update", "--error-on=any")

    def download(self, *arguments: str, folder: str = "/") -> None:
        """Run an apt-get command that needs the network and changes nothing in the tree."""
        command = ["env", "--unset=SSL_CERT_FILE", f"--chdir={folder}", *self._apt_get(), *arguments]
        self.run(*command, layer="online", online=True, purpose=f"apt-get {arguments[0]}")

    def fetch(self, packages: Sequence[str], from_nothing: bool = False) -> list[Path]:
        """Download the packages and their missing dependencies. Return all that were fetched so far."""
        (self.scratch / "nothing").touch()
        installed = [f"-oDir::State::status={SCRATCH}/nothing"] if from_nothing else []
        self.download("install", "--download-only", *installed, *packages)
        return sorted((self.scratch / self.suite / "archives").glob("*.deb"))

    def install(self, packages: Sequence[str], layer: str = "") -> None:
        """Install fetched packages with no network, and let none of them start a service."""
        target = self.upper(layer) if layer else self.root
        write_files(target, {"usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101\n"}, mode=0o755)
        self.run(*self._apt_get(), "install", *packages, layer=layer)
        (target / "usr/sbin/policy-rc.d").unlink()

    def _apt_get(self) -> list[str]:
        state = f"{SCRATCH}/{self.suite}"
        options = {
            "Dir::Etc::SourceList": f"{state}/sources.list",
            "Dir::Etc::SourceParts": f"{state}/no-parts",
            "Dir::State::Lists": f"{state}/lists",
            "Dir::Cache": state,
            "Acquire::Retries": "3",
            "Acquire::Languages": "none",
            "APT::Install-Recommends": "false",
            "Dpkg::Use-Pty": "false",
        }
        options |= {name: value for name in _HOST_APT_OPTIONS if (value := _host_apt_option(name))}
        return ["apt-get", "--yes", "--quiet", *(f"-o{name}={value}" for name, value in options.items())]
