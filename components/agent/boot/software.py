"""Installs what a stock Debian machine lacks, and verifies downloads against their published checksums."""

import hashlib
import shutil
import tarfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import requests

from ...protocol import downloads
from ...protocol.downloads import SSM_PACKAGE, SSM_VERSION
from ...protocol.errors import Failure, PermanentFailure
from ...protocol.settings import Settings
from ..machine import Machine
from ..system import BIN, STATE, run, write

ETCD_PROGRAMS = ("etcd", "etcdutl", "etcdctl")
SYSTEM_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"  # where cloud-init adds a mirror's
UNATTENDED = {"DEBIAN_FRONTEND": "noninteractive"}
# Packages would start their services, and reload systemd for each, before the agent has configured them.
UNSTARTED = UNATTENDED | {"SYSTEMD_OFFLINE": "1"}
# Debian's image would also fetch the lists of sources and of translations.
ONLY_BINARY_LISTS = (
    "-o",
    "Acquire::Languages=none",
    "-o",
    "Acquire::IndexTargets::deb-src::Sources::DefaultEnabled=false",
)

_dpkg = threading.Lock()  # dpkg fails, and doesn't wait, if another dpkg is running


def install_packages(machine: Machine) -> None:
    done = STATE / "packages-installed"
    if done.exists():
        return
    packages = downloads.packages(machine.settings)
    # unattended-upgrades may hold the lock at first boot.
    apt = ("apt-get", "--quiet", "--yes", "-o", "DPkg::Lock::Timeout=120")
    run(*apt, "update", "--error-on=any", *ONLY_BINARY_LISTS, timeout=300, env=UNATTENDED)
    with _dpkg:
        run("dpkg", "--configure", "--pending", timeout=300, env=UNATTENDED)
        run(*apt, "install", "--no-install-recommends", *packages, timeout=600, env=UNSTARTED)
    write(done, "")


def install_kubernetes(machine: Machine) -> None:
    settings = machine.settings
    for program in downloads.kubernetes(settings):
        if not (BIN / program.name).exists():
            checksum = _get(settings, program.checksums).text.split()[0]
            _install(download(settings, program.url, checksum, BIN / f".{program.name}"), program.name)


def install_etcd(machine: Machine) -> None:
    if all((BIN / program).exists() for program in ETCD_PROGRAMS):
        return
    settings, release = machine.settings, downloads.etcd(machine.settings)
    listed = (line.split() for line in _get(settings, release.checksums).text.splitlines() if line)
    checksum = {file: digest for digest, file in listed}[release.name]
    archive = download(settings, release.url, checksum, BIN / ".etcd.tar.gz")
    _unpack(archive, {program: BIN / f".{program}" for program in ETCD_PROGRAMS})
    for program in ETCD_PROGRAMS:
        _install(BIN / f".{program}", program)


def install_ssm(settings: Settings) -> None:
    """Install the SSM agent's package, which enables and starts its service."""
    release, package = downloads.ssm(settings), STATE / f"{SSM_PACKAGE}.deb"
    if not package.exists():
        STATE.mkdir(exist_ok=True)
        checksum = _ssm_checksum(_get(settings, release.checksums), release.name)
        draft = package.with_suffix(".new")
        _unpack(download(settings, release.url, checksum, STATE / release.name), {package.name: draft})
        draft.replace(package)
    with _dpkg:
        run("dpkg", "--install", package, timeout=300, env=UNATTENDED)
    package.unlink()


def download(settings: Settings, url: str, sha256: str, target: Path) -> Path:
    digest = hashlib.sha256()
    with _get(settings, url) as answer, target.open("wb") as file:
        for chunk in answer.iter_content(1 << 20):
            digest.update(chunk)
            file.write(chunk)
    if digest.hexdigest() != sha256:
        target.unlink()
        source = downloads.mirrored(settings.files_mirror, url)
        raise Failure(f"{source} has the SHA-256 {digest.hexdigest()}, but {sha256} is published")
    return target


def _ssm_checksum(manifest: requests.Response, file_name: str) -> str:
    def lowered(fields: dict[str, Any]) -> dict[str, Any]:  # AWS writes both Checksum and CheckSum
        return {name.lower(): value for name, value in fields.items()}

    for package in manifest.json(object_hook=lowered)["packages"]:
        for file in package["files"]:
            for release in file["availableversions"]:
                if (file["name"], release["version"]) == (file_name, SSM_VERSION):
                    return str(release["checksum"])
    raise Failure(f"{manifest.url} does not list version {SSM_VERSION} of {file_name}")


def _get(settings: Settings, url: str) -> requests.Response:
    source = downloads.mirrored(settings.files_mirror, url)
    answer = requests.get(source, stream=True, timeout=30, verify=SYSTEM_AUTHORITIES)
    if answer.status_code == 404:
        advice = "is that version released?" if source == url else f"the mirror needs a copy of {url}"
        raise PermanentFailure(f"{source} does not exist: {advice}")
    answer.raise_for_status()
    return answer


def _unpack(archive: Path, targets: Mapping[str, Path]) -> None:
    """Extract the files whose base names are keys of `targets`, and delete the archive."""
    with tarfile.open(archive) as tar:
        for member in tar:
            if (target := targets.get(Path(member.name).name)) and (source := tar.extractfile(member)):
                with target.open("wb") as file:
                    shutil.copyfileobj(source, file)
    archive.unlink()


def _install(file: Path, program: str) -> None:
    file.chmod(0o755)
    file.replace(BIN / program)
