"""Limits on counts and sizes, which are too long to write as verdicts: each at its edge, and one beyond."""

import pytest

from pulumi_keelson.spec.machines import machine_type
from pulumi_keelson.spec.readers.statements import policy_size
from pulumi_keelson.spec.tables import table
from tests.spec.support import assert_verdict

VPC = {"vpcId": "vpc-0123abcd", "cidr": "10.0.0.0/16", "subnets": {"eu-west-1a": {"id": "subnet-0123abcd"}}}
ALIKE = [
    one.name
    for one in map(machine_type, table("machines"))
    if one.nitro and one.architecture == "amd64" and one.vcpus >= 4
]


def tags(count, prefix="t"):
    return {f"{prefix}{index}": "a" for index in range(count)}


def policies(count):
    return [f"arn:aws:iam::aws:policy/P{index}" for index in range(count)]


def statements(characters):
    def padded(length):
        return [{"Effect": "Allow", "Action": "s3:*", "Resource": f"arn:aws:s3:::{'a' * length}"}]

    return padded(characters - policy_size(padded(0)))


def ssh_ranges(count):
    return {"sshKeyName": "ops", "sshCidrs": [f"10.{index}.0.0/16" for index in range(count)]}


def web(**settings):
    return {"nodeGroups": {"web": settings}}


def auto_scaling_groups(count):
    """Beside `web` and three masters."""
    return {
        "masters": {"count": 3},
        "nodeGroups": {f"g{index}": {"minSize": 0} for index in range(count - 4)},
    }


AUTOSCALED = {"addons": {"clusterAutoscaler": {"enabled": True}}}
LIMITS = [
    (lambda n: {"tags": tags(n)}, 40, "error tags: comes to 41 tags"),
    (lambda n: {"tags": tags(30)} | web(tags=tags(n, "w")), 10, "error nodeGroups.web.tags: 41 tags with"),
    (lambda n: {"tags": {"a": "b" * n}}, 256, "error tags.a: its value has 257"),
    (lambda n: {"tags": {"a" * n: "b"}}, 128, f"error tags.{'a' * 129}: its key has 129"),
    (lambda n: web(iamPolicies=policies(n)), 10, "warning nodeGroups.web.iamPolicies: has 11"),
    (lambda n: web(iamStatements=statements(n)), 6740, "error nodeGroups.web.iamStatements: 6,741"),
    (lambda n: {"masters": {"iamStatements": statements(n)}}, 5240, "error masters.iamStatements: 5,241"),
    (
        lambda n: {"iam": {"serviceAccounts": {"a": {"iamStatements": statements(n)}}}},
        10_240,
        "error iam.serviceAccounts.a.iamStatements: 10,241",
    ),
    (lambda n: web(otherMachineTypes=ALIKE[:n]), 39, "error nodeGroups.web.otherMachineTypes: 41 types"),
    (lambda n: {"access": ssh_ranges(n)}, 50, "error access.sshCidrs: has 51"),
    (lambda n: {"access": ssh_ranges(n), "api": {"loadBalancer": "none"}}, 49, "error access.sshCidrs: 49"),
    (lambda n: AUTOSCALED | web(minSize=0, labels=tags(n)), 40, "warning nodeGroups.web: grow it from 0"),
    (auto_scaling_groups, 500, "warning nodeGroups: that makes 501 auto-scaling groups"),
]


@pytest.mark.parametrize(("settings", "limit", "verdict"), LIMITS, ids=[row[2][:40] for row in LIMITS])
def test_limit(settings, limit, verdict):
    assert_verdict(settings(limit), "ok")
    assert_verdict(settings(limit + 1), verdict)


@pytest.mark.parametrize(("count", "kind"), [(14, "warning"), (15, "error")])
def test_security_groups_beyond_any_quota_are_refused(count, kind):
    settings = {"network": VPC} | web(securityGroups=[f"sg-{index:08x}" for index in range(count)])
    assert_verdict(settings, f"{kind} nodeGroups.web.securityGroups: that makes {count + 2}")


def test_a_policy_is_measured_without_white_space():
    assert policy_size([{"Effect": "Deny"}]) == len(
        '{"Version":"2012-10-17","Statement":[{"Effect":"Deny"}]}'
    )
