"""The mirror's site, on a small made-up cache."""

import hashlib
import io
import tarfile
from urllib.parse import urlsplit

import pytest
from werkzeug.test import Client

from keelson_sandbox.mirror import containers, kubernetes, oci, releases, store
from keelson_sandbox.mirror.chroot import write_files
from keelson_sandbox.mirror.contents import Contents
from keelson_sandbox.mirror.image import ARCHIVE_HOST
from keelson_sandbox.mirror.site import Site

ARCH = store.architecture()
ETCD = "https://github.com/etcd-io/etcd/releases/download"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Built by the real builders, from programs that are a line of text each."""
    monkeypatch.setenv("KEELSON_SANDBOX_CACHE", str(tmp_path / "cache"))
    files = {
        "debian/archive/pool/haproxy.deb": "a package",
        "debian/libc/lib/libc.so.6": "libc",
        "debian/netfilter/usr/sbin/nft": "nft",
        "debian/pause/usr/bin/catatonit": "catatonit",
        "debian/busybox/usr/bin/busybox": "busybox",
        "debian/applets": "busybox\nhttpd\nsh\n",
        "coredns": "coredns",
        "etcd/version": "3.5.30",
        **{f"etcd/{name}": name for name in releases.ETCD.programs},
        "containerd/version": "2.1.9",
        **{f"containerd/{name}": name for name in releases.CONTAINERD.programs},
    }
    versions = ("1.33.4", "1.34.3")
    files |= {f"{v}/{n}": f"{n} {v}" for v in versions for n in kubernetes.DOWNLOADS + kubernetes.IMAGES}
    write_files(tmp_path, files, mode=0o755)
    monkeypatch.setattr("keelson_sandbox.mirror.debian.folder", lambda: tmp_path / "debian")
    monkeypatch.setattr(containers, "coredns", lambda: tmp_path / "coredns")
    monkeypatch.setattr(kubernetes, "programs", lambda v: {p.name: p for p in (tmp_path / v).iterdir()})
    built = {version: kubernetes.folder(version) for version in versions}
    return Site(
        Contents(
            tmp_path / "debian/archive",
            tmp_path / "etcd",
            tmp_path / "containerd",
            containers.folder(),
            built,
        )
    )


def get(site, url, **options):
    parts = urlsplit(url)
    return Client(site).open(parts.path, base_url=f"https://{parts.netloc}", buffered=True, **options)


def download_url(version, name):
    return f"https://dl.k8s.io/release/v{version}/bin/linux/{ARCH}/{name}"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def pull(site, repository, tag):
    """Pulls as containerd does. Returns the configuration, and each path's entry and content."""
    base = "https://{}/v2/{}".format(*repository.split("/", 1))

    def verified(kind, digest, size):
        response = get(site, f"{base}/{kind}/{digest}")
        assert (f"sha256:{sha256(response.data)}", len(response.data)) == (digest, size)
        return response

    head = get(site, f"{base}/manifests/{tag}", method="HEAD")
    assert head.content_type == oci.MANIFEST_TYPE
    manifest = verified("manifests", head.headers["Docker-Content-Digest"], head.content_length).json
    image = verified("blobs", manifest["config"]["digest"], manifest["config"]["size"]).get_json(force=True)
    assert image["rootfs"]["diff_ids"] == [layer["digest"] for layer in manifest["layers"]]
    tree = {}
    for layer in manifest["layers"]:
        with tarfile.open(fileobj=io.BytesIO(verified("blobs", layer["digest"], layer["size"]).data)) as tar:
            tree |= {e.name: (e, tar.extractfile(e).read() if e.isfile() else None) for e in tar}
    return image["config"], tree


@pytest.mark.parametrize("name", kubernetes.DOWNLOADS)
def test_a_download_matches_its_bare_checksum(site, name):
    body = get(site, download_url("1.33.4", name)).data
    assert body == f"{name} 1.33.4".encode()
    assert get(site, download_url("1.33.4", f"{name}.sha256")).text == sha256(body)
    assert site.substitutions() == site.missing() == []


def test_another_patch_is_served_from_the_same_minor_and_listed_once(site):
    assert get(site, download_url("1.34.1", "kubelet")).text == "kubelet 1.34.3"
    assert pull(site, "registry.k8s.io/kube-scheduler", "v1.34.1")[1]["usr/local/bin/kube-scheduler"][1] == (
        b"kube-scheduler 1.34.3"
    )
    assert site.substitutions() == ["Kubernetes 1.34.1 is played by 1.34.3"]


@pytest.mark.parametrize(
    "url",
    [
        download_url("1.35.0", "kubelet"),
        download_url("1.3.4", "kubelet"),
        download_url("1.34.1", "kube-proxy"),
        "https://dl.k8s.io/release/v1.34.3/bin/linux/s390x/kubelet",
        f"https://github.com/release/v1.34.3/bin/linux/{ARCH}/kubelet",
        f"{ETCD}/v3.5.30/etcd-v3.5.29-linux-{ARCH}.tar.gz",
        f"https://{ARCHIVE_HOST}/debian/pool/nginx.deb",
        f"https://{ARCHIVE_HOST}/debian/pool",
        f"https://{ARCHIVE_HOST}/debian/../applets",
    ],
)
def test_what_it_lacks_is_not_found_and_listed(site, url):
    assert get(site, url).status_code == 404
    assert (site.missing(), site.substitutions()) == ([url], [])


def test_apt_gets_packages_and_its_look_for_a_signature_is_not_listed(site):
    assert get(site, f"https://{ARCHIVE_HOST}:443/debian/pool/haproxy.deb").text == "a package"
    assert get(site, f"https://{ARCHIVE_HOST}/debian/dists/trixie/InRelease").status_code == 404
    assert site.missing() == []


def test_ranges_and_head(site):
    url = download_url("1.34.3", "kubelet")
    part = get(site, url, headers={"Range": "bytes=8-"})
    assert (part.status_code, part.text) == (206, "1.34.3")
    assert get(site, url, headers={"Range": "bytes=99-"}).status_code == 416
    head = get(site, url, method="HEAD")
    assert (head.content_length, head.data) == (len("kubelet 1.34.3"), b"")


@pytest.mark.parametrize("architecture", store.ARCHITECTURES)
@pytest.mark.parametrize(
    ("version", "listed"), [("3.5.30", []), ("3.5.24", ["etcd 3.5.24 is played by 3.5.30"])]
)
def test_etcd_has_the_upstream_layout(site, version, listed, architecture):
    top = f"etcd-v{version}-linux-{architecture}"
    response = get(site, f"{ETCD}/v{version}/{top}.tar.gz")
    assert response.content_encoding is None
    sums = get(site, f"{ETCD}/v{version}/SHA256SUMS").text.splitlines()
    assert f"{sha256(response.data)}  {top}.tar.gz" in sums
    with tarfile.open(fileobj=io.BytesIO(response.data), mode="r:gz") as tar:
        programs = {entry.name: entry.mode for entry in tar if entry.isfile()}
    assert programs == {f"{top}/{name}": 0o755 for name in ("etcd", "etcdctl", "etcdutl")}
    assert site.substitutions() == listed


def test_containerd_has_the_upstream_layout(site):
    url = "https://github.com/containerd/containerd/releases/download/v2.3.4/containerd-2.3.4-linux-arm64.tar.gz"
    archive = get(site, url).data
    assert get(site, f"{url}.sha256sum").text == f"{sha256(archive)}  containerd-2.3.4-linux-arm64.tar.gz\n"
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert "bin/containerd-shim-runc-v2" in tar.getnames()
    assert site.substitutions() == ["containerd 2.3.4 is played by 2.1.9"]


def test_sites_that_are_down_serve_nothing(site):
    site.is_up = False
    assert get(site, f"{ETCD}/v3.5.30/SHA256SUMS").status_code == 503


def test_kube_proxy_comes_with_nft(site):
    _, tree = pull(site, "registry.k8s.io/kube-proxy", "v1.33.4")
    assert tree["usr/local/bin/kube-proxy"][1] == b"kube-proxy 1.33.4"
    assert tree["usr/sbin/nft"][0].mode == 0o755
    assert site.substitutions() == site.missing() == []


def test_coredns_may_bind_port_53_without_being_root(site):
    config, tree = pull(site, "registry.k8s.io/coredns/coredns", "v1.12.1")
    assert (config["Entrypoint"], config["User"]) == (["/coredns"], "65532:65532")
    capability = tree["coredns"][0].pax_headers["SCHILY.xattr.security.capability"]
    assert capability.encode().hex() == "0100000200040000" + "00" * 12  # as setcap writes it
    assert site.substitutions() == ["registry.k8s.io/coredns/coredns:v1.12.1 is played by CoreDNS 1.8.4"]


def test_busybox_links_its_applets(site):
    _, tree = pull(site, "registry-1.docker.io/library/busybox", "latest")
    assert tree["bin/httpd"][0].linkname == "busybox"
    assert tree["bin/busybox"][1] == b"busybox"


@pytest.mark.parametrize(
    ("path", "listed"),
    [
        ("registry-1.docker.io/v2/library/nginx/manifests/1.27", "docker.io/library/nginx:1.27"),
        ("registry-1.docker.io/v2/pause/manifests/3.10", "docker.io/pause:3.10"),
        ("registry.k8s.io/v2/kube-proxy/manifests/v1.35.0", "registry.k8s.io/kube-proxy:v1.35.0"),
        ("registry.k8s.io/v2/kube-proxy/manifests/v1.34", "registry.k8s.io/kube-proxy:v1.34"),
        ("registry.k8s.io/v2/kube-proxy/manifests/latest", "registry.k8s.io/kube-proxy:latest"),
        ("registry.k8s.io/v2/pause/manifests/sha256:00", "registry.k8s.io/pause@sha256:00"),
    ],
)
def test_another_image_is_not_found_and_listed(site, path, listed):
    response = get(site, f"https://{path}")
    assert response.status_code == 404
    assert listed in response.json["errors"][0]["message"]
    assert site.missing() == [listed]


def test_the_registry_is_read_only(site):
    assert get(site, "https://registry.k8s.io/v2/").status_code == 200
    assert get(site, "https://registry.k8s.io/v2/pause/manifests/3.10", method="PUT").status_code == 405


def test_a_closed_networks_registry_wants_an_images_whole_path_under_any_prefix(site):
    closed = Site(site._contents, mirror="mirror.example.com")

    def pull(name, reference="v1"):
        return get(closed, f"https://mirror.example.com/v2/{name}/manifests/{reference}")

    digest = pull("team/k8s/coredns/coredns").headers["Docker-Content-Digest"]
    assert pull("team/k8s/coredns/coredns", digest).status_code == 200
    assert pull("library/busybox").status_code == 200
    assert pull("team/k8s/coredns").status_code == 404
    assert get(closed, "https://registry.k8s.io/v2/pause/manifests/3.10").status_code == 404
    assert closed.fetched() == [
        "mirror.example.com/library/busybox:v1",
        "mirror.example.com/team/k8s/coredns/coredns:v1",
    ]
    assert "mirror.example.com/team/k8s/coredns:v1" in closed.missing()
