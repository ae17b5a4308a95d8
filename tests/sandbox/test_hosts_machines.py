"""Boots a few bare machines through the AWS APIs, and looks at them from inside."""

import gzip
import re
from pathlib import Path

import pytest

from keelson_sandbox import control, lifecycle, registry
from keelson_sandbox.hosts import capacity, cgroups
from keelson_sandbox.hosts.system import wait_until
from keelson_sandbox.paths import sandbox_name
from tests.sandbox.aws_rig import refused
from tests.sandbox.machine_rig import (
    CURL,
    TOKEN,
    USER_DATA,
    Footprint,
    allow,
    as_operator,
    attempt,
    build_vpc,
    client,
    eventually,
    instance,
    launch,
    launch_group,
    on,
    recorded,
    works,
)

pytestmark = pytest.mark.machines

# Makes the configuration that containerd gives a privileged container. The container only tests for access.
PRIVILEGED_CONTAINER = """
import json, os, subprocess
os.makedirs("/run/box/root", exist_ok=True)
for name in ("bin", "lib", "lib64"):
    os.symlink(f"usr/{name}", f"/run/box/root/{name}")
spec = json.loads(subprocess.check_output(["ctr", "oci", "spec"]))
spec["root"] = {"path": "/run/box/root"}
spec["linux"] |= {"readonlyPaths": None, "maskedPaths": None, "cgroupsPath": "/box"}
for mount in spec["mounts"]:
    mount["options"] = ["rw" if option == "ro" else option for option in mount["options"]]
spec["mounts"].append({"destination": "/usr", "type": "bind", "source": "/usr", "options": ["rbind", "ro"]})
paths = "/proc/sys/vm/swappiness /sys/bus/cpu/uevent /proc/sys/net/ipv4/ip_forward"
script = f"for path in {paths}; do if test -w $path; then echo $path; fi; done"
spec["process"] |= {"args": ["/bin/sh", "-c", script], "rlimits": []}
json.dump(spec, open("/run/box/config.json", "w"))
"""


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts") / ("longer, than a socket's path may be " * 3).strip()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEELSON_SANDBOX_STATE", str(folder))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield folder
        lifecycle.stop()


@pytest.fixture(scope="module")
def cloud(state):
    lifecycle.start(vpn=True)
    cloud = build_vpc(client("ec2"))
    launch(cloud, "front", cloud.public, "10.0.0.10")
    launch(cloud, "back", cloud.isolated, "10.0.1.10", gzip.compress(USER_DATA))
    for name in ("front", "back"):
        eventually(name, f"{CURL} localhost:8000/name && {CURL} localhost:9000/name")
    return cloud


def test_a_machine_boots_from_its_user_data(cloud):
    assert on("back", "cat /srv/www/name") == "ip-10-0-1-10"
    assert on("back", "cat /sys/class/net/ens5/address") == instance("back").interface.mac
    assert "nameserver 10.0.0.2" in on("back", "cat /run/systemd/resolve/resolv.conf")
    assert on("back", "cat /etc/machine-id") != on("front", "cat /etc/machine-id")
    assert on("back", "systemctl is-system-running --wait") == "running"
    assert "greetings from ip-10-0-1-10" in control.logs("10.0.1.10")
    output = cloud.ec2.get_console_output(InstanceId=instance("back").id)["Output"]
    assert "greetings from ip-10-0-1-10" in output


def test_a_machine_sees_the_hosts_kernel_read_only(cloud):
    def mount_of(path, column):
        return on("front", f"findmnt --noheadings --output {column} --target {path} | tail -1")

    assert mount_of("/proc/sys/vm/swappiness", "VFS-OPTIONS").startswith("ro")
    assert mount_of("/sys/kernel", "VFS-OPTIONS").startswith("ro")
    assert mount_of("/proc/sys/net/ipv4", "VFS-OPTIONS").startswith("rw")
    assert mount_of("/proc/sys/kernel/panic_on_oops", "FSTYPE") == "tmpfs"
    assert on("front", "readlink /dev/kmsg") == "/dev/null"
    assert on("front", "ip route show type unreachable").split()[-1] == "169.254.0.0/16"
    assert on("front", "cloud-id") == "nocloud"


def test_security_groups_admit_only_what_a_rule_names(cloud):
    assert on("front", f"{CURL} ip-10-0-1-10.eu-west-1.compute.internal:8000/name") == "ip-10-0-1-10"
    assert not works("front", f"{CURL} 10.0.1.10:9000/name")

    allow(cloud.ec2, cloud.group, 9000, IpRanges=[{"CidrIp": "10.0.0.0/16"}])
    eventually("front", f"{CURL} 10.0.1.10:9000/name")
    assert as_operator(f"{CURL} 10.0.1.10:9000/name").stdout == "ip-10-0-1-10\n"  # through the VPN
    assert as_operator(f"{CURL} {instance('front').interface.public_address}:9000/name").returncode


def test_the_mirror_and_the_apis_need_a_route(cloud):
    for url in ("https://dl.k8s.io", "https://some.bucket.s3.eu-west-1.amazonaws.com"):
        assert works("front", f"curl --max-time 20 {url}")
        assert not works("back", f"curl --max-time 1 {url}")
    assert works("back", "getent hosts dl.k8s.io")
    assert not works("back", "getent hosts unknown.example.com")


def test_a_pod_is_routed_but_gets_no_metadata_token(cloud):
    pod = instance("front").interface.prefixes[0].partition("/")[0]
    on(
        "front",
        f"""
        sysctl -w net.ipv4.ip_forward=1
        ip netns add pod
        ip link add pod type veth peer name eth0 netns pod
        ip link set pod up; ip address add 10.0.0.10/32 dev pod; ip route add {pod} dev pod
        ip -n pod link set eth0 up; ip -n pod address add {pod}/32 dev eth0
        ip -n pod route add default via 10.0.0.10 dev eth0 onlink
        iptables -t nat -A POSTROUTING -s {pod} ! -d 10.0.0.0/16 -j MASQUERADE
        """,
    )
    get = 'curl --silent "${AWS_EC2_METADATA_SERVICE_ENDPOINT:?}latest/meta-data/instance-id"'
    assert on("front", f"ip netns exec pod {CURL} 10.0.1.10:8000/name") == "ip-10-0-1-10"
    assert on("front", f"ip netns exec pod {get} --write-out '%{{http_code}}'") == "401"
    assert not works("front", f"ip netns exec pod {TOKEN}")
    assert on("front", f'{get} -H "X-aws-ec2-metadata-token: $({TOKEN})"') == instance("front").id


def test_a_cut_zone_is_unreachable_until_it_is_healed(cloud):
    control.fault("cut-zone", "eu-west-1b")
    assert not works("front", f"{CURL} 10.0.1.10:8000/name")
    control.fault("heal-zone", "eu-west-1b")
    eventually("front", f"{CURL} 10.0.1.10:8000/name")


@pytest.mark.long
@pytest.mark.drill
def test_a_load_balancer_follows_health_and_fails_open(cloud):
    elb = client("elbv2")
    group = cloud.ec2.create_security_group(VpcId=cloud.vpc, GroupName="lb", Description="lb")["GroupId"]
    allow(cloud.ec2, group, 80, IpRanges=[{"CidrIp": "203.0.113.10/32"}])
    allow(cloud.ec2, cloud.group, 8000, UserIdGroupPairs=[{"GroupId": group}])
    balancer = elb.create_load_balancer(
        Name="web", Type="network", Subnets=[cloud.public, cloud.isolated], SecurityGroups=[group]
    )["LoadBalancers"][0]["LoadBalancerArn"]
    elb.modify_load_balancer_attributes(
        LoadBalancerArn=balancer, Attributes=[{"Key": "load_balancing.cross_zone.enabled", "Value": "true"}]
    )
    targets = elb.create_target_group(
        Name="web",
        Protocol="TCP",
        Port=8000,
        VpcId=cloud.vpc,
        TargetType="ip",
        HealthCheckProtocol="HTTP",
        HealthCheckPath="/ready",
        HealthCheckIntervalSeconds=5,
        HealthCheckTimeoutSeconds=2,
        HealthyThresholdCount=2,
        UnhealthyThresholdCount=2,
    )["TargetGroups"][0]["TargetGroupArn"]
    on("back", "rm /srv/www/ready")
    elb.register_targets(TargetGroupArn=targets, Targets=[{"Id": "10.0.0.10"}, {"Id": "10.0.1.10"}])
    forward = {"Type": "forward", "TargetGroupArn": targets}
    elb.create_listener(LoadBalancerArn=balancer, Protocol="TCP", Port=80, DefaultActions=[forward])
    nodes = control.world().load_balancers[0].interfaces
    address = next(node.public_address for node in nodes if node.subnet_id == cloud.public)

    def wait_for_answers_from(*names):
        script = f"for _ in 1 2 3 4; do {CURL} {address}/name; done"
        wait_until(lambda: sorted(as_operator(script).stdout.split()) == sorted(names), str(names), 60)

    wait_for_answers_from(*["ip-10-0-0-10"] * 4)
    on("front", "rm /srv/www/ready")
    wait_for_answers_from(*["ip-10-0-0-10", "ip-10-0-1-10"] * 2)
    elb.deregister_targets(TargetGroupArn=targets, Targets=[{"Id": "10.0.0.10"}])
    wait_for_answers_from(*["ip-10-0-1-10"] * 4)


@pytest.mark.long
@pytest.mark.drill
def test_a_load_balancer_reaches_the_instances_of_an_attached_group(cloud):
    elb, autoscaling = client("elbv2"), client("autoscaling")
    group = cloud.ec2.create_security_group(VpcId=cloud.vpc, GroupName="own", Description="own")["GroupId"]
    allow(cloud.ec2, group, 80, IpRanges=[{"CidrIp": "0.0.0.0/0"}])
    [balancer] = elb.create_load_balancer(
        Name="own", Type="network", Subnets=[cloud.public], SecurityGroups=[group]
    )["LoadBalancers"]
    checks = {"HealthCheckIntervalSeconds": 5, "HealthCheckTimeoutSeconds": 2, "HealthyThresholdCount": 2}
    created = elb.create_target_group(Name="own", Protocol="TCP", Port=8000, VpcId=cloud.vpc, **checks)
    targets = created["TargetGroups"][0]["TargetGroupArn"]
    forward = [{"Type": "forward", "TargetGroupArn": targets}]
    elb.create_listener(
        LoadBalancerArn=balancer["LoadBalancerArn"], Protocol="TCP", Port=80, DefaultActions=forward
    )
    launch_group(cloud, "pool", cloud.public)
    autoscaling.attach_load_balancer_target_groups(AutoScalingGroupName="pool", TargetGroupARNs=[targets])

    def only_target_once(state):
        def health():
            return elb.describe_target_health(TargetGroupArn=targets)["TargetHealthDescriptions"]

        wait_until(lambda: [each["TargetHealth"]["State"] for each in health()] == [state], state, 90)
        return health()[0]["Target"]["Id"]

    first = only_target_once("unhealthy")  # no rule admits the balancer yet
    allow(cloud.ec2, cloud.group, 8000, UserIdGroupPairs=[{"GroupId": group}])
    assert only_target_once("healthy") == first
    [node] = next(each.interfaces for each in control.world().load_balancers if "/own/" in each.arn)
    fetch = f"{CURL} {node.public_address}/name"
    assert as_operator(fetch).stdout.strip() == on(first, "hostname")
    assert any("not the client's" in line for line in control.status()["substitutions"])

    autoscaling.terminate_instance_in_auto_scaling_group(
        InstanceId=first, ShouldDecrementDesiredCapacity=False
    )
    second = only_target_once("healthy")
    assert second != first
    assert as_operator(fetch).stdout.strip() == on(second, "hostname")
    autoscaling.delete_auto_scaling_group(AutoScalingGroupName="pool", ForceDelete=True)


def test_a_volume_outlives_reboots_and_machines_until_it_is_wiped(cloud, state):
    volume = cloud.ec2.create_volume(AvailabilityZone="eu-west-1a", Size=20)["VolumeId"]
    device = f"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_{volume.replace('-', '')}"

    def attach_to_a_new_machine(name):
        def is_free():
            return cloud.ec2.describe_volumes(VolumeIds=[volume])["Volumes"][0]["State"] == "available"

        wait_until(is_free, "the volume to be detached", 30)
        machine = launch(cloud, name, cloud.public)
        cloud.ec2.attach_volume(VolumeId=volume, InstanceId=machine, Device="/dev/sdf")
        eventually(name, f"test -b {device} -a /dev/sdf -ef {device} -a -e /srv/www/name")

    attach_to_a_new_machine("first")
    on("first", f"mkfs.ext4 -q {device}; mount {device} /mnt; echo kept > /mnt/file; touch /run/old-boot")
    assert (state / "volumes" / volume).stat().st_blocks * 512 < 2**30
    control.fault("reboot", "first")
    eventually("first", f"test ! -e /run/old-boot -a -e /srv/www/name && mount {device} /mnt")
    cloud.ec2.modify_volume(VolumeId=volume, Size=21)
    eventually("first", f"test $(blockdev --getsize64 {device}) = {21 * 2**30}")
    hostname = on("first", "cat /srv/www/name")
    control.fault("kill", "first")
    assert f"greetings from {hostname}" in control.logs("first")

    attach_to_a_new_machine("second")
    assert on("second", f"mount {device} /mnt; cat /mnt/file") == "kept"
    control.fault("wipe-volume", volume)

    attach_to_a_new_machine("third")
    assert attempt("third", f"blkid -p {device}").returncode == 2


def test_containerd_is_confined_whatever_its_configuration_says(cloud):
    on("front", "apt-get update && apt-get install --yes --no-install-recommends containerd")
    on(
        "front",
        """
        containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' > /tmp/config
        cp /tmp/config /etc/containerd/config.toml
        systemctl restart containerd
        """,
    )
    in_use = on("front", "$(tr '\\0' ' ' < /proc/$(pidof containerd)/cmdline) config dump")
    for setting in ("SystemdCgroup", "restrict_oom_score_adj", "privileged_without_host_devices"):
        assert f"{setting} = true" in in_use


def test_a_privileged_container_cannot_write_the_hosts_settings(cloud):
    eventually("front", "ctr version")
    on("front", f"python3 - <<'END'{PRIVILEGED_CONTAINER}END")
    assert len(on("front", "runc run --bundle /run/box unconfined").split()) == 3
    assert on("front", "ctr run --rm --config /run/box/config.json box") == "/proc/sys/net/ipv4/ip_forward"


def test_the_daemon_and_the_machines_share_one_limited_cgroup_under_the_callers(cloud):
    def cgroup_of(pid, controller):
        lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
        paths = {
            name: path for _, names, path in (line.split(":") for line in lines) for name in names.split(",")
        }
        return Path(paths["" if cgroups.is_v2() else controller])

    for controller in ("memory", "pids"):
        caller = cgroup_of("self", controller)
        caller = caller.parent if caller.name == cgroups.CALLERS else caller
        assert cgroup_of(lifecycle.daemon_pid(), controller).is_relative_to(caller / cgroups.PARENT)
    groups = cgroups.find(sandbox_name())
    machine_groups = cgroups.find(instance("front").id)
    assert len(machine_groups) == len(groups)
    assert all(set(each.parents) & set(groups) for each in machine_groups)
    limits, share = cgroups.tightest_limits(groups), capacity.host_share()
    assert limits.memory <= share.memory
    assert limits.tasks <= share.tasks


def test_a_machine_that_does_not_fit_is_refused_and_status_says_why(cloud):
    [limit] = [file for group in cgroups.find(sandbox_name()) for file in group.glob("pids.max")]
    limit.write_text(str(capacity.TASKS.spare + capacity.TASKS.per_machine))
    try:
        with refused("InsufficientInstanceCapacity", "not enough tasks"):
            launch(cloud, "extra", cloud.public)
    finally:
        limit.write_text("max")
    [reason] = control.status()["refused_launches"]
    assert reason.startswith("t3.medium: not enough tasks")


def test_disks_flush_and_are_not_cached_twice(cloud):
    assert "nobarrier" not in on("front", "findmnt --noheadings --output OPTIONS /var/lib/kubelet")
    for loop in Footprint().loops:
        assert (loop / "loop/dio").read_text() == "1\n"
        assert (loop / "queue/write_cache").read_text() == "write back\n"  # so it passes flushes on


def test_a_terminated_machine_shuts_down_before_it_is_removed(cloud):
    back = instance("back").id
    cloud.ec2.terminate_instances(InstanceIds=[back])
    wait_until(lambda: f"{back} is unmounted and removed" in recorded(), "the machine to be removed", 60)
    assert "Stopping " in control.logs(back)
    assert cgroups.find(back) == []


def test_stop_goes_in_order_leaves_nothing_and_is_recorded(cloud, state):
    footprint, front = Footprint(), instance("front").id
    lifecycle.stop()

    assert footprint.remains() == []
    assert not state.exists()
    assert state not in registry.state_folders()
    lines = recorded()
    steps = [
        "stopping",
        f"{front} (has shut down|is being killed)",
        f"{front} is unmounted and removed",
        "its processes, loop devices and cgroups are gone",
        r"sample available_mib=\d+ .* tasks=\d+ .* disk_free_mib=\d+ .*",
        "recording ends",
    ]
    assert re.search("\n(.*\n)*?".join(steps), "\n".join(lines[lines.index("stopping") :]))
    assert any(re.match(r"kernel .*EXT4-fs \(loop|kernel messages are not recorded", line) for line in lines)
