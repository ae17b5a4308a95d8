"""Lists the files, packages and images that a machine downloads, for the agent and the operator."""

from dataclasses import asdict, dataclass

from . import partitions
from .settings import Settings

SSM_VERSION = "3.3.3050.0"
SSM_PACKAGE = "amazon-ssm-agent"
ETCD_PROGRAMS = ("etcd", "etcdutl", "etcdctl")
CONTAINERD_PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr")


@dataclass(frozen=True)
class Download:
    url: str
    checksums: str  # where its SHA-256 is published
    files: tuple[str, ...]  # what a machine takes from it, if it is an archive; else its own name

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def item_name(self) -> str:
        """The name under which the masters keep it in the bucket."""
        return f"releases/{self.url.partition('://')[2]}"


def kubernetes(settings: Settings) -> list[Download]:
    if settings.node is None:
        return []
    version = settings.node.kubernetes_version
    folder = f"https://dl.k8s.io/release/v{version}/bin/linux/{settings.architecture}"
    programs = ("kubelet", "kubeadm") if settings.runs_api_server else ("kubelet",)
    return [Download(f"{folder}/{program}", f"{folder}/{program}.sha256", (program,)) for program in programs]


def etcd(settings: Settings) -> Download:
    version = settings.etcd_version
    folder = f"https://github.com/etcd-io/etcd/releases/download/v{version}"
    archive = f"{folder}/etcd-v{version}-linux-{settings.architecture}.tar.gz"
    return Download(archive, f"{folder}/SHA256SUMS", ETCD_PROGRAMS)


def containerd(settings: Settings) -> Download:
    version = settings.node and settings.node.containerd_version
    folder = f"https://github.com/containerd/containerd/releases/download/v{version}"
    archive = f"{folder}/containerd-{version}-linux-{settings.architecture}.tar.gz"
    return Download(archive, f"{archive}.sha256sum", CONTAINERD_PROGRAMS)


def ssm(settings: Settings) -> Download:
    """Return the SSM agent's archive for Ubuntu, which AWS's own installer also uses on Debian."""
    bucket = f"https://{partitions.s3_host(settings.region)}/amazon-ssm-{settings.region}"
    archive = f"{SSM_PACKAGE}/{SSM_VERSION}/{SSM_PACKAGE}-ubuntu-{settings.architecture}.tar.gz"
    return Download(f"{bucket}/{archive}", f"{bucket}/ssm-agent-manifest.json", (f"{SSM_PACKAGE}.deb",))


def releases(settings: Settings) -> list[Download]:
    wanted = kubernetes(settings)
    if settings.node and settings.node.containerd_version:
        wanted.append(containerd(settings))
    if settings.etcd_version:
        wanted.append(etcd(settings))
    if settings.ssm:
        wanted.append(ssm(settings))
    return wanted


def files(settings: Settings) -> list[str]:
    """Return the upstream URL of every file that the machine downloads, checksum files included."""
    return [url for download in releases(settings) for url in (download.url, download.checksums)]


def mirrored(mirror: str | None, url: str) -> str:
    """Return the address of `url` at the mirror, or `url` itself if there is no mirror."""
    return f"{mirror.rstrip('/')}/{url.partition('://')[2]}" if mirror else url


def packages(settings: Settings) -> list[str]:
    """Return the Debian packages that the machine installs, without their dependencies."""
    if settings.node is None:
        return []
    for_masters = ["bind9-host"] if settings.is_master else []
    runtime = "runc" if settings.node.containerd_version else "containerd"
    return [runtime, "containernetworking-plugins", "haproxy", "nftables", *for_masters]


def images(settings: Settings) -> list[str]:
    """Return the images that the node needs before it can run users' pods, by the names that it pulls."""
    if settings.node is None:
        return []
    programs = ["kube-proxy"]
    if settings.runs_api_server:
        programs.append("kube-apiserver")
    if settings.is_master:
        programs += ["kube-controller-manager", "kube-scheduler"]
    registry, version = settings.node.pause_image.rpartition("/")[0], settings.node.kubernetes_version
    return [settings.node.pause_image, *(f"{registry}/{program}:v{version}" for program in programs)]


def to_keep(settings: Settings) -> dict[str, object]:
    """Return all that the machine downloads, as its group's config asks the masters to keep it."""
    return {
        "architecture": settings.architecture,
        "releases": [asdict(release) | {"files": list(release.files)} for release in releases(settings)],
        "packages": packages(settings),
        "images": images(settings),
    }
