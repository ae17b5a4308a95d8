"""The settings of a growing network, of nodes and of secrets, as they reach resources and machines."""

import json
from fnmatch import fnmatchcase
from ipaddress import IPv4Network
from itertools import combinations

import pulumi
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_keelson.protocol import layout
from pulumi_keelson.spec.addresses import additional_subnet
from pulumi_keelson.spec.changes import facts, refusals
from pulumi_keelson.spec.checks.address_capacity import workers_that_fit
from tests.program.audit import duplicates, illegal_names, missing_paths
from tests.program.rig import build, in_the_clear
from tests.program.test_production import named
from tests.render.specs import NAMES, spec_of

A, B, C = (f"eu-west-1{letter}" for letter in "abc")
RANGES = [f"100.{second}.0.0/16" for second in range(72, 76)]
PASSWORD, TOKEN = "registry-sesame", "webhook-sesame"
WEBHOOK = "authentication-token-webhook-config-file"


def test_a_zone_and_a_range_are_added_around_all_that_exists():
    shape = {"masters": {"count": 3}, "nodeGroups": {"web": {}}}
    network = {"zones": 2, "topology": "private"}
    before = build(network=network, **shape)
    after = build(network=network | {"additionalZones": [C], "additionalCidrs": RANGES[:1]}, **shape)
    assert (duplicates(after), illegal_names(after), missing_paths(after)) == ([], [], [])
    changed = {key for key, old in before.by_id.items() if old.inputs != after.by_id[key].inputs}
    assert {key.partition("/")[0] for key in changed} <= {
        *("Group", "VpcEndpoint", "BucketObjectv2", "Guard", "NodeRoll")
    }
    assert {key for key in changed if key.startswith("Group/")} == {"Group/cluster-nodes-web"}
    subnets = [after.by_id[one] for one in named(after, "Group", "nodes-web")["vpcZoneIdentifiers"]]
    assert [(one["availabilityZone"], one["cidrBlock"]) for one in subnets] == [
        (A, "100.72.0.0/18"),
        (B, "100.72.64.0/18"),
        (C, "100.72.128.0/18"),
    ]
    association = after.one("VpcIpv4CidrBlockAssociation")
    assert all(association.urn in subnet.request.dependencies for subnet in subnets)
    assert json.loads(after.objects[layout.CLUSTER_CONFIG])["additionalCidrs"] == RANGES[:1]


def test_a_zone_that_the_count_already_takes_is_refused():
    with pytest.raises(pulumi.RunError, match="can't add eu-west-1b"):
        build(network={"zones": 2, "additionalZones": [B]})


@settings(derandomize=True, max_examples=20)
@given(st.integers(16, 24))
def test_a_ranges_subnets_lie_apart_and_fill_it(length):
    whole = IPv4Network(f"100.72.0.0/{length}")
    subnets = [additional_subnet(whole, zone) for zone in range(6)]
    assert not any(one.overlaps(other) for one, other in combinations(subnets, 2))
    assert sum(one.num_addresses for one in subnets if one.subnet_of(whole)) == whole.num_addresses


@pytest.mark.parametrize(("ranges", "count"), [(0, 188), (1, 381), (4, 1524)])
def test_how_many_workers_fit(ranges, count):
    spec = spec_of(network={"additionalCidrs": RANGES[:ranges]}, nodeGroups={"web": {}})
    assert workers_that_fit(spec) == count


@pytest.mark.parametrize(
    ("old", "new", "is_refused"),
    [(3, [A, B, C], False), ([A, B], 2, False), (2, 3, True), (2, [B, A], True), (2, [A, B, C], True)],
)
def test_a_count_of_zones_may_become_their_names(old, new, is_refused):
    found = refusals(*(facts(spec_of(network={"zones": zones})) for zones in (old, new)))
    assert ["network.additionalZones" in one.message for one in found] == [True] * is_refused


def test_an_additional_zones_range_is_as_fixed_as_the_others():
    def with_range(cidr):
        subnets = {A: {"cidr": "10.0.32.0/19"}, B: {"cidr": cidr}}
        return facts(spec_of(network={"additionalZones": [B], "subnets": subnets}))

    assert [one.path for one in refusals(with_range("10.0.64.0/19"), with_range("10.0.96.0/19"))] == [
        "network.subnets"
    ]


def with_secrets(token=TOKEN):
    return build(
        secrets={"harbor": PASSWORD, "authn": token},
        registries={"harbor.example.com": {"auth": {"username": "robot", "password": {"secret": "harbor"}}}},
        kubeApiServer={"configFiles": {WEBHOOK: {"secret": "authn"}}},
        etcd={"main": {"placement": "dedicated"}},
        nodeGroups={"web": {"iamStatements": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]}},
        updates={"inPlace": True},
    )


def test_a_secret_is_in_its_object_and_nowhere_else():
    program = with_secrets()
    holders = [one["key"] for one in program.resources if "sesame" in json.dumps(one.inputs)]
    assert sorted(holders) == ["secrets/authn", "secrets/harbor"]
    assert "sesame" not in json.dumps([in_the_clear(one.marked_inputs) for one in program.resources])
    assert "sesame" not in str([program.outputs, *(one.user_data for one in program.machines.values())])


@pytest.mark.parametrize(
    ("role", "readable"), [("master", {"harbor", "authn"}), ("nodes-web", {"harbor"}), ("etcd-main", set())]
)
def test_a_role_reads_only_the_secrets_that_it_uses(role, readable):
    statements = json.loads(named(with_secrets(), "RolePolicy", f"{role}/secrets")["policy"])["Statement"]

    def effects(name):
        arn = NAMES.arn("s3", f"{NAMES.bucket}/secrets/{name}")
        return {
            one["Effect"]
            for one in statements
            if arn in one["Resource"] and any(fnmatchcase("s3:GetObject", action) for action in one["Action"])
        }

    assert {name: effects(name) for name in ("harbor", "authn")} == {
        name: {"Allow" if name in readable else "Deny"} for name in ("harbor", "authn")
    }


def test_a_new_value_changes_only_the_machines_that_use_it():
    old, new = with_secrets().machines, with_secrets("another").machines
    assert {name for name in old if old[name].user_data != new[name].user_data} == {"master-0"}


def test_a_config_file_is_mounted_and_passed():
    profile = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    master = build(kubeScheduler={"configFiles": {"config": profile}}).machines["master-0"]
    scheduler, folder = master.kubeadm["scheduler"], "/etc/kubernetes/config/kube-scheduler"
    assert {"name": "config", "value": f"{folder}/config"} in scheduler["extraArgs"]
    assert folder in [volume["mountPath"] for volume in scheduler["extraVolumes"]]
    written = yaml.safe_load(master.settings["config_files"]["kube-scheduler"]["config"]["text"])
    assert written["clientConnection"] == {"kubeconfig": "/etc/kubernetes/scheduler.conf"}


def test_a_nodes_settings_reach_its_launch():
    web = {
        "machineType": "t3.large",
        "swapSize": 4,
        "volumes": {"images": {"size": 200, "path": "/var/lib/containerd", "throughput": 250}},
        "spot": {"enabled": True, "allocationStrategy": "capacity-optimized"},
        "cloudConfig": {"runcmd": ["own"], "apt": {"preserve_sources_list": True}},
        "kubelet": {"clusterDNS": ["169.254.20.10"]},
    }
    program = build(
        nodeGroups={"web": web},
        machines={"rootVolumeSize": 100, "cpuCredits": "standard", "cloudConfig": {"runcmd": ["shared"]}},
        masters={"rootVolumeSize": 64},
        egressProxy={"url": "http://proxy.example.com:3128", "noProxy": [".corp.example.com"]},
        etcd={"main": {"volumeType": "io2", "volumeIops": 5000}, "options": {"election-timeout": 2500}},
        access={"nodePortCidrs": ["10.0.0.0/16"]},
    )
    worker, master = program.machines["nodes-web"], program.machines["master-0"]
    disks = {one["deviceName"]: one["ebs"]["volumeSize"] for one in worker.template["blockDeviceMappings"]}
    assert disks == {"/dev/xvda": 100, "/dev/xvdh": 200}
    assert master.template["blockDeviceMappings"][0]["ebs"]["volumeSize"] == 64
    assert worker.settings["volumes"] == {"/dev/xvdh": "/var/lib/containerd"}
    assert worker.template["creditSpecification"] == {"cpuCredits": "standard"}
    assert "creditSpecification" not in master.template.inputs
    shares = named(program, "Group", "nodes-web")["mixedInstancesPolicy"]["instancesDistribution"]
    assert shares["spotAllocationStrategy"] == "capacity-optimized"
    cloud, kubelet = (
        yaml.safe_load(worker.user_data),
        yaml.safe_load(worker.files[layout.KUBELET_CONFIG_FILE]),
    )
    assert (cloud["runcmd"][:2], cloud["swap"]["size"]) == (["shared", "own"], 4 << 30)
    assert {"preserve_sources_list", "http_proxy"} <= cloud["apt"].keys()
    assert (kubelet["failSwapOn"], kubelet["clusterDNS"]) == (False, ["169.254.20.10"])
    assert worker.settings["proxy"]["NO_PROXY"].endswith(",.corp.example.com")
    assert (program.one("Volume")["type"], program.one("Volume")["iops"]) == ("io2", 5000)
    assert master.settings["etcd_options"] == {"election-timeout": 2500}
    assert named(program, "SecurityGroupIngressRule", "tcp-30000-32767")["cidrIpv4"] == "10.0.0.0/16"


def test_the_settings_of_in_cluster_programs_reach_their_objects():
    scaler = {"enabled": True, "version": "1.34.9", "extraArgs": {"expander": "random", "a": "$(B)"}}
    program = build(
        coreDns={
            "replicas": 5,
            "resources": {"requests": {"memory": "1Gi"}},
            "stubDomains": {"corp": ["10.1.0.2"]},
        },
        kubeProxy={"config": {"conntrack": {"min": 500000}}},
        addons={"clusterAutoscaler": scaler, "networkPolicy": {"enabled": True}},
        egressProxy={"url": "http://proxy.example.com:3128"},
        nodeGroups={"web": {"maxSize": 3}},
    )

    def container(kind, name):
        return named(program, kind, name)["spec"]["template"]["spec"]["containers"][0]

    dns = named(program, "Deployment", "coredns")
    assert (dns["spec"]["replicas"], list(dns.request.ignoreChanges)) == (5, [])
    assert container("Deployment", "coredns")["resources"]["limits"] == {"memory": "1Gi"}
    files = {name: text for one in program.all("ConfigMap") for name, text in one["data"].items()}
    assert "corp:53 {" in files["Corefile"]
    assert yaml.safe_load(files["config.yaml"])["conntrack"] == {"maxPerCore": 0, "min": 500000}
    main = container("Deployment", "cluster-autoscaler")
    assert main["image"].endswith(":v1.34.9")
    assert [word for word in main["args"] if word.startswith(("--expander", "--a="))] == [
        "--a=$$(B)",
        "--expander=random",
    ]
    assert "HTTPS_PROXY" in [variable["name"] for variable in main["env"]]
    assert "--fail-open=false" in container("DaemonSet", "kube-network-policies")["args"]
