"""Nothing is installed that differs from its published checksum."""

import hashlib
import io
import json
import tarfile
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
import requests

from pulumi_keelson.agent.boot import sequence, software
from pulumi_keelson.agent.upkeep import ssm
from pulumi_keelson.protocol import downloads
from pulumi_keelson.protocol.errors import Failure, PermanentFailure
from tests.agent.fakes import FakeMachine, settings_of

ETCD = f"etcd-v{settings_of('master-0').etcd_version}-linux-amd64"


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
    monkeypatch.setattr(software, "run", lambda *command, **options: given.append(command[-1].read_text()))
    return given


@pytest.fixture
def site(tmp_path, monkeypatch, fetched):
    """The download sites' files, by name."""
    files = {"kubelet": b"kubelet", "kubeadm": b"kubeadm"}
    files[f"{ETCD}.tar.gz"] = archive_of(
        *(f"{ETCD}/{name}" for name in ("README.md", *software.ETCD_PROGRAMS))
    )
    files[SSM] = archive_of("amazon-ssm-agent.deb", "install.sh")
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files |= {f"{name}.sha256": digest.encode() for name, digest in sums.items()}
    files["SHA256SUMS"] = "".join(f"{digest}  {name}\n" for name, digest in sums.items()).encode()
    files["ssm-agent-manifest.json"] = ssm_manifest(sums[SSM])

    def get(url, **options):
        fetched.append(url)
        answer, content = requests.Response(), files.get(urlsplit(url).path.rpartition("/")[2])
        answer.status_code, answer.raw = 404 if content is None else 200, io.BytesIO(content)
        return answer

    monkeypatch.setattr(requests, "get", get)
    monkeypatch.setattr(software, "BIN", tmp_path)
    monkeypatch.setattr(software, "STATE", tmp_path)
    monkeypatch.setattr(ssm, "INSTALLED", tmp_path / "ssm-installed")
    return files


@pytest.mark.parametrize(
    ("install", "file", "programs"),
    [
        (software.install_kubernetes, "kubelet", {"kubelet", "kubeadm"}),
        (software.install_etcd, f"{ETCD}.tar.gz", {"etcd", "etcdctl", "etcdutl"}),
    ],
)
def test_a_wrong_checksum_installs_nothing_and_a_retry_succeeds(site, tmp_path, install, file, programs):
    good, site[file] = site[file], site[file][:-1]
    with pytest.raises(Failure, match=f"{file} has the SHA-256"):
        install(FakeMachine())
    assert list(tmp_path.iterdir()) == []
    site[file] = good
    install(FakeMachine())
    site.clear()
    install(FakeMachine())  # as after a reboot
    found = {path.name: (path.read_text(), path.stat().st_mode & 0o777) for path in tmp_path.iterdir()}
    assert found == {program: (program, 0o755) for program in programs}


def test_a_version_that_was_never_released_is_not_waited_for(site):
    site.clear()
    with pytest.raises(PermanentFailure, match=r"v1\.34\.3.* does not exist"):
        software.install_kubernetes(FakeMachine())


def test_the_ssm_agent_is_installed_once_and_only_as_published(site, dpkg):
    good, site[SSM] = site[SSM], archive_of("amazon-ssm-agent.deb")
    with pytest.raises(Failure, match="has the SHA-256"):
        software.install_ssm(settings_of("master-0"))
    site[SSM] = good
    for _ in range(2):
        ssm.install_with_retries(FakeMachine())
    assert dpkg == ["amazon-ssm-agent.deb"]


@pytest.mark.usefixtures("site", "dpkg")
@pytest.mark.parametrize("group", ["master-0", "nodes-web", "etcd-main-0"])
def test_a_boot_fetches_the_listed_files_and_from_the_mirror_alone(fetched, group):
    machine = FakeMachine(group, etcd="dedicated")
    machine.settings = replace(machine.settings, ssm=True, files_mirror="https://files.example.com/k/")
    software.install_ssm(machine.settings)
    for lane in sequence.lanes(machine.settings):
        for name, step in lane:
            if name.startswith("download"):
                step(machine)
    originals = [url.replace("https://files.example.com/k/", "https://") for url in fetched]
    assert sorted(originals) == sorted(downloads.files(machine.settings))
    assert not set(originals) & set(fetched)
