"""Nothing is installed that differs from its published checksum."""

import hashlib
import io
import json
import tarfile
from contextlib import nullcontext
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
import requests

from pulumi_keelson.agent.boot import sequence
from pulumi_keelson.agent.software import apt, images, install, keeping
from pulumi_keelson.agent.upkeep import ssm
from pulumi_keelson.protocol import downloads, layout
from pulumi_keelson.protocol.errors import Failure, PermanentFailure
from tests.agent.fakes import FakeMachine, settings_of

ETCD = f"etcd-v{settings_of('master-0').etcd_version}-linux-amd64"
CONTAINERD = "containerd-2.1.9-linux-amd64.tar.gz"
SSM = "amazon-ssm-agent-ubuntu-amd64.tar.gz"


def archive_of(*names):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name in names:
            entry, content = tarfile.TarInfo(name), name.rpartition("/")[2].encode()
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def ssm_manifest(checksum):
    versions = [
        {"Version": "1.0.0.0", "Checksum": "0"},
        {"Version": downloads.SSM_VERSION, "Checksum": checksum},
    ]
    other = {"Name": "other.zip", "AvailableVersions": [{"Version": downloads.SSM_VERSION, "CheckSum": "0"}]}
    files = [other, {"Name": SSM, "AvailableVersions": versions}]
    return json.dumps({"Packages": [{"Name": "amazon-ssm-agent", "Files": files}]}).encode()


@pytest.fixture
def fetched():
    return []


@pytest.fixture
def dpkg(monkeypatch):
    """The content of each package that it was given."""
    given = []
    monkeypatch.setattr(apt, "run", lambda *command, **options: given.append(command[-1].read_text()))
    return given


@pytest.fixture
def site(tmp_path, tmp_path_factory, monkeypatch, fetched):
    """The download sites' files, by name."""
    files = {"kubelet": b"kubelet", "kubeadm": b"kubeadm"}
    files[f"{ETCD}.tar.gz"] = archive_of(
        *(f"{ETCD}/{name}" for name in ("README.md", *downloads.ETCD_PROGRAMS))
    )
    files[SSM] = archive_of("amazon-ssm-agent.deb", "install.sh")
    files[CONTAINERD] = archive_of(*(f"bin/{name}" for name in downloads.CONTAINERD_PROGRAMS))
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files |= {f"{name}.sha256": digest.encode() for name, digest in sums.items()}
    files[f"{CONTAINERD}.sha256sum"] = f"{sums[CONTAINERD]}  {CONTAINERD}\n".encode()
    files["SHA256SUMS"] = "".join(f"{digest}  {name}\n" for name, digest in sums.items()).encode()
    files["ssm-agent-manifest.json"] = ssm_manifest(sums[SSM])

    def get(url, **options):
        fetched.append(url)
        answer, content = requests.Response(), files.get(urlsplit(url).path.rpartition("/")[2])
        answer.status_code, answer.raw = 404 if content is None else 200, io.BytesIO(content)
        return answer

    monkeypatch.setattr(requests, "get", get)
    monkeypatch.setattr(install, "BIN", tmp_path)
    monkeypatch.setattr(install, "RELEASES", tmp_path_factory.mktemp("releases"))
    monkeypatch.setattr(install, "STATE", tmp_path)
    monkeypatch.setattr(keeping, "STATE", tmp_path)
    monkeypatch.setattr(keeping, "_checked", {})
    monkeypatch.setattr(ssm, "INSTALLED", tmp_path / "ssm-installed")
    return files


@pytest.mark.parametrize(
    ("step", "file", "programs"),
    [
        (install.kubernetes, "kubelet", {"kubelet", "kubeadm"}),
        (install.etcd, f"{ETCD}.tar.gz", {"etcd", "etcdctl", "etcdutl"}),
    ],
)
def test_a_wrong_checksum_installs_nothing_and_a_retry_succeeds(site, tmp_path, step, file, programs):
    good, site[file] = site[file], site[file][:-1]
    with pytest.raises(Failure, match=f"{file} has the SHA-256"):
        step(FakeMachine())
    assert list(tmp_path.iterdir()) == []
    site[file] = good
    step(FakeMachine())
    site.clear()
    step(FakeMachine())  # as after a reboot
    found = {path.name: (path.read_text(), path.stat().st_mode & 0o777) for path in tmp_path.iterdir()}
    assert found == {program: (program, 0o755) for program in programs}


def test_a_version_that_was_never_released_is_not_waited_for(site):
    site.clear()
    with pytest.raises(PermanentFailure, match=r"v1\.34\.3.* does not exist"):
        install.kubernetes(FakeMachine())


def test_the_ssm_agent_is_installed_once_and_only_as_published(site, dpkg):
    good, site[SSM] = site[SSM], archive_of("amazon-ssm-agent.deb")
    with pytest.raises(Failure, match="has the SHA-256"):
        install.ssm(FakeMachine())
    site[SSM] = good
    for _ in range(2):
        ssm.install_with_retries(FakeMachine())
    assert dpkg == ["amazon-ssm-agent.deb"]


@pytest.mark.usefixtures("site", "dpkg")
@pytest.mark.parametrize("group", ["master-0", "nodes-web", "etcd-main-0"])
def test_a_boot_fetches_the_listed_files_and_from_the_mirror_alone(fetched, group):
    machine = FakeMachine(group, etcd="dedicated")
    machine.settings = replace(machine.settings, ssm=True, files_mirror="https://files.example.com/k/")
    if machine.settings.node:
        machine.settings = replace(machine.settings, node=replace(machine.node, containerd_version="2.1.9"))
    install.ssm(machine)
    for lane in sequence.lanes(machine.settings):
        for name, step in lane:
            if name.startswith("download"):
                step(machine)
    originals = [url.replace("https://files.example.com/k/", "https://") for url in fetched]
    assert sorted(originals) == sorted(downloads.files(machine.settings))
    assert not set(originals) & set(fetched)


def keeping_master(group="nodes-web"):
    """Return a master and a machine of the group, in a cluster that keeps its releases in the bucket."""
    master = FakeMachine()
    other = FakeMachine(group, 2, master.bucket.client)
    for machine in (master, other):
        wanted = downloads.to_keep(machine.settings) | {"packages": [], "images": []}
        machine.bucket.write(
            layout.group_config(machine.settings.group), machine.group | {"software": wanted}
        )
        machine.refresh()
    return master, other


def test_a_machine_boots_from_what_a_master_has_kept(site, tmp_path, fetched):
    master, other = keeping_master("master-1")
    keeping.keep_software(master)
    assert len(fetched) == len(downloads.files(master.settings))
    site.clear()
    install.kubernetes(other)
    install.etcd(other)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        name: name for name in ("kubelet", "kubeadm", *downloads.ETCD_PROGRAMS)
    }


@pytest.mark.parametrize("content", [None, b"something else"])
def test_a_kept_file_that_is_gone_or_damaged_is_fetched_from_its_site(site, tmp_path, content):
    master, worker = keeping_master()
    keeping.keep_software(master)
    key = layout.KEPT_FILES + hashlib.sha256(b"kubelet").hexdigest()
    master.bucket.delete(key)
    if content:
        master.bucket.client.put_object(master.bucket.name, key, content)
    install.kubernetes(worker)
    assert (tmp_path / "kubelet").read_text() == "kubelet"


def test_a_wrong_download_is_not_kept_and_holds_up_no_other(site):
    master, _ = keeping_master()
    good, site["kubelet"] = site["kubelet"], b"wrong"
    with pytest.raises(Failure, match="kubelet has the SHA-256"):
        keeping.keep_software(master)
    kept = {master.bucket.text(layout.KEPT_FILES + name) for name in master.bucket.names(layout.KEPT_FILES)}
    assert kept == {"kubeadm", *downloads.ETCD_PROGRAMS}
    site["kubelet"] = good
    keeping.keep_software(master)
    assert len(master.bucket.names(layout.KEPT_FILES)) == len(kept) + 1


@pytest.mark.parametrize(("size", "is_whole"), [(1024, False), (1536, False), (1540, False), (10240, True)])
def test_an_image_that_ctr_cut_short_is_not_handed_on(monkeypatch, tmp_path, size, is_whole):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in ("blobs/sha256/layer", "oci-layout"):
            entry = tarfile.TarInfo(name)
            entry.size = 30
            archive.addfile(entry, io.BytesIO(bytes(30)))
    (tmp_path / images.ARCHIVE).write_bytes(packed.getvalue()[:size])
    monkeypatch.setattr(images, "run", lambda *command, **options: "")
    with nullcontext() if is_whole else pytest.raises((Failure, tarfile.ReadError)):
        assert images.collect("amd64", "example.com/pause", None, tmp_path) == [tmp_path / images.ARCHIVE]


def test_nothing_is_kept_or_taken_unless_the_stack_asks(site, fetched):
    master, _ = keeping_master()
    keeping.keep_software(master)
    fetched.clear()
    plain = FakeMachine(s3=master.bucket.client)
    keeping.keep_software(plain)
    assert fetched == []
    install.kubernetes(plain)
    assert len(fetched) == 4


def test_only_the_main_and_security_suites_are_read():
    sources = "Types: deb\nSuites: trixie trixie-updates trixie-backports\n\nSuites: trixie-security\n"
    assert apt.needed_suites(sources) == "Types: deb\nSuites: trixie\n\nSuites: trixie-security\n"
    assert apt.needed_suites("Suites: own-updates\n") == "Suites: own-updates\n"


def test_a_patch_takes_the_place_of_a_release_which_stays_until_the_change_is_kept(site, tmp_path, fetched):
    machine = FakeMachine("nodes-web")
    former = machine.settings

    def install_with(settings):
        machine.settings, fetched[:] = settings, []
        install.kubernetes(machine)
        return (tmp_path / "kubelet").resolve(), bool(fetched)

    first, _ = install_with(former)
    patched = replace(former, node=replace(former.node, kubernetes_version="1.34.99"))
    second, has_fetched = install_with(patched)
    assert (second != first, has_fetched) == (True, True)
    assert install_with(former) == (first, False)
    install.remove_other_releases(machine)
    assert (first.exists(), second.exists()) == (True, False)
