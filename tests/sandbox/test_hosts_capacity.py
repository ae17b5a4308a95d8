"""How much of the host the sandbox takes, and how it refuses a machine that doesn't fit."""

import sys
from pathlib import Path

import pytest

from keelson_sandbox.aws.backends import ledger
from keelson_sandbox.errors import SandboxError
from keelson_sandbox.hosts import capacity, cgroups, usage
from keelson_sandbox.hosts.capacity import DISK, MEMORY, TASKS, Limit, Supply
from keelson_sandbox.paths import sandbox_name
from tests.sandbox.aws_rig import refused, serving

GIB = 2**30
LIMITS = cgroups.Limits(memory=18 * GIB, tasks=16384)


def test_prod_and_a_roll_of_it_fit_on_a_host_with_24_gib(monkeypatch):
    monkeypatch.setattr(usage, "meminfo", lambda: {"MemTotal": 23 * GIB})
    monkeypatch.setattr(usage, "host_task_limit", lambda: 32768)
    share, machines = capacity.host_share(), 14 + 6
    assert share.memory < 23 * GIB
    assert share.tasks < 32768
    assert Supply(MEMORY, 20 * GIB, 0, (Limit(share.memory, 0),)).shortage(machines) is None
    assert Supply(TASKS, 32000, 0, (Limit(share.tasks, 0),)).shortage(machines) is None


def test_other_sandboxes_machines_count_against_a_shared_limit():
    limit = MEMORY.spare + 4 * MEMORY.per_machine
    assert Supply(MEMORY, 99 * GIB, 0, (Limit(limit, 3),)).shortage(1) is None
    assert Supply(MEMORY, 99 * GIB, 0, (Limit(limit, 3),)).shortage(2) == (
        "not enough memory: 5 machines (3 in other sandboxes) need 3.6 GiB, and the limit is 3.0 GiB"
    )


def test_room_is_kept_for_machines_that_have_yet_to_grow():
    free = DISK.spare + 2 * DISK.per_machine
    assert Supply(DISK, free, used=0).shortage(2) is None
    assert Supply(DISK, free, used=0).shortage(3) == (
        "not enough disk space: machine 3 needs 5.8 GiB free on the host, which has 4.5 GiB"
    )
    assert Supply(DISK, free, used=2 * DISK.per_machine).shortage(3) is None
    assert Supply(DISK, DISK.spare, used=99 * GIB).shortage(3)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/shm")
def test_a_state_folder_in_memory_is_refused(monkeypatch):
    monkeypatch.setenv("KEELSON_SANDBOX_STATE", "/dev/shm/not-made/state")
    with pytest.raises(SandboxError, match="is on tmpfs"):
        capacity.refuse_state_in_memory()


@pytest.fixture
def aws():
    """An account whose host has room for two machines."""
    with serving() as served:
        ledger().host_shortage = lambda machines: "not enough memory" if machines > 2 else None
        yield served


def test_run_instances_launches_min_count_or_nothing(aws):
    request = {"SubnetId": aws.subnet(), "MaxCount": 5, **aws.machine()}
    with pytest.raises(aws.ec2.exceptions.ClientError, match="InsufficientInstanceCapacity") as caught:
        aws.ec2.run_instances(MinCount=3, **request)
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == 500
    assert not {"instances", "network interfaces"} & aws.account.inventory().keys()
    assert aws.account.refused_launches() == ["m6i.large: not enough memory"]

    assert len(aws.ec2.run_instances(MinCount=1, **request)["Instances"]) == 2
    with refused("InsufficientInstanceCapacity", "The sandbox's host has not enough memory"):
        aws.instance(request["SubnetId"])


def test_a_group_records_the_failure_and_launches_once_there_is_room(aws):
    subnet = aws.subnet()
    other = aws.instance(subnet)
    aws.group("nodes", aws.machine(), size=2, VPCZoneIdentifier=subnet)
    assert len(aws.settle().instances) == 2
    newest = aws.autoscaling.describe_scaling_activities(AutoScalingGroupName="nodes")["Activities"][0]
    assert newest["StatusCode"] == "Failed"
    assert newest["StatusMessage"].startswith("We currently do not have sufficient m6i.large capacity")

    aws.account.terminate(other)
    aws.settle()
    assert len(aws.settle().instances) == 2
    assert aws.account.refused_launches() == []


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Lays out plain files as a cgroup file system, and says which cgroups this process is in."""
    root = tmp_path / "cgroup"
    monkeypatch.setattr(cgroups, "ROOT", root)

    def lay_out(files, memberships, mounts):
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        lines = [f"1 1 0:1 {shown} {root / point} rw - {source}\n" for shown, point, source in mounts]
        (tmp_path / "proc").mkdir(exist_ok=True)
        (tmp_path / "proc/cgroup").write_text(memberships)
        (tmp_path / "proc/mountinfo").write_text("".join(lines))
        return root

    monkeypatch.setattr(cgroups, "PROC", tmp_path / "proc")
    return lay_out


V2_MOUNT = [("/", ".", "cgroup2 cgroup2 rw,nsdelegate")]
V2_FILES = {
    "cgroup.controllers": "memory pids",
    "login/cgroup.type": "domain",
    "login/cgroup.procs": "4242\n",
    "login/memory.max": str(8 * GIB),
    "login/keelson-sandbox/memory.max": "max",
    "login/keelson-sandbox/pids.max": "max",
}


@pytest.mark.parametrize("caller", ["/login", "/login/keelson-callers"])
def test_on_v2_the_sandbox_lies_under_the_callers_cgroup_and_its_limits(host, caller):
    root = host(V2_FILES, f"0::{caller}\n", V2_MOUNT)
    group = root / "login/keelson-sandbox" / sandbox_name()
    # runc puts a machine beside the cgroup that it runs in, so the daemon needs one of its own.
    assert cgroups.create(LIMITS) == [group / "daemon"]
    assert (root / "login/keelson-callers/cgroup.procs").read_text() == "4242"
    for folder in (root / "login", group.parent, group):
        assert (folder / "cgroup.subtree_control").read_text() == "+memory +pids"
    assert (group.parent / "memory.max").read_text() == str(18 * GIB)
    assert cgroups.tightest_limits([group]) == cgroups.Limits(8 * GIB, 16384)

    host({}, f"0::/{group.relative_to(root)}/daemon\n", V2_MOUNT)
    assert cgroups.of_this_sandbox() == [group]


def test_on_v1_in_a_container_each_controller_is_limited_where_it_is_mounted(host):
    files = {"memory/job/keelson-sandbox/memory.limit_in_bytes": "", "pids/keelson-sandbox/pids.max": "max"}
    mounts = [("/box", name, f"cgroup cgroup rw,{name}") for name in ("memory", "pids")]
    root = host(files, "2:memory:/box/job\n1:pids:/box\n0::/\n", mounts)
    groups = cgroups.create(LIMITS)
    assert [group.parent for group in groups] == [(root / name).parent for name in files]
    assert cgroups.tightest_limits(groups) == LIMITS


def test_a_host_without_a_controller_is_refused(host):
    host({name: text for name, text in V2_FILES.items() if "pids" not in name}, "0::/login\n", V2_MOUNT)
    with pytest.raises(SandboxError, match="the pids controller is not available"):
        cgroups.create(LIMITS)


def test_machines_of_other_sandboxes_are_counted_wherever_they_were_started(host):
    own = Path("keelson-sandbox/own")
    machines = [own / "own/i-1", "keelson-sandbox/next/next/i-2", "login/keelson-sandbox/far/far/i-3"]
    files = {f"{folder}/memory.stat": "" for folder in (own, *machines, "keelson-sandbox/next/daemon")}
    root = host(files | {"cgroup.controllers": ""}, "", V2_MOUNT)
    assert cgroups.count_other_machines([root / own]) == (1, 2)
