"""The other stacks, and the ways to reach the API that no stack shows."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest
from botocore.exceptions import ClientError

from tests.cluster import workloads
from tests.cluster.rehearsal import ROOT, eventually, is_ready

pytestmark = [pytest.mark.machines, pytest.mark.long]


def test_single(running):
    rehearsal = running("single")
    (node,) = rehearsal.nodes().values()
    assert "taints" not in node["spec"]
    rehearsal.apply(*workloads.guarded_service("web", replicas=1, min_available=0))
    rehearsal.kubectl("rollout", "status", "deployment/web", "--timeout=120s")
    assert not rehearsal.status()["inventory"].keys() & {"load balancers", "records", "nat gateways"}
    outputs = rehearsal.outputs()
    rehearsal.assert_tls(
        outputs["apiEndpoint"], signed_by=outputs["certificateAuthority"], not_by=rehearsal.public_authority
    )

    # The only master can be replaced, with an outage that the preview warns of, and keeps its data.
    before = rehearsal.machines()
    rehearsal.configure(masters={"machineType": "t3.medium"})
    assert "the API will be down" in rehearsal.pulumi("preview").stdout
    rehearsal.up()
    assert rehearsal.machines() != before
    rehearsal.kubectl("rollout", "status", "deployment/web", "--timeout=120s")


def test_restore_after_the_volume_is_deleted(running):
    cluster = running("single")
    cluster.kubectl("create", "configmap", "before")
    cluster.run("keelson", "etcd", "backup")
    cluster.kubectl("create", "configmap", "after")
    ec2, autoscaling = cluster.aws("ec2"), cluster.aws("autoscaling")
    (group,) = cluster.status()["inventory"]["auto-scaling groups"]
    autoscaling.update_auto_scaling_group(AutoScalingGroupName=group, MinSize=0, DesiredCapacity=0)
    etcd = [{"Name": "tag:Name", "Values": ["*-etcd-*"]}]
    (volume,) = ec2.describe_volumes(Filters=etcd)["Volumes"]

    def delete():  # a stale read may call it free while it is attached
        with suppress(ClientError):
            return ec2.delete_volume(VolumeId=volume["VolumeId"])

    eventually("the volume's deletion", delete)
    eventually("EC2 to list it no more", lambda: not ec2.describe_volumes(Filters=etcd)["Volumes"])
    autoscaling.update_auto_scaling_group(AutoScalingGroupName=group, MinSize=1, DesiredCapacity=1)

    cluster.pulumi("refresh", "--yes", "--target", "**:Volume::**")
    cluster.up()
    cluster.run("keelson", "etcd", "restore", "--yes", seconds=900)
    kept = cluster.kubectl("get", "configmaps", "--output", "name").stdout.split()
    assert ("configmap/before" in kept, "configmap/after" in kept) == (True, False)


def test_prod(rehearsal):
    rehearsal.begin("prod")
    rehearsal.up()
    machines, inventory = rehearsal.machines(), rehearsal.status()["inventory"]
    assert len(rehearsal.nodes()) == 3 + 2 + 3
    assert len(inventory["nat gateways"]) == len(inventory["elastic ips"]) == 3
    assert len(inventory["vpc endpoints"]) == 1
    instances = rehearsal.aws("ec2").describe_instances()["Reservations"]
    assert not [
        found for launch in instances for found in launch["Instances"] if found.get("PublicIpAddress")
    ]

    for cluster in ("main", "events"):
        rehearsal.assert_etcd(cluster, *(f"etcd-{cluster}-{index}" for index in range(3)))
    rehearsal.assert_events_apart("etcd-main-0", "etcd-events-0")

    server = rehearsal.machine("api-server-0")
    flags = rehearsal.api_server_flags("api-server-0")
    assert flags["etcd-servers"].count(".etcd.keelson.internal:2379") == 3
    assert flags["etcd-servers-overrides"].count(".etcd.keelson.internal:2381") == 3
    assert "apiserver-count" not in flags
    assert rehearsal.on(server, "ls", "/etc/kubernetes/manifests").stdout == "kube-apiserver.yaml\n"
    keys = ("find", "/etc/kubernetes", "-name", "*ca.key")
    assert rehearsal.on(server, *keys).stdout == ""
    assert rehearsal.on(rehearsal.machine("master-0"), *keys).stdout != ""
    (batch,) = machines["nodes-batch"]
    assert rehearsal.address(server) in rehearsal.on(batch, "cat", "/etc/haproxy/haproxy.cfg").stdout
    elb = rehearsal.aws("elbv2")
    for group in elb.describe_target_groups()["TargetGroups"]:
        targets = elb.describe_target_health(TargetGroupArn=group["TargetGroupArn"])[
            "TargetHealthDescriptions"
        ]
        assert rehearsal.address(server) in [target["Target"]["Id"] for target in targets]

    node = rehearsal.nodes()[batch]
    assert node["metadata"]["labels"]["example.com/workload"] == "batch"
    assert node["spec"]["taints"] == [
        {"key": "example.com/workload", "value": "batch", "effect": "NoSchedule"}
    ]

    # kubectl, above, got its client certificate through beside the listener that has ACM's.
    outputs = rehearsal.outputs()
    assert outputs["apiEndpoint"] == "https://api.prod.example.com"
    rehearsal.assert_tls(
        outputs["apiEndpoint"], signed_by=rehearsal.public_authority, not_by=outputs["certificateAuthority"]
    )

    refusal = rehearsal.pulumi("destroy", "--yes", check=False)
    assert refusal.returncode
    assert "protect" in refusal.stdout + refusal.stderr
    assert rehearsal.machines() == machines


def test_own_certificate_on_1_32_with_a_record_of_addresses(rehearsal):
    name = "api.own.example.com"
    issue = f"from keelson_sandbox import authority; print(authority.issue([{name!r}]))"
    pem = subprocess.run([sys.executable, "-c", issue], capture_output=True, text=True, check=True).stdout
    key, marker, chain = pem.partition("-----BEGIN CERTIFICATE-----")
    api = {"dns": "public", "zone": "own.example.com", "publicName": name, "certificate": marker + chain}
    rehearsal.begin("single", kubernetesVersion="1.32.3", nodeName="instanceId", api=api)
    rehearsal.pulumi("config", "set", "--secret", "apiCertificateKey", stdin=key)
    rehearsal.up()
    ((instance, node),) = rehearsal.nodes().items()
    assert node["metadata"]["name"] == instance
    assert node["status"]["nodeInfo"]["kubeletVersion"].startswith("v1.32")
    outputs = rehearsal.outputs()
    assert outputs["apiEndpoint"] == f"https://{name}:6443"
    rehearsal.assert_tls(
        outputs["apiEndpoint"], signed_by=rehearsal.public_authority, not_by=outputs["certificateAuthority"]
    )


def test_internal_balancer_with_private_dns_and_a_given_certificate(rehearsal):
    arn = "arn:aws:acm:eu-west-1:123456789012:certificate/11111111-2222-3333-4444-555555555555"
    api = {"loadBalancer": "internal", "dns": "private", "zone": "example.org", "certificateArn": arn}
    network, backups = {"topology": "private"}, {"keepAfterDestroy": False}
    rehearsal.begin("single", "--vpn", nodeName="privateDns", api=api, network=network, backups=backups)
    rehearsal.up()
    (node,) = rehearsal.nodes().values()
    assert node["metadata"]["name"].endswith(".eu-west-1.compute.internal")
    outputs = rehearsal.outputs()
    assert outputs["apiEndpoint"] == "https://api.single.example.org"
    rehearsal.assert_tls(
        outputs["apiEndpoint"], signed_by=rehearsal.public_authority, not_by=outputs["certificateAuthority"]
    )
    rehearsal.pulumi("destroy", "--yes", "--skip-preview", seconds=900)
    assert rehearsal.status()["inventory"] == {}


def test_a_stack_imported_from_kops(rehearsal):
    """KEELSON_TEST_KOPS names other manifests to try."""
    manifests = os.environ.get("KEELSON_TEST_KOPS", ROOT / "tests/kops/fixtures/small.yaml")
    rehearsal.begin("dev")
    options = ("--region", "eu-west-1", "--network-plugin", "vpc")
    rehearsal.stack_file.write_text(rehearsal.run("keelson", "import-kops", manifests, *options).stdout)
    rehearsal.up()
    sizes = [group.get("minSize", 1) for group in rehearsal.settings["nodeGroups"].values()]
    assert list(map(is_ready, rehearsal.nodes().values())) == [True] * (1 + sum(sizes))
    rehearsal.assert_settled()


def test_cilium_and_arm64_come_up_on_the_sandboxs_substitutes(rehearsal):
    network = {"plugin": "cilium", "topology": "private", "natGateways": "single"}
    rehearsal.begin("dev", network=network, nodeGroups={"workers": {"machineType": "m7g.large"}})
    assert "NOT REHEARSED" in rehearsal.up()
    assert rehearsal.is_whole()
    assert all(node["spec"]["podCIDR"].startswith("100.96.") for node in rehearsal.nodes().values())
    assert len(rehearsal.status()["inventory"]["nat gateways"]) == 1
    rehearsal.assert_settled()
