"""Drill: the container sandbox on a cgroup v2 host, which is a virtual machine with Debian's own kernel."""

import subprocess
import sys
from pathlib import Path

import pytest

from keelson_sandbox import control, lifecycle
from keelson_sandbox.hosts.system import wait_until
from keelson_sandbox.paths import cache_dir, state_dir
from tests.cluster.rehearsal import ROOT
from tests.sandbox.machine_rig import build_vpc, client, launch, on, works

pytestmark = [pytest.mark.machines, pytest.mark.long]

GIB = 20
# These need a third machine, for which the virtual machine's 3 GiB have no room.
TOO_LARGE = "outlives_reboots_and_machines or does_not_fit"
# What the host has, by the same paths. The cache's conda packages are left out: `tools` has their files.
LENT = [Path(sys.base_prefix), ROOT, *(cache_dir() / name for name in ("authority", "mirror", "tools"))]
FILL = """
disk=$1 tree=$2; shift 2
for folder; do mkdir -p "$tree$folder" && mount --bind "$folder" "$tree$folder"; done
mkfs.ext4 -q -L lent -d "$tree" "$disk"
"""
MOUNT = """
mount --mkdir LABEL=lent /mnt/lent
for folder; do mount --mkdir --bind "/mnt/lent$folder" "$folder"; done
apt-get update -qq && apt-get install -qqy nftables
modprobe loop  # as the check of the host does, before `make test` and `keelson-sandbox start`
"""


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Return a command that runs another in the virtual machine, which has this checkout and the cache."""
    monkeypatch.setenv("KEELSON_SANDBOX_STATE", str(tmp_path / "sandbox"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    try:
        lifecycle.start(virtualization="emulated")
        ec2 = client("ec2")
        cloud = build_vpc(ec2)
        machine = launch(cloud, "host", cloud.public)
        volume = ec2.create_volume(AvailabilityZone="eu-west-1a", Size=GIB)["VolumeId"]
        disk = state_dir() / "volumes" / volume
        wait_until(lambda: disk.exists() and disk.stat().st_size, "the volume's file", 30)
        lent = [str(folder) for folder in LENT if not folder.is_relative_to("/usr")]
        fill = ["unshare", "--mount", "sh", "-ec", FILL, "sh", disk, tmp_path / "tree", *lent]
        subprocess.run(fill, check=True, timeout=900)
        wait_until(lambda: works("host", "test -e /srv/www/ready"), "the virtual machine to boot", 900)
        ec2.attach_volume(VolumeId=volume, InstanceId=machine, Device="/dev/xvdf")
        wait_until(lambda: works("host", "test -e /dev/disk/by-label/lent"), "the volume to appear", 120)
        enter = control.exec_argv("host")
        subprocess.run(
            [*enter, "sh", "-ec", MOUNT, "sh", *lent], stdin=subprocess.DEVNULL, check=True, timeout=900
        )
        yield enter
    finally:
        lifecycle.stop()


def test_the_sandbox_works_on_cgroup_v2(host):
    assert on("host", "stat --file-system --format=%T /sys/fs/cgroup") == "cgroup2fs"
    # In a unit, so that the caller's cgroup has processes of its own, as a user's login has.
    unit = ["systemd-run", "--wait", "--pipe", f"--working-directory={ROOT}", "--setenv=CI=true"]
    unit.append(f"--setenv=KEELSON_SANDBOX_CACHE={cache_dir()}")
    tests = [
        sys.executable,
        "-m",
        "pytest",
        "--basetemp=/var/tmp/tests",
        f"-knot ({TOO_LARGE})",
        "tests/sandbox/test_hosts_machines.py",
    ]
    done = subprocess.run(
        [*host, *unit, *tests], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=3600
    )
    assert done.returncode == 0, done.stdout + done.stderr
