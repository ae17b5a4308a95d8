"""Drills: what a real account and Debian's real image do, and how a first user checks them."""

import json
import time

import pytest

from keelson_sandbox.aws import quotas
from pulumi_keelson.protocol import layout
from tests.cluster import workloads
from tests.cluster.rehearsal import HARSH, eventually, replaced, unexpected

pytestmark = [pytest.mark.machines, pytest.mark.long]

DROP_IN = """
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.other]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true}
"""
HOSTS = '[host."https://registry-1.docker.io"]\ncapabilities = ["pull", "resolve"]\n'


def verify(cluster, *options):
    """Return the exit code, and each check's result and finding."""
    done = cluster.run("keelson", "verify", *options, check=False, seconds=1800)
    print(done.stdout, done.stderr)
    rows = [[cell.strip() for cell in line.split("  ") if cell] for line in done.stdout.splitlines()[1:]]
    return done.returncode, {row[0]: row[1] for row in rows}


def assert_verified(cluster, not_applicable=(), not_tried=()):
    code, results = verify(cluster)
    others = dict.fromkeys(not_applicable, "does not apply") | dict.fromkeys(not_tried, "not tried")
    assert {name: result for name, result in results.items() if result != "passed"} == others
    assert (code, len(results) >= 10) == (0, True)


def assert_node_defaults(cluster, instance):
    """The image's defaults that don't suit a node are gone."""

    def output(*command):
        return cluster.on(instance, *command).stdout.strip()

    assert output("cat", "/proc/sys/fs/inotify/max_user_instances") == "8192"
    assert output("systemctl", "show", "--value", "--property=LimitNOFILE", "containerd") == "1048576"
    assert output("apt-config", "dump", "--format=%v", "APT::Periodic::Unattended-Upgrade") == "0"


def shutdown_delay(cluster, instance):
    manager = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")
    return (
        int(cluster.on(instance, "busctl", "get-property", *manager, "InhibitDelayMaxUSec").stdout.split()[1])
        // 10**6
    )


def add_worker(cluster):
    """Grow the group as an autoscaler does, and return the machine once it is Ready."""
    before = cluster.machines()["nodes-workers"]
    (group,) = (name for name in cluster.status()["inventory"]["auto-scaling groups"] if "workers" in name)
    cluster.aws("autoscaling").set_desired_capacity(
        AutoScalingGroupName=group, DesiredCapacity=len(before) + 1
    )
    (new,) = eventually("a launch", lambda: cluster.machines()["nodes-workers"] - before)
    eventually("the worker to join", cluster.is_whole, 300)
    proxy = ("--namespace=kube-system", "--selector=k8s-app=kube-proxy", "--timeout=120s")
    cluster.kubectl("rollout", "status", "daemonset", *proxy)
    return new


def is_all_kept(cluster):
    listed = cluster.aws("s3").list_objects_v2(Bucket=cluster.outputs()["bucket"], Prefix=layout.SOFTWARE)
    lists = [found["Key"] for found in listed.get("Contents", []) if found["Key"].endswith(".json")]
    return len(lists) == 4 + 2 + 5  # releases, sets of packages and images


@pytest.fixture(scope="module")
def refusal(rehearsal):
    rehearsal.begin("dev", kubelet={"shutdownGracePeriod": "60s"})
    rehearsal.sandbox("account", "new")
    started = time.monotonic()
    done = rehearsal.pulumi("preview", check=False)
    print(f"The preview took {time.monotonic() - started:.0f} s.")
    return done, rehearsal.status()["inventory"], rehearsal.run("keelson", "doctor", check=False)


@pytest.fixture(scope="module")
def dev(rehearsal, refusal):
    """Raised as the refusal says. Its groups ignore the count of prefixes, and its metadata has tags."""
    raised = {"ServiceCode": "ec2", "QuotaCode": quotas.STANDARD[0], "DesiredValue": 16}
    rehearsal.aws("service-quotas").request_service_quota_increase(**raised)
    rehearsal.aws("freetier").upgrade_account_plan(accountPlanType="PAID")
    rehearsal.aws("ec2").modify_instance_metadata_defaults(InstanceMetadataTags="enabled")
    rehearsal.sandbox("account", "no-prefixes")
    files = {
        "/etc/containerd/conf.d/other.toml": DROP_IN,
        "/etc/containerd/certs.d/own.example.com/hosts.toml": HOSTS,
    }
    written = [{"path": path, "content": content} for path, content in files.items()]
    rehearsal.up(nodeGroups={"workers": {"maxSize": 6, "cloudConfig": {"write_files": written}}})
    return rehearsal


def test_a_new_account_is_refused_in_the_preview(refusal):
    preview, inventory, doctor = refusal
    assert (preview.returncode != 0, inventory, doctor.returncode) == (True, {}, 1)
    for output in (preview.stdout, doctor.stdout):
        assert quotas.STANDARD[0] in output
        assert "free plan" in output


def test_it_comes_up_once_raised_and_verifies(dev):
    dev.run("keelson", "doctor")
    assert_verified(dev)
    assert {node["status"]["nodeInfo"]["containerRuntimeVersion"][:15] for node in dev.nodes().values()} == {
        "containerd://2."
    }


def test_the_nodes_defaults(dev):
    worker = dev.machine("nodes-workers")
    assert_node_defaults(dev, worker)
    assert shutdown_delay(dev, worker) == 60


def test_containerds_drop_ins_and_hosts_are_read(dev):
    dev.apply(
        {
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": "other"},
            "handler": "other",
        }
    )
    pod = workloads.pod(
        "other", dev.address(dev.machine("nodes-workers")), "sleep", "60", runtimeClassName="other"
    )
    pod["spec"]["containers"][0]["image"] = "own.example.com/library/busybox:1.37"
    dev.apply(pod)
    dev.kubectl("wait", "--for=condition=Ready", "pod/other", "--timeout=90s")


def test_coredns_is_restricted_and_keeps_its_scale(dev):
    system = "--namespace=kube-system"
    restricted = "pod-security.kubernetes.io/enforce=restricted"
    warnings = dev.kubectl("label", "namespace", "kube-system", restricted, "--dry-run=server").stderr
    assert ("kube-proxy" in warnings, "coredns" in warnings) == (True, False)
    dev.kubectl("scale", system, "deployment/coredns", "--replicas=3")
    dev.up(masters={"taints": ["example.com/own=yes:NoSchedule"]})  # which CoreDNS must tolerate
    spec = dev.get(system, "deployment/coredns")["spec"]
    assert spec["replicas"] == 3
    assert "example.com/own" in json.dumps(spec["template"]["spec"]["tolerations"])


def test_a_worker_joins_with_the_download_sites_off(dev):
    eventually("the masters to keep the software", lambda: is_all_kept(dev), 300)
    dev.sandbox("sites", "off")
    add_worker(dev)
    master = dev.machine("master-0")
    dev.sandbox("fault", "kill", master)
    eventually(
        "a new master", lambda: dev.machines().get("master-0", {master}) != {master} and dev.is_whole(), 400
    )
    dev.sandbox("sites", "on")


def test_a_worker_joins_and_a_preview_runs_while_a_zone_is_impaired(dev):
    workers = dev.machines()["nodes-workers"]
    zones = [
        node["metadata"]["labels"]["topology.kubernetes.io/zone"]
        for id, node in dev.nodes().items()
        if id in workers
    ]
    fuller = max(zones, key=zones.count)  # the next launch goes to the other
    dev.sandbox("fault", "impair-zone", fuller)
    add_worker(dev)
    assert f"can't describe the machines in {fuller}" in dev.pulumi("preview", seconds=900).stdout
    dev.sandbox("fault", "heal-zone", fuller)


def test_a_plain_up_after_a_restore_brings_the_objects_back(dev):
    system = "--namespace=kube-system"
    dev.kubectl("delete", system, "poddisruptionbudget/coredns")
    dev.run("keelson", "etcd", "backup")
    dev.up(addons={"metricsServer": {"enabled": True}})
    assert "Run `pulumi up` to" in dev.run("keelson", "etcd", "restore", "--yes", seconds=900).stderr
    dev.up()
    dev.get(system, "poddisruptionbudget/coredns", "deployment/metrics-server")


def test_verify_fails_without_a_firewall_rule(dev):
    ec2, group = dev.aws("ec2"), dev.outputs()["securityGroupIds"]["nodes"]
    rules = ec2.describe_security_groups(GroupIds=[group])["SecurityGroups"][0]["IpPermissions"]
    highest = [rule for rule in rules if (rule["IpProtocol"], rule.get("ToPort")) == ("tcp", 65535)]
    ec2.revoke_security_group_ingress(GroupId=group, IpPermissions=highest)
    code, results = verify(dev)
    assert (code, results["pods across nodes"], results["clean-up"]) == (1, "FAILED", "passed")


def test_ha_lives_under_the_printed_policy(rehearsal):
    rehearsal.begin("ha", *HARSH)

    def hold_to(purpose):
        printed = rehearsal.run("keelson", "policy", rehearsal.stack_file, "--for", purpose).stdout
        rehearsal.sandbox("policy", "-", stdin=printed)

    hold_to("apply")
    rehearsal.run("keelson", "doctor", "--file", rehearsal.stack_file)
    rehearsal.up()
    before = rehearsal.machines()
    rehearsal.configure(kubelet={"maxPods": 130}, tags={"team": "shop"})
    hold_to("preview")
    rehearsal.pulumi("preview")
    hold_to("apply")
    rehearsal.up()
    assert replaced(before, rehearsal.machines()) == set(before)
    rehearsal.run("keelson", "etcd", "restore", "--yes", seconds=900)
    rehearsal.pulumi("destroy", "--yes", "--skip-preview", seconds=1200)
    assert unexpected(rehearsal.status()["denied"]) == []


def test_doctor_and_verify_on_single(running):
    cluster = running("single")
    cluster.run("keelson", "doctor")
    assert_verified(cluster, not_applicable=["pods across nodes", "pods across zones"])


def test_doctor_and_verify_on_prod(rehearsal):
    rehearsal.begin("prod")
    rehearsal.run("keelson", "doctor", "--file", rehearsal.stack_file)
    rehearsal.up()
    rehearsal.run("keelson", "doctor")
    without_images = ["a load balancer", "a volume", "the autoscaler's pods", "metrics", "NetworkPolicy"]
    assert_verified(rehearsal, not_tried=without_images)


def test_single_on_debians_kernel(rehearsal):
    rehearsal.begin("single", "--machines", "vm", "--no-kvm", timeouts={"bootSeconds": 2000})
    rehearsal.up()
    master = rehearsal.machine("master-0")
    assert "cloud-amd64" in rehearsal.nodes()[master]["status"]["nodeInfo"]["kernelVersion"]
    assert (
        rehearsal.on(master, "stat", "--file-system", "--format=%T", "/sys/fs/cgroup").stdout == "cgroup2fs\n"
    )
    assert (
        "cri-containerd.apparmor.d"
        in rehearsal.on(master, "cat", "/sys/kernel/security/apparmor/profiles").stdout
    )
    assert_node_defaults(rehearsal, master)
    assert_verified(rehearsal, not_applicable=["pods across nodes", "pods across zones"])
