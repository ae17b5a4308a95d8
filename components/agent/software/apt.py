"""Runs apt with sources and lists of its own, and leaves the machine's as they are."""

import hashlib
import platform
import re
import threading
from collections.abc import Sequence
from pathlib import Path

from ..system import run

SOURCES = Path("/etc/apt/sources.list.d")
INDEX = "Packages"
UNATTENDED = {"DEBIAN_FRONTEND": "noninteractive"}
# Packages would start their services, and reload systemd for each, before the agent has configured them.
UNSTARTED = UNATTENDED | {"SYSTEMD_OFFLINE": "1"}

_dpkg = threading.Lock()  # dpkg fails, and doesn't wait, if another dpkg is running


def item_name(image_id: str, packages: Sequence[str]) -> str:
    """Return the name under which these packages are kept for the machines of one image."""
    return f"packages/{platform.freedesktop_os_release()['VERSION_CODENAME']}/{image_id}/{'_'.join(packages)}"


def needed_suites(sources: str) -> str:
    """Return apt's sources without the -updates and -backports suites, which many mirrors lack."""

    def trimmed(line: re.Match[str]) -> str:
        needed = [suite for suite in line[1].split() if not suite.endswith(("-updates", "-backports"))]
        return f"Suites: {' '.join(needed)}" if needed else line[0]

    return re.sub(r"(?m)^Suites:(.*)$", trimmed, sources)


def install_file(package: Path) -> None:
    with _dpkg:
        run("dpkg", "--install", package, timeout=300, env=UNATTENDED)


class Apt:
    """Keeps apt's state in an empty folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        for name in ("lists/partial", "archives/partial", "sources"):
            (folder / name).mkdir(parents=True)
        self._options = {
            "Dir::State::Lists": str(folder / "lists"),
            "Dir::Cache": str(folder),
            "Dir::Etc::SourceParts": str(folder / "sources"),
            "APT::Install-Recommends": "false",
            "DPkg::Lock::Timeout": "120",  # the stack's cloudConfig may be installing packages
            # Debian's image would also fetch the lists of sources and of translations.
            "Acquire::Languages": "none",
            "Acquire::IndexTargets::deb-src::Sources::DefaultEnabled": "false",
        }

    def read_archives(self) -> None:
        """Fetch the lists of the machine's own archives."""
        for file in SOURCES.glob("*"):
            (self._folder / "sources" / file.name).write_text(needed_suites(file.read_text()))
        self._get("update", "--error-on=any")

    def read_index(self) -> None:
        """Use only the index in the folder. Its packages were verified when a master fetched them."""
        sources = self._folder / "kept.list"
        sources.write_text(f"deb [trusted=yes] file:{self._folder} ./\n")
        self._options |= {"Dir::Etc::SourceList": str(sources), "APT::Sandbox::User": "root"}
        self._get("update", "--error-on=any")

    def lacking(self, packages: Sequence[str]) -> list[str]:
        """Return the names of the index's files that this machine needs in order to install the packages."""
        return re.findall(r"(?m)^'file:.*/([^/']+)' ", self._get("install", "--print-uris", *packages))

    def install(self, packages: Sequence[str]) -> None:
        with _dpkg:
            run("dpkg", "--configure", "--pending", timeout=300, env=UNATTENDED)
            self._get("install", *packages)

    def collect(self, architecture: str, packages: Sequence[str]) -> list[Path]:
        """Download the packages with all that they need on an empty system. Return them, and their index."""
        nothing_installed = self._folder / "status"
        nothing_installed.touch()
        self._options |= {"APT::Architecture": architecture, "APT::Architectures": architecture}
        self._options["Dir::State::status"] = str(nothing_installed)
        self.read_archives()
        self._get("install", "--download-only", *packages)
        # A version has characters that apt would escape in a file's address.
        fetched = sorted(self._folder.glob("archives/*.deb"))
        files = [file.rename(self._folder / f"{file.name.partition('_')[0]}.deb") for file in fetched]
        (self._folder / INDEX).write_text("\n".join(map(_entry, files)))
        return [*files, self._folder / INDEX]

    def _get(self, *arguments: str) -> str:
        options = [f"-o{name}={value}" for name, value in self._options.items()]
        return run("apt-get", "--quiet", "--yes", *options, *arguments, timeout=600, env=UNSTARTED)


def _entry(package: Path) -> str:
    content = package.read_bytes()
    place = {"Filename": package.name, "Size": len(content), "SHA256": hashlib.sha256(content).hexdigest()}
    return run("dpkg-deb", "--field", package) + "".join(f"{key}: {value}\n" for key, value in place.items())
