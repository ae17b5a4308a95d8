"""The changes of VPC, subnets, key and architecture that a running cluster refuses, and those it takes."""

import json

import pytest

from pulumi_keelson.spec.changes import facts, irreversible, refusals
from tests.spec.support import load

A, B = "eu-west-1a", "eu-west-1b"
ONE, TWO, THREE = (f"subnet-0000000{digit}" for digit in "123")
INTERNAL = {"api": {"loadBalancer": "internal"}}
SPOT = {"spot": {"enabled": True}}


def private(**settings):
    return {"network": {"topology": "private", **settings}}


def existing(vpc="vpc-0000000a", **zone):
    return private(vpcId=vpc, cidr="10.0.0.0/16", subnets={A: {"id": ONE, "edgeId": TWO} | zone})


def key(name):
    return {"security": {"kmsKeyArn": f"arn:aws:kms:eu-west-1:123456789012:key/{name}"}}


def web(machine_type, **settings):
    return {"nodeGroups": {"web": {"machineType": machine_type, **settings}}}


DEFAULT_RANGES = {
    B: {"cidr": "10.0.32.0/19", "edgeCidr": "10.0.0.0/22"},
    A: {"cidr": "10.0.64.0/19", "edgeCidr": "10.0.4.0/22"},
}


@pytest.mark.parametrize(
    ("before", "after", "path"),
    [
        (existing(), existing("vpc-0000000b", id=THREE), "network.vpcId"),
        (private(zones=[A]), existing(), "network.vpcId"),
        (existing(), existing(id=THREE), "network.subnets"),
        (existing(), existing(edgeId=THREE), "network.subnets"),
        (existing(), existing(cidr="10.0.0.0/20"), None),
        (existing(edgeId=None) | INTERNAL, existing(), None),
        (private(zones=[B, A]), private(zones=[B, A], subnets=DEFAULT_RANGES), None),
        (private(zones=[A, B]), private(subnets=DEFAULT_RANGES), "network.subnets"),
        (private(zones=2), private(zones=[B, A], subnets=DEFAULT_RANGES), "network.zones"),
        (private(zones=[A]), private(subnets={A: {"edgeCidr": "10.0.0.0/24"}}), "network.subnets"),
        (private(), private(natGateways="single"), None),
        ({}, key("a"), "security.kmsKeyArn"),
        (key("a"), key("b"), "security.kmsKeyArn"),
        (key("a"), {}, "security.kmsKeyArn"),
        (web("m6i.large"), web("m6g.large"), None),
        (web("m6i.large"), web("m5.large", **SPOT), None),
        (web("m6i.large"), web("m6g.large", **SPOT), "nodeGroups.web.machineType"),
        (web("m6i.large", otherMachineTypes=["m5.large"]), web("m6g.large"), "nodeGroups.web.machineType"),
        ({}, {"nodeGroups": {"new": {"machineType": "m6g.large", **SPOT}}}, None),
    ],
)
def test_change(before, after, path):
    stored, wanted = json.loads(json.dumps(facts(load(before).spec))), facts(load(after).spec)
    found = refusals(stored, wanted)
    assert {finding.path for finding in found} == ({path} if path else set())
    assert irreversible(stored, wanted) == found
