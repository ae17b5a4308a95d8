"""How the mirror's cache is built, and what the real one holds."""

import hashlib
import re
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import check_output
from urllib.parse import urlsplit

import pytest
import yaml
from werkzeug.test import Client

from keelson_sandbox import mirror, toolchain
from keelson_sandbox.errors import SandboxError
from keelson_sandbox.mirror import chroot, kubernetes, releases, store


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KEELSON_SANDBOX_CACHE", str(tmp_path))


def test_a_recipe_is_built_once_however_many_ask(empty_cache):
    builds = []

    def build(output, _scratch):
        builds.append(output)
        time.sleep(0.05)  # lets the others arrive

    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: store.built("part", ["one"], build), range(4)))
    assert len(builds) == len(folders) == 1
    assert store.built("part", ["two"], build) not in folders


def test_an_interrupted_build_is_redone_from_nothing(empty_cache):
    def interrupted(output, _scratch):
        (output / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.built("part", 1, interrupted)
    folder = store.built("part", 1, lambda output, _scratch: (output / "whole").touch())
    assert [path.name for path in folder.iterdir()] == ["whole"]


def test_an_unknown_processor_is_refused(empty_cache, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "riscv64")
    with pytest.raises(SandboxError, match="no builds for riscv64"):
        mirror.prepare()


def test_writing_into_a_tree_replaces_a_link_rather_than_its_target(tmp_path):
    (tmp_path / "outside").write_text("kept")
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/link").symlink_to(tmp_path / "outside")
    chroot.write_files(tmp_path / "tree", {"link": "new"})
    assert [(tmp_path / name).read_text() for name in ("outside", "tree/link")] == ["kept", "new"]


@pytest.mark.machines
def test_the_real_cache_serves_checksums_that_match():
    contents = mirror.prepare()
    client = Client(mirror.site.Site())
    arch = store.architecture()

    def get(url):
        parts = urlsplit(url)
        return client.get(parts.path, base_url=f"https://{parts.netloc}", buffered=True)

    def text(url):
        return get(url).text

    expected = {}
    for version in toolchain.KUBERNETES_VERSIONS:
        for name in kubernetes.DOWNLOADS:
            url = f"https://dl.k8s.io/release/v{version}/bin/linux/{arch}/{name}"
            expected[url] = text(f"{url}.sha256")
    release = f"https://github.com/etcd-io/etcd/releases/download/v{releases.version_in(contents.etcd)}"
    for digest, name in map(str.split, text(f"{release}/SHA256SUMS").splitlines()):
        expected[f"{release}/{name}"] = digest
    archive = f"https://{mirror.image.ARCHIVE_HOST}/debian"
    index = text(f"{archive}/dists/trixie/main/binary-{arch}/Packages")
    for name, digest in re.findall(r"Filename: (\S+)\nSize: \d+\nSHA256: (\w+)", index):
        expected[f"{archive}/{name}"] = digest
    assert f"{archive}/pool/containerd.deb" in expected
    assert {url: hashlib.sha256(get(url).data).hexdigest() for url in expected} == expected


@pytest.mark.machines
def test_the_image_leaves_machines_to_install_what_the_ami_lacks():
    root = mirror.image.root()
    installed = set(re.findall(r"^Package: (\S+)", (root / "var/lib/dpkg/status").read_text(), re.MULTILINE))
    assert {"cloud-init", "awscli"} <= installed
    not_on_the_ami = {"containerd", "runc", "containernetworking-plugins", "haproxy", "nftables", "conntrack"}
    assert not installed & (not_on_the_ami | {"python3-boto3", "python3-botocore", "etcd-server", "jq"})
    settings = yaml.safe_load((root / "etc/cloud/cloud.cfg.d/90_sandbox.cfg").read_text())
    assert settings["datasource_list"] == ["NoCloud", "None"]


@pytest.mark.machines
def test_haproxy_runs_on_this_host():
    assert check_output([*mirror.tools.command("haproxy"), "-v"], text=True).startswith("HAProxy version")
