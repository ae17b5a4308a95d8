"""From a world to a router's rules, DNS answers, metadata and a load balancer's paths."""

from dataclasses import replace
from ipaddress import ip_network

import pytest

from keelson_sandbox.errors import SandboxError
from keelson_sandbox.hosts import addresses, balancer, firewall, metadata, names, supervisor
from keelson_sandbox.hosts.view import VpcView
from keelson_sandbox.world import (
    HealthCheck,
    Instance,
    Interface,
    Listener,
    LoadBalancer,
    Record,
    Rule,
    SecurityGroup,
    Subnet,
    Vpc,
    World,
)

VPC = Vpc("vpc-1", "eu-west-1", "10.0.0.0/16", True)
SUBNETS = (
    Subnet("public", "vpc-1", "10.0.0.0/24", "a", "internet", None, False),
    Subnet("private", "vpc-1", "10.0.1.0/24", "b", "nat", "198.18.0.9", True),
    Subnet("isolated", "vpc-1", "10.0.2.0/24", "c", None, None, False),
)
LINK = addresses.link_name("eni-10.0.0.10")
DROP = [{"drop": None}]


def interface(address="10.0.0.10", **changes):
    subnet = SUBNETS[int(address.split(".")[2])].id
    plain = Interface(f"eni-{address}", subnet, "02:00:00:00:00:01", address, (), None, ("sg-1",), True)
    return replace(plain, **changes)


def instance(address="10.0.0.10", **changes):
    dns_name = f"ip-{address.replace('.', '-')}.eu-west-1.compute.internal"
    eni = interface(address, **changes)
    return Instance(
        f"i-{address}", "web", "eu-west-1", "t3.small", "ami-1", dns_name, eni, b"", None, True, 1, 0
    )


def view(*instances, ingress=()):
    return VpcView.of(World((VPC,), SUBNETS, (SecurityGroup("sg-1", ingress, ()),), instances), VPC)


def chain(name, vpc_view, cut_zones=()):
    rules = [each["rule"] for each in firewall.router_ruleset(vpc_view, cut_zones, False) if "rule" in each]
    return [rule["expr"] for rule in rules if rule["chain"] == name]


def matched(rule):
    """The values that a rule compares with, with sets of ranges as text."""
    values = [statement["match"]["right"] for statement in rule if "match" in statement]
    return [
        ["{addr}/{len}".format(**each["prefix"]) for each in value["set"]]
        if isinstance(value, dict) and "set" in value
        else value
        for value in values
    ]


def test_a_group_without_rules_lets_nothing_in_or_out():
    assert chain(f"to-{LINK}", view(instance())) == [DROP]
    assert chain(f"from-{LINK}", view(instance())) == [DROP]


def test_a_group_reference_covers_its_members_prefixes_and_nobody_else():
    members = instance(prefixes=("10.0.0.32/28",)), instance("10.0.1.5", security_groups=("sg-2",))
    rule, last = chain(f"to-{LINK}", view(*members, ingress=(Rule("tcp", (2379, 2380), (), ("sg-1",)),)))
    assert matched(rule) == [["10.0.0.10/32", "10.0.0.32/28"], 6, {"range": [2379, 2380]}]
    assert last == DROP


def test_a_reference_to_an_empty_group_admits_nobody():
    assert chain(f"to-{LINK}", view(instance(), ingress=(Rule("-1", None, (), ("sg-2",)),))) == [DROP]


@pytest.mark.parametrize(
    ("protocol", "ports", "expected"),
    [("-1", None, []), ("udp", (53, 53), [17, 53]), ("icmp", (8, -1), [1, 8]), ("4", (0, 0), [4])],
)
def test_protocols_and_overlapping_ranges(protocol, ports, expected):
    rule = Rule(protocol, ports, ("10.0.0.0/8", "10.1.0.0/16", "::/0"), ())
    assert matched(chain(f"to-{LINK}", view(instance(), ingress=(rule,)))[0]) == [["10.0.0.0/8"], *expected]


def test_only_a_route_leads_out_and_only_a_public_subnet_leads_in():
    vpc = view(
        instance(public_address="198.18.0.1"),
        instance("10.0.0.11"),
        instance("10.0.2.10", public_address="198.18.0.2"),
    )
    assert [(matched(rule)[1:], rule[-1]) for rule in chain("postrouting", vpc)] == [
        ([["10.0.1.0/24"], addresses.S3], {"masquerade": None}),
        ([["10.0.1.0/24"]], {"snat": {"addr": "198.18.0.9"}}),
        (["10.0.0.10"], {"snat": {"addr": "198.18.0.1"}}),
    ]
    assert [matched(rule) for rule in chain("prerouting", vpc)] == [["uplink", "198.18.0.1"]]


def test_a_cut_zone_loses_its_open_connections_too():
    first, second, *_ = chain("forward", view(instance(), instance("10.0.1.5")), cut_zones={"a"})
    assert (matched(first), first[-1:]) == (matched(second), second[-1:]) == ([LINK], DROP)


def test_without_the_source_check_a_machine_still_cannot_ask_for_anothers_metadata():
    check = [LINK, ["10.0.0.10/32"]]
    assert check in map(matched, chain("forward", view(instance())))
    assert check not in map(matched, chain("forward", view(instance(checks_source=False))))
    assert check in map(matched, chain("input", view(instance(checks_source=False))))


def test_no_service_has_a_link_local_address():
    for address in (addresses.METADATA, addresses.AWS_APIS, addresses.S3, addresses.MIRROR):
        assert ip_network(address).subnet_of(ip_network("198.19.0.0/16"))


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("API.example.com.", ("10.0.0.10",), ("198.18.0.1",)),
        ("etcd.example.com", ("10.0.1.5",), None),
        ("a.b.apps.example.com", ("198.18.0.2",), ("198.18.0.2",)),
        ("ip-10-0-0-10.eu-west-1.compute.internal", ("10.0.0.10",), None),
        ("my.bucket.s3.eu-west-1.amazonaws.com", (addresses.S3,), (addresses.S3,)),
        ("ec2.eu-west-1.amazonaws.com", (addresses.AWS_APIS,), (addresses.AWS_APIS,)),
        ("dl.k8s.io", (addresses.MIRROR,), (addresses.MIRROR,)),
        ("gone-123.elb.eu-west-1.amazonaws.com", None, None),
        ("example.org", None, None),
    ],
)
def test_names_resolve_by_where_the_question_comes_from(name, inside, outside):
    records = (
        Record("api.example.com", ("198.18.0.1",), None),
        Record("api.example.com", ("10.0.0.10",), ("vpc-1",)),
        Record("etcd.example.com", ("10.0.1.5",), ("vpc-1",)),
        Record("*.apps.example.com", ("198.18.0.2",), None),
    )
    world = World((VPC,), SUBNETS, instances=(instance(),), records=records)
    assert names.look_up(name, world, [VPC], ["dl.k8s.io"]) == inside
    assert names.look_up(name, world, [], ["dl.k8s.io"]) == outside


def test_metadata_lists_folders_and_leaves_out_what_an_instance_lacks():
    def read(path, **changes):
        return metadata.read(path, metadata.documents(instance(**changes), view()))

    prefix = "meta-data/network/interfaces/macs/02:00:00:00:00:01/ipv4-prefix"
    assert read(prefix, prefixes=("10.0.0.32/28", "10.0.0.48/28")) == b"10.0.0.32/28\n10.0.0.48/28"
    assert read("meta-data/network/interfaces/macs") == b"02:00:00:00:00:01/"
    assert read("meta-data/placement") == b"availability-zone\nregion"
    assert [read(prefix), read("meta-data/public-ipv4"), read("user-data")] == [None] * 3


@pytest.mark.parametrize(
    ("cross_zone", "expected"),
    [(False, {"10.0.0.5"}), (True, {"10.0.0.5", "10.0.1.5"})],
)
def test_a_load_balancer_reaches_only_targets_in_its_own_zones(cross_zone, expected):
    check = HealthCheck("TCP", None, None, 10, 5, 2, 2)
    listener = Listener(443, None, (("10.0.0.10", 6443), ("10.0.2.10", 6443)), False, check, "arn", False)
    nlb = LoadBalancer("arn", "name", (interface("10.0.0.5"), interface("10.0.1.5")), cross_zone, (listener,))
    assert balancer.target_routes(nlb, listener, view()) == {(node, "10.0.0.10", 6443) for node in expected}


def test_a_name_that_several_instances_share_is_refused():
    both = (instance(), instance("10.0.1.5"))
    assert supervisor.find("10.0.1.5", both) == both[1]
    with pytest.raises(
        SandboxError, match=r"Several instances are called 'web'.*i-10\.0\.0\.10.*i-10\.0\.1\.5"
    ):
        supervisor.find("web", both)
