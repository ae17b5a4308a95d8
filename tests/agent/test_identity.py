"""A machine's own idea of its name must be EC2's."""

import pytest

from pulumi_keelson.agent.metadata import ec2_name


@pytest.mark.parametrize(
    ("local", "region", "name"),
    [
        ("ip-10-0-0-5.eu-west-1.compute.internal", "eu-west-1", "ip-10-0-0-5.eu-west-1.compute.internal"),
        ("ip-10-0-0-5.corp.example.com lab.example.com", "us-east-1", "ip-10-0-0-5.ec2.internal"),
        ("i-0123abcd", "us-west-2", "i-0123abcd.us-west-2.compute.internal"),
    ],
)
def test_a_vpcs_own_domain_does_not_change_it(local, region, name):
    assert ec2_name(local, region) == name
