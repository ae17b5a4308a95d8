"""Builds everything that the mirror serves, in the right order."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .. import toolchain
from . import containers, debian, kubernetes, releases, ssh, store


@dataclass(frozen=True)
class Contents:
    """The folders in the cache that hold what the mirror serves."""

    archive: Path
    etcd: Path
    containerd: Path
    containers: Path
    kubernetes: Mapping[str, Path]

    def nearest_kubernetes(self, version: str) -> str | None:
        """Return `version` if the mirror has it, or else the mirror's version of the same minor, if any."""
        minor = version.split(".")[:2]
        same_minor = (held for held in self.kubernetes if held.split(".")[:2] == minor)
        return version if version in self.kubernetes else next(same_minor, None)


def prepare() -> Contents:
    """Build whatever the cache lacks. This can't wait, since the running sandbox has no route out."""
    store.architecture()  # refuses an unknown processor before anything is downloaded
    versions = toolchain.KUBERNETES_VERSIONS
    with ThreadPoolExecutor(4) as pool:
        downloads = [pool.submit(kubernetes.programs, version) for version in versions]
        downloads.append(pool.submit(lambda: {"coredns": containers.coredns()}))
        ssh.layer()
        etcd, containerd = (
            pool.submit(releases.folder, each) for each in (releases.ETCD, releases.CONTAINERD)
        )
        archive = debian.folder() / "archive"
        for download in downloads:
            download.result()
        built = dict(zip(versions, pool.map(kubernetes.folder, versions), strict=True))
        return Contents(archive, etcd.result(), containerd.result(), containers.folder(), built)
