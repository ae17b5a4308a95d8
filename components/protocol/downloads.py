"""Lists the files and packages that a machine downloads, for the agent and for `keelson downloads`."""

from dataclasses import dataclass

from . import partitions
from .settings import Settings

SSM_VERSION = "3.3.3050.0"
SSM_PACKAGE = "amazon-ssm-agent"


@dataclass(frozen=True)
class Download:
    url: str
    checksums: str  # where its SHA-256 is published

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def kubernetes(settings: Settings) -> list[Download]:
    if settings.node is None:
        return []
    version = settings.node.kubernetes_version
    folder = f"https://dl.k8s.io/release/v{version}/bin/linux/{settings.architecture}"
    programs = ("kubelet", "kubeadm") if settings.runs_api_server else ("kubelet",)
    return [Download(f"{folder}/{program}", f"{folder}/{program}.sha256") for program in programs]


def etcd(settings: Settings) -> Download:
    version = settings.etcd_version
    folder = f"https://github.com/etcd-io/etcd/releases/download/v{version}"
    return Download(f"{folder}/etcd-v{version}-linux-{settings.architecture}.tar.gz", f"{folder}/SHA256SUMS")


def ssm(settings: Settings) -> Download:
    """Return the SSM agent's archive for Ubuntu, which AWS's own installer also uses on Debian."""
    bucket = f"https://{partitions.s3_host(settings.region)}/amazon-ssm-{settings.region}"
    archive = f"{SSM_PACKAGE}/{SSM_VERSION}/{SSM_PACKAGE}-ubuntu-{settings.architecture}.tar.gz"
    return Download(f"{bucket}/{archive}", f"{bucket}/ssm-agent-manifest.json")


def files(settings: Settings) -> list[str]:
    """Return the upstream URL of every file that the machine downloads, checksum files included."""
    wanted = kubernetes(settings)
    if settings.etcd_version:
        wanted.append(etcd(settings))
    if settings.ssm:
        wanted.append(ssm(settings))
    return [url for download in wanted for url in (download.url, download.checksums)]


def mirrored(mirror: str | None, url: str) -> str:
    """Return the address of `url` at the mirror, or `url` itself if there is no mirror."""
    return f"{mirror.rstrip('/')}/{url.partition('://')[2]}" if mirror else url


def packages(settings: Settings) -> list[str]:
    """Return the Debian packages that the machine installs, without their dependencies."""
    if settings.node is None:
        return []
    for_masters = ["bind9-host"] if settings.is_master else []
    return ["containerd", "containernetworking-plugins", "haproxy", "nftables", *for_masters]
