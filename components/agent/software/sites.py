"""Fetches releases from their download sites, and verifies them against the published checksums."""

import hashlib
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import requests

from ...protocol import downloads
from ...protocol.downloads import SSM_VERSION, Download
from ...protocol.errors import Failure, PermanentFailure

SYSTEM_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"  # where cloud-init adds a mirror's
BLOCK_BYTES = 1 << 20


def fetch(release: Download, mirror: str | None, folder: Path) -> None:
    """Put the release's files in the folder."""
    published, target = _checksum(release, mirror), folder / release.name
    with _get(release.url, mirror) as answer:
        found = save(answer.iter_content(BLOCK_BYTES), target)
    if found != published:
        source = downloads.mirrored(mirror, release.url)
        raise Failure(f"{source} has the SHA-256 {found}, but {published} is published")
    if release.name not in release.files:
        _unpack(target, release.files)


def save(blocks: Iterable[bytes], target: Path) -> str:
    """Write a file, and return its SHA-256."""
    digest = hashlib.sha256()
    with target.open("wb") as file:
        for block in blocks:
            digest.update(block)
            file.write(block)
    return digest.hexdigest()


def _checksum(release: Download, mirror: str | None) -> str:
    answer = _get(release.checksums, mirror)
    if release.checksums.endswith(".json"):
        return _ssm_checksum(answer, release.name)
    for digest, *names in map(str.split, filter(None, answer.text.splitlines())):
        if names in ([], [release.name]):
            return digest
    raise Failure(f"{answer.url} does not list {release.name}")


def _ssm_checksum(manifest: requests.Response, file_name: str) -> str:
    def lowered(fields: dict[str, Any]) -> dict[str, Any]:  # AWS writes both Checksum and CheckSum
        return {name.lower(): value for name, value in fields.items()}

    for package in manifest.json(object_hook=lowered)["packages"]:
        for file in package["files"]:
            for release in file["availableversions"]:
                if (file["name"], release["version"]) == (file_name, SSM_VERSION):
                    return str(release["checksum"])
    raise Failure(f"{manifest.url} does not list version {SSM_VERSION} of {file_name}")


def _get(url: str, mirror: str | None) -> requests.Response:
    source = downloads.mirrored(mirror, url)
    answer = requests.get(source, stream=True, timeout=30, verify=SYSTEM_AUTHORITIES)
    if answer.status_code == 404:
        advice = "is that version released?" if source == url else f"the mirror needs a copy of {url}"
        raise PermanentFailure(f"{source} does not exist: {advice}")
    answer.raise_for_status()
    return answer


def _unpack(archive: Path, names: tuple[str, ...]) -> None:
    """Extract the files with these base names beside the archive, and delete it."""
    with tarfile.open(archive) as tar:
        for member in tar:
            if (name := Path(member.name).name) in names and (source := tar.extractfile(member)):
                with archive.with_name(name).open("wb") as file:
                    shutil.copyfileobj(source, file, BLOCK_BYTES)
    archive.unlink()
