"""What kOps's fields, and the lack of them, come to."""

import pytest

from tests.kops.support import documents, group, imported, refusal, run, small

PRIVATE = """subnets: [
    {name: west-a, zone: eu-west-1a, type: Private, cidr: 10.30.32.0/19, egress: nat-0123abcd},
    {name: west-b, zone: eu-west-1b, type: Private, cidr: 10.30.64.0/19, egress: nat-0123abcd},
    {name: edge-a, zone: eu-west-1a, type: Utility, cidr: 10.30.0.0/24},
    {name: edge-b, zone: eu-west-1b, type: Utility, cidr: 10.30.1.0/24}]"""


@pytest.fixture(scope="module")
def production():
    return {key.removeprefix("keelson:"): one for key, one in run(documents("production")).config.items()}


def test_the_network_and_the_api(production):
    network = production["network"]
    assert (network["vpcId"], network["topology"], network["plugin"]) == ("vpc-0a1b2c3d", "private", "cilium")
    assert network["subnets"]["eu-north-1b"] == {
        "id": "subnet-0000000b",
        "cidr": "10.40.64.0/19",
        "edgeId": "subnet-0000001b",
        "edgeCidr": "10.40.1.0/24",
    }
    assert production["api"] == {
        "loadBalancer": "public",
        "certificateArn": "arn:aws:acm:eu-north-1:111122223333:certificate/5f1e",
        "dns": "public",
        "zone": "example.org",
        "publicName": "k8s.harbour.example.org",
        "additionalNames": ["old.example.org"],
        "allowedCidrs": ["198.51.100.0/24"],
    }


def test_the_control_plane(production):
    assert production["masters"] == {
        "count": 3,
        "machineType": "m7g.large",
        "iamStatements": [{"Effect": "Allow", "Action": "ec2:DescribeTags", "Resource": "*"}],
        "cloudConfig": {
            "write_files": [
                {
                    "path": "/etc/sysctl.d/99-kops.conf",
                    "permissions": "0644",
                    "content": "vm.max_map_count=262144\n",
                }
            ],
            "runcmd": [["sysctl", "--ignore", "--load", "/etc/sysctl.d/99-kops.conf"]],
        },
        "kubelet": {"maxPods": 40},
    }
    assert production["etcd"] == {"main": {"volumeSize": 40}}
    assert production["backups"] == {"intervalMinutes": 30, "keep": 96}
    assert production["kubeApiServer"]["extraArgs"] == {
        "event-ttl": "2h0m0s",
        "enable-admission-plugins": "AlwaysPullImages",
    }
    assert production["kubeControllerManager"]["extraArgs"] == {"terminated-pod-gc-threshold": "500"}
    assert production["kubeScheduler"]["extraArgs"] == {"v": "3"}
    assert production["kubelet"] == {
        "evictionHard": {"memory.available": "300Mi", "nodefs.available": "10%"},
        "featureGates": {"InPlacePodVerticalScaling": False},
    }


def test_a_node_group(production):
    batch = dict(production["nodeGroups"]["batch"])
    cloud_config = batch.pop("cloudConfig")
    assert batch == {
        "minSize": 3,
        "maxSize": 30,
        "zones": ["eu-north-1a", "eu-north-1b"],
        "machineType": "m6i.large",
        "otherMachineTypes": ["m5.xlarge"],
        "image": "ami-0123456789abcdef0",
        "rootVolumeSize": 80,
        "rootVolumeType": "gp3",
        "rootVolumeIops": 4000,
        "securityGroups": ["sg-0000aaaa"],
        "tags": {"use": "batch"},
        "iamPolicies": ["arn:aws:iam::111122223333:policy/logs"],
        "spot": {"enabled": True, "onDemandBase": 1, "onDemandPercent": 25, "maxPrice": "0.08"},
        "maxSurge": "50%",
        "taints": ["use=batch:NoSchedule"],
        "kubelet": {"kubeReserved": {"cpu": "200m"}},
    }
    files = {file["path"]: file for file in cloud_config["write_files"]}
    assert files["/etc/motd"]["encoding"] == "b64"
    assert files["/usr/local/sbin/greet.sh"]["content"] == "#!/bin/sh\necho hello\n"
    assert (
        "Before=kubelet.service\n[Service]\nExecStart="
        in files["/etc/systemd/system/warm.service"]["content"]
    )
    assert cloud_config["runcmd"][1:] == [
        ["systemctl", "enable", "--now", "--no-block", "warm.service"],
        ["/usr/local/sbin/greet.sh"],
        "date",
    ]
    assert (cloud_config["packages"], cloud_config["timezone"]) == (["nfs-common"], "UTC")


def test_trust_and_software(production):
    assert production["access"]["oidc"] == {
        "issuerUrl": "https://login.example.org",
        "clientId": "harbour",
        "usernamePrefix": "https://login.example.org#",
        "groupsClaim": "teams",
        "groupsPrefix": "-",
        "requiredClaims": {"org": "docks"},
    }
    assert set(production["access"]) == {"oidc", "sshKeyName", "sshPublicKeys", "sshCidrs"}
    assert production["security"] == {
        "auditLog": {
            "enabled": True,
            "maxAgeDays": 7,
            "rules": [{"level": "None", "nonResourceURLs": ["/version"]}],
        },
        "kmsKeyArn": "arn:aws:kms:eu-north-1:111122223333:key/7c",
    }
    assert set(production["iam"]) == {
        "permissionsBoundary",
        "pullFromEcr",
        "publishIssuer",
        "serviceAccounts",
    }
    assert set(production["iam"]["serviceAccounts"]["cargo-loader"]) == {"name", "namespace", "iamStatements"}
    assert set(production["addons"]) == {"cloudController", "ebsCsi", "clusterAutoscaler", "metricsServer"}
    assert production["mirrors"] == {
        "images": "registry.example.org/k8s",
        "files": "https://files.example.org/k8s",
    }


@pytest.mark.parametrize(
    ("cluster", "balancer", "dns", "zone", "name"),
    [
        ("api: null, topology: null", "none", "public", "example.org", "api.pier.example.org"),
        (f"api: null, {PRIVATE}", "public", "none", None, None),
        (f"api: {{dns: {{}}}}, {PRIVATE}", "none", "none", None, None),
        ("api: {loadBalancer: {type: Internal}}", "internal", "none", None, None),
        ("topology: null, dnsZone: Z0123456789", "public", "public", "example.org", "api.pier.example.org"),
        (
            "topology: {dns: {type: Private}}, dnsZone: in.test.",
            "public",
            "private",
            "in.test",
            "api.pier.in.test",
        ),
    ],
)
def test_api_access(cluster, balancer, dns, zone, name):
    api = imported(small(cluster))[0].api
    assert (api.load_balancer, api.dns, api.zone, api.public_name) == (balancer, dns, zone, name)


def test_a_gossip_cluster_has_no_record():
    manifests = small("topology: null")
    manifests[0]["metadata"]["name"] = "pier.k8s.local"
    spec, report = imported(manifests)
    assert spec.api.dns == "none"
    assert "gossip" in report


@pytest.mark.parametrize("allowed", ["null", "[]", "[pl-0123abcd]", "['::/0']"])
def test_the_api_is_not_opened_for_lack_of_a_range(allowed):
    spec, report = imported(small(f"kubernetesApiAccess: {allowed}"))
    assert list(map(str, spec.api.allowed_cidrs)) == ["10.30.0.0/16"]
    assert "only the VPC may reach the API" in report


def test_a_bastion_becomes_session_manager_and_opens_no_port():
    bastion = group("jump", role="Bastion", subnets=["edge-a"])
    spec, _ = imported(small(f"sshAccess: [0.0.0.0/0], {PRIVATE}", more=[bastion]))
    assert (spec.access.ssm, spec.access.ssh_cidrs, list(spec.node_groups)) == (True, [], ["workers"])
    assert spec.network.nat_gateways == "single"


def test_private_workers_stay_private_beside_public_masters():
    spec, report = imported(small(f"api: {{dns: {{}}}}, {PRIVATE}", master="subnets: [edge-a]"))
    assert (spec.network.topology, spec.api.load_balancer) == ("private", "public")
    assert "the masters are private now" in report


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ("minSize: null, maxSize: null", (2, 2)),
        ("minSize: 5, maxSize: null", (5, 5)),
        ("minSize: null, maxSize: 1", (1, 1)),
        ("minSize: 0, maxSize: 0", (0, 0)),
    ],
)
def test_group_sizes(sizes, expected):
    workers = imported(small(workers=sizes))[0].node_groups["workers"]
    assert (workers.min_size, workers.max_size) == expected


@pytest.mark.parametrize(
    ("workers", "is_spot"),
    [
        ("maxPrice: '0.1'", True),
        ("maxPrice: '0.1', mixedInstancesPolicy: {instances: [m5.large]}", False),
        ("mixedInstancesPolicy: {onDemandAboveBase: 0}", True),
    ],
)
def test_spot(workers, is_spot):
    assert imported(small(workers=workers))[0].node_groups["workers"].spot.enabled == is_spot


def test_masters_keep_their_zone():
    assert imported(small(master="subnets: [west-b]"))[0].network.zones == ["eu-west-1b", "eu-west-1a"]


def test_masters_that_differ_and_are_even_in_number():
    second = group("second", role="ControlPlane", machineType="c5.xlarge", subnets=["west-b"])
    spec, report = imported(small(more=[second]))
    assert (spec.masters.count, spec.masters.machine_type) == (3, "m5.large")
    assert "there are 3 masters, not 2" in report
    assert "InstanceGroup.second.spec.machineType: masters.machineType holds one value" in report


def test_dedicated_api_servers_and_etcd_hosts():
    more = [group("api", role="APIServer", minSize=2), group("store", role="Etcd", machineType="r5.large")]
    spec, _ = imported(
        small("etcdClusters: [{name: main, etcdMembers: [{instanceGroup: store}]}]", more=more)
    )
    main = spec.etcd.main
    assert (spec.api_servers.count, spec.etcd.events.enabled) == (2, False)
    assert (main.placement, main.members, main.machine_type) == ("dedicated", 1, "r5.large")


def test_group_names_that_keelson_cannot_take():
    spec, _ = imported(small(more=[group(name, role="Node") for name in ("masters", "a.b", "a-b")]))
    assert list(spec.node_groups) == ["workers", "masters-2", "a-b", "a-b-2"]


@pytest.mark.parametrize(
    ("old", "master", "worker"),
    [
        ("m3.medium", "m5.large", "m5.large"),
        ("t2.micro", "t3.medium", "t3.micro"),
        ("t4g.micro", "t4g.medium", "t4g.micro"),
        ("c4.8xlarge", "c5.9xlarge", "c5.9xlarge"),
        ("z9.huge", "m6i.large", "m6i.large"),
    ],
)
def test_machine_types_are_replaced_whatever_the_plugin(old, master, worker):
    spec, report = imported(small("networking: {cni: {}}", f"machineType: {old}", f"machineType: {old}"))
    assert (spec.masters.machine_type, spec.node_groups["workers"].machine_type) == (master, worker)
    assert f"{master} takes its place" in report


@pytest.mark.parametrize(
    ("old", "new"),
    [("v1.34.0-rc.1", "1.34.0"), ("1.21.3", "1.32."), ("https://example.org/release/v1.33.2/", "1.33.2")],
)
def test_versions(old, new):
    spec, report = imported(small(f"kubernetesVersion: '{old}'"))
    assert spec.kubernetes_version.startswith(new)
    assert spec.kubernetes_version in report


@pytest.mark.parametrize(
    ("networking", "option", "plugin"),
    [
        ("{cni: {}}", None, "none"),
        ("{cni: {}}", "vpc", "vpc"),
        ("{canal: {}}", None, "calico"),
        ("null", None, "vpc"),
    ],
)
def test_plugins(networking, option, plugin):
    assert imported(small(f"networking: {networking}"), plugin=option)[0].network.plugin == plugin


def test_another_region_takes_zones_and_arns_along():
    spec, report = imported(documents("production"), region="us-gov-west-1")
    assert spec.node_groups["batch"].zones == ["us-gov-west-1a", "us-gov-west-1b"]
    assert spec.api.certificate_arn.startswith("arn:aws-us-gov:acm:us-gov-west-1:")
    assert spec.node_groups["batch"].image is None
    assert "moved from eu-north-1 to us-gov-west-1" in report


@pytest.mark.parametrize(
    ("cluster", "error"),
    [
        ("cloudProvider: gce", 'spec.cloudProvider: is "gce", and Keelson builds on AWS only'),
        ("nonMasqueradeCIDR: '::/0'", "spec.nonMasqueradeCIDR: makes this an IPv6-only cluster"),
        ("subnets: null", "spec.subnets: is required"),
        ("kubernetesVersion: latest", "spec.kubernetesVersion: must be a version"),
        ("additionalPolicies: {node: all}", "spec.additionalPolicies.node: must be a JSON list"),
    ],
)
def test_refusals(cluster, error):
    assert refusal(small(cluster))[0].startswith(error)


def test_an_arn_that_changes_is_listed_under_its_own_field():
    boundary = "iam: {permissionsBoundary: 'arn:aws:iam::111122223333:policy/most'}"
    assert "permissionsBoundary" not in imported(small(boundary))[1]
    _, report = imported(small(boundary), region="us-gov-west-1")
    moved = "the stack is in us-gov-west-1, so the ARN is arn:aws-us-gov:iam::111122223333:policy/most"
    assert f"spec.iam.permissionsBoundary: {moved}" in report
