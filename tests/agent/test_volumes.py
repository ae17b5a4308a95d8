"""Only a blank volume is formatted. Files play the disks, for the real blkid and mkfs."""

import shutil
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from pulumi_keelson.agent import file_systems, system
from pulumi_keelson.agent.etcd import volumes
from pulumi_keelson.protocol.errors import PermanentFailure
from tests.agent.fakes import aws_error

pytestmark = pytest.mark.skipif(
    not shutil.which("blkid", path="/usr/sbin:/sbin"), reason="needs Linux's blkid and mkfs.ext4"
)
BLANK = bytes(4 << 20)
ONE_PARTITION = (
    bytes(446) + bytes([0, 0, 2, 0, 0x83, 0, 0, 0, 1, 0, 0, 0, 0, 16, 0, 0]) + bytes(48) + b"\x55\xaa"
)


@pytest.fixture
def host(tmp_path, monkeypatch):
    disk, ran = tmp_path / "disk", []

    def run(*command, **options):
        ran.append(command[0])
        return "" if command[0] == "mount" else system.run(*command, **options)

    def mount(attach_volume=None):
        ec2, identity = SimpleNamespace(attach_volume=attach_volume), SimpleNamespace(instance_id="i-1")
        volumes.mount(SimpleNamespace(ec2=ec2, identity=identity), "main", "vol-1", tmp_path / "etcd")

    monkeypatch.setenv("PATH", "/usr/sbin:/sbin", prepend=":")
    monkeypatch.setattr(volumes, "_device", lambda cluster, volume_id: disk if disk.exists() else None)
    monkeypatch.setattr(file_systems, "run", run)
    return SimpleNamespace(disk=disk, ran=ran, mount=mount)


def test_a_blank_volume_is_formatted_once(host):
    host.disk.write_bytes(BLANK)
    host.mount()
    host.mount()
    assert host.ran == ["mkfs.ext4", "mount", "mount"]


@pytest.mark.parametrize("content", ["swap", "a partition table"])
def test_a_volume_that_holds_something_else_is_left_as_it_is(host, content):
    host.disk.write_bytes(ONE_PARTITION + BLANK)
    if content == "swap":
        system.run("mkswap", "--force", host.disk)
    with pytest.raises(PermanentFailure, match=f"vol-1 holds {content}"):
        host.mount()
    assert host.ran == []


def test_a_volume_that_cannot_be_read_is_not_taken_for_blank(host):
    host.disk.mkdir()
    with pytest.raises(IsADirectoryError):
        host.mount()
    assert host.ran == []


def test_attaching_waits_for_the_machine_before_to_let_go(host):
    busy = ["VolumeInUse", "IncorrectState"]

    def attach(**request):
        if busy:
            raise aws_error(busy.pop())
        host.disk.write_bytes(BLANK)

    host.mount(attach)
    assert (busy, host.ran[-1]) == ([], "mount")


def test_a_denied_attachment_is_reported_as_it_is(host):
    def attach(**request):
        raise aws_error("UnauthorizedOperation")

    with pytest.raises(ClientError, match="UnauthorizedOperation"):
        host.mount(attach)
