"""Every topology is a matter of config, and they combine freely."""

import json
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import permutations, product
from random import Random

import pytest

from pulumi_keelson.protocol import layout
from pulumi_keelson.spec.readers.names import MAX_CLUSTER_NAME
from tests.program import audit
from tests.program.rig import build, build_stack
from tests.render.specs import ACCOUNT, REGION, STACKS

STACK_NAMES = sorted(path.name.split(".")[1] for path in STACKS.glob("Pulumi.*.yaml"))
ARN = f"arn:aws:acm:{REGION}:{ACCOUNT}:certificate/12345678-1234-1234-1234-123456789012"


def assert_sound(program, clients=("0.0.0.0/0",)):
    assert audit.duplicates(program) == []
    assert audit.illegal_names(program) == []
    assert audit.missing_paths(program, clients) == []


def random_topology(random):
    def etcd():
        dedicated = {"placement": "dedicated", "members": random.choice([1, 3])}
        return random.choice([{"placement": "masters"}, dedicated])

    api = {
        "loadBalancer": random.choice(["public", "internal", "none"]),
        "dns": random.choice(["public", "private", "none"]),
        "publicName": "api.example.com",
        "zone": "example.com",
        "additionalNames": random.sample(["api.example.com", "kubernetes", "*.example.org", "192.0.2.1"], 2),
        "allowedCidrs": random.sample(["203.0.113.0/24", "198.51.100.7/32", "10.0.0.0/8"], 2),
    }
    if api["loadBalancer"] != "none" and random.random() < 0.5:
        api |= {"requestCertificate": True} if api["dns"] == "public" else {"certificateArn": ARN}
    longest = ".".join(["long-name"] * 20)[: MAX_CLUSTER_NAME - 1] + "x"
    keys = ["master-0", "etcd-main", "nodes", "api", "Web_1", "g" * 63, "g" * 62 + "h"]
    return {
        "clusterName": random.choice(["a", "internal-shop.example.com", longest]),
        "network": {
            "zones": random.choice([1, 2, 3, [f"{REGION}c", f"{REGION}a"]]),
            "topology": random.choice(["public", "private"]),
            "plugin": random.choice(["vpc", "vpc", "calico", "cilium", "none"]),
        },
        "api": api,
        "masters": {"count": random.choice([1, 3, 5])},
        "apiServers": {"count": random.choice([0, 1, 2])},
        "etcd": {"main": etcd(), "events": {"enabled": True, **etcd()} if random.random() < 0.6 else {}},
        "nodeGroups": {key: {"minSize": 1} for key in random.sample(keys, random.randrange(4))},
    }


@pytest.mark.parametrize("name", STACK_NAMES)
def test_each_stack_builds_soundly(name):
    assert_sound(build_stack(name))


@pytest.mark.parametrize("seed", range(10))
def test_random_topologies_are_sound(seed):
    config = random_topology(Random(seed))
    assert_sound(build(**config), config["api"]["allowedCidrs"])


def test_the_audit_misses_no_rule_that_api_servers_need():
    program = build_stack("prod")
    rules = [
        rule
        for rule in program.all("SecurityGroupIngressRule")
        if re.search(r"api-server|load-balancer", rule.request.name)
    ]
    assert len(rules) >= 7
    for rule in rules:
        without = replace(program, resources=[other for other in program.resources if other is not rule])
        without.machines = program.machines
        assert audit.missing_paths(without), rule


@pytest.mark.parametrize("name", ["ha", "prod"])
def test_neither_workers_nor_the_internet_reach_etcd(name):
    program = build_stack(name)
    paths = audit.Paths(program)
    workers = [m.security_groups for m in program.machines.values() if m.settings["role"] == "worker"]
    for cluster in ("main", "events"):
        hosts = [program.at(member["address"]) for member in program.etcd_members(cluster).values()]
        assert len({host.template["name"] for host in hosts}) == 3
        for source, host, port in product([*workers, "192.0.2.1/32"], hosts, audit.member_ports(cluster)):
            assert not paths.allows(source, host.security_groups, port)


def test_masters_are_spread_over_zones_with_their_volumes():
    program = build_stack("ha")
    groups = {group["launchTemplate"]["id"]: group for group in program.all("Group")}
    for cluster in ("main", "events"):
        zones = []
        for member in program.etcd_members(cluster).values():
            zones.append(program.by_id[member["volumeId"]]["availabilityZone"])
            assert groups[program.at(member["address"]).template.id]["availabilityZones"] == zones[-1:]
        assert sorted(zones) == [REGION + letter for letter in "abc"]


def test_private_subnets_leave_through_nat_and_have_no_public_address():
    program = build_stack("prod")
    tables = {link["subnetId"]: link["routeTableId"] for link in program.all("RouteTableAssociation")}
    routes = {route["routeTableId"]: route.inputs for route in program.all("Route")}
    for subnet in {interface["subnetId"] for interface in program.all("NetworkInterface")}:
        edge = program.by_id[routes[tables[subnet]]["natGatewayId"]]["subnetId"]
        assert program.by_id[edge]["availabilityZone"] == program.by_id[subnet]["availabilityZone"]
        assert "gatewayId" in routes[tables[edge]]
        assert tables[subnet] in program.one("VpcEndpoint")["routeTableIds"]
    assert all("gatewayId" in routes[tables[subnet]] for subnet in program.one("LoadBalancer")["subnets"])
    assert not any("networkInterface" in address.inputs for address in program.all("Eip"))
    [interface] = program.machines["nodes-batch"].template["networkInterfaces"]
    assert interface["associatePublicIpAddress"] == "false"


def test_events_off_leaves_no_resource_port_or_flag():
    def traces(program):
        texts = [machines.user_data for machines in program.machines.values()]
        for resource in program.resources:
            shown = {key: value for key, value in resource.inputs.items() if key != "contentBase64"}
            texts.append(resource.urn + json.dumps(shown))
        return set(re.findall(r"\b(events|2381|2382|etcd-servers-overrides)\b", "\n".join(texts)))

    assert traces(build_stack("dev")) == set()
    assert traces(build_stack("ha")) == {"events", "2381", "2382", "etcd-servers-overrides"}


def test_api_server_nodes_run_nothing_else_and_dial_etcd_by_name():
    program = build_stack("prod")
    server = program.machines["api-server-1"]
    assert not {"controllerManager", "scheduler"} & server.kubeadm.keys()
    assert server.etcd_urls == {
        cluster: [f"https://etcd-{cluster}-{index}.etcd.keelson.internal:{port}" for index in range(3)]
        for cluster, port in (("main", 2379), ("events", 2381))
    }
    assert not any("apiserver-count" in machines.user_data for machines in program.machines.values())


def readable_keys(program, group):
    role = program.by_id[program.machines[group].template["iamInstanceProfile"]["arn"]]["role"]
    patterns = [
        pattern.partition("/")[2]
        for policy in program.all("RolePolicy")
        if policy["role"] == role
        for statement in json.loads(policy["policy"])["Statement"]
        if statement["Effect"] == "Allow"
        and any(fnmatchcase("s3:GetObject", action) for action in statement["Action"])
        for pattern in statement["Resource"]
    ]
    keys = [key for key, text in program.objects.items() if "PRIVATE KEY" in (text or "")]
    assert not any(fnmatchcase("keys.json", pattern) for pattern in patterns)
    return {key.rpartition("/")[2] for key in keys if any(fnmatchcase(key, pattern) for pattern in patterns)}


def test_each_role_reads_only_the_keys_that_it_needs():
    program = build_stack("prod")
    assert readable_keys(program, "nodes-batch") == set()
    assert readable_keys(program, "api-server-0") == {"service-account.key"}
    assert readable_keys(program, "etcd-events-0") == {"etcd-ca.key"}
    authorities = {"kubernetes-ca.key", "front-proxy-ca.key", "etcd-ca.key"}
    assert readable_keys(program, "master-0") == {"service-account.key", *authorities}


@pytest.mark.parametrize(("stack", "taints"), [("single", []), ("dev", ["control-plane:NoSchedule"])])
def test_masters_are_schedulable_only_if_their_taints_are_emptied(stack, taints):
    config = json.loads(build_stack(stack).objects[layout.group_config("master-0")])
    found = [f"{taint['key']}:{taint['effect']}" for taint in config["taints"]]
    assert found == [f"node-role.kubernetes.io/{taint}" for taint in taints]


def etcd_layout(masters, main, events):
    def cluster(where):
        return (
            {"placement": "masters"} if where == "stacked" else {"placement": "dedicated", "members": where}
        )

    etcd = {"main": cluster(main), "events": {"enabled": True, **cluster(events)} if events else {}}
    return build(masters={"count": masters}, apiServers={"count": 1}, etcd=etcd, network={"zones": 2})


@pytest.fixture(scope="module")
def layouts():
    shapes = [
        (1, "stacked", None),
        (3, "stacked", "stacked"),
        (3, "stacked", 1),
        (1, 3, "stacked"),
        (1, 1, 3),
    ]
    return [etcd_layout(*shape) for shape in shapes]


def test_a_change_of_etcd_layout_replaces_no_volume_interface_or_authority(layouts):
    def lasting(program):
        kinds = ("Volume", "NetworkInterface", "Eip", "PrivateKey", "SelfSignedCert", "Bucket")
        return {
            (kind, found.inputs.get("tags", {}).get("Name") or found.request.name): (found.urn, found.inputs)
            for kind in kinds
            for found in program.all(kind)
        }

    for old, new in permutations(map(lasting, layouts), 2):
        common = old.keys() & new.keys()
        assert ("NetworkInterface", "shop-master-0") in common
        assert {key: old[key] for key in common} == {key: new[key] for key in common}


def test_old_and_new_etcd_members_can_talk_during_a_change(layouts):
    for (old, new), cluster in product(permutations(layouts, 2), ("main", "events")):
        paths = audit.Paths(old, new)
        hosts = [
            p.at(m["address"]).security_groups for p in (old, new) for m in p.etcd_members(cluster).values()
        ]
        for (one, other), port in product(permutations(hosts, 2), audit.member_ports(cluster)):
            assert paths.allows(one, other, port)


def test_a_change_of_etcd_layout_edits_no_rule_or_grant_in_place(layouts):
    """Pulumi updates before the roll and deletes after it, so an edit would cut off a departing member."""
    for old, new in permutations(layouts, 2):
        for resource in [*old.all("SecurityGroupIngressRule"), *old.all("RolePolicy")]:
            assert new.by_id.get(resource.id, resource).inputs == resource.inputs
