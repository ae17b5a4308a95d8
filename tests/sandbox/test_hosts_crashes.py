"""A sandbox with a machine and a mounted volume ends in ways other than `stop`, and must leave nothing."""

import os
import shutil
import signal
import subprocess

import pytest

from keelson_sandbox import daemon_files, lifecycle, registry, teardown
from keelson_sandbox.hosts.system import wait_until
from tests.sandbox.machine_rig import Footprint, build_vpc, client, eventually, launch, on

pytestmark = pytest.mark.machines


@pytest.fixture
def owner(monkeypatch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        monkeypatch.setenv("KEELSON_SANDBOX_OWNER", str(process.pid))
        yield process


@pytest.fixture
def footprint(tmp_path, monkeypatch, owner):
    monkeypatch.setenv("KEELSON_SANDBOX_STATE", str(tmp_path / "state"))
    try:
        lifecycle.start()
        cloud = build_vpc(client("ec2"))
        machine = launch(cloud, "only", cloud.public, "10.0.0.10")
        volume = cloud.ec2.create_volume(AvailabilityZone="eu-west-1a", Size=1)["VolumeId"]
        cloud.ec2.attach_volume(VolumeId=volume, InstanceId=machine, Device="/dev/sdf")
        eventually("only", "test -b /dev/nvme1n1")
        on("only", "mkfs.ext4 -q /dev/nvme1n1; mount /dev/nvme1n1 /mnt; echo unsynced > /mnt/file")
        footprint = Footprint()
        assert len(footprint.loops) == 2
        yield footprint
    finally:
        lifecycle.stop()


def assert_nothing_is_left_once_reaped(footprint):
    """A killed daemon's pid namespace lasts until the host's init has reaped the orphan."""
    assert [each for each in footprint.remains() if not str(each).startswith("pid:")] == []
    wait_until(lambda: not footprint.remains(), "the orphan to be reaped", 30)


def test_stop_leaves_nothing_after_every_process_was_killed(footprint):
    os.kill(daemon_files.live_pid(registry.entry() / teardown.MONITOR_PID_FILE), signal.SIGKILL)
    os.kill(lifecycle.daemon_pid(), signal.SIGKILL)
    wait_until(lambda: lifecycle.running() is None, "the daemon to end", 30)
    assert footprint.remains()
    lifecycle.stop()
    assert_nothing_is_left_once_reaped(footprint)
    assert not footprint.state.exists()


def test_a_sandbox_stops_itself_when_its_owner_is_killed(footprint, owner):
    owner.kill()
    wait_until(lambda: not registry.entry().exists(), "the sandbox to stop itself", 60)
    assert footprint.remains() == []
    assert not footprint.state.exists()


@pytest.mark.long
@pytest.mark.drill
def test_a_crashed_daemon_is_cleaned_up_without_stop_and_its_log_is_kept(footprint):
    os.kill(lifecycle.daemon_pid(), signal.SIGKILL)
    wait_until(lambda: not footprint.remains(), "the monitor to clean up", 60)
    assert (footprint.state / daemon_files.LOG_FILE).exists()


@pytest.mark.long
@pytest.mark.drill
def test_a_sandbox_stops_itself_when_its_state_folder_is_deleted(footprint):
    shutil.rmtree(footprint.state.rename(footprint.state.with_name("deleted")))
    wait_until(lambda: not registry.entry().exists(), "the sandbox to stop itself", 60)
    assert_nothing_is_left_once_reaped(footprint)
