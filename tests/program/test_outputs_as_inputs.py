"""A spec that holds outputs of the program's own resources, where it takes ids and ARNs."""

import pulumi
import pulumi_aws as aws
import pytest
from pulumi.runtime import rpc
from pydantic import ValidationError

from pulumi_keelson import Cluster, ClusterArgs, ClusterSpec
from pulumi_keelson.operations import engine, lookups
from pulumi_keelson.operations.providers import GuardProvider
from pulumi_keelson.spec import changes
from tests.program import rig
from tests.program.test_cluster import needed_by
from tests.render.specs import ACCOUNT, REGION

KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/1111-2222"
POLICY = f"arn:aws:iam::{ACCOUNT}:policy/reads"


def spec_with(wrap):
    """Return a spec in which `wrap` has been applied to every kind of value that may be an output."""
    statement = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": [wrap("arn:aws:s3:::assets/*")]}
    grants = {"iamPolicies": [wrap(POLICY)], "iamStatements": [statement]}
    subnets = {f"{REGION}a": {"id": wrap("subnet-0000000a"), "edgeId": wrap("subnet-0000001a")}}
    return ClusterSpec.model_validate(
        {
            "clusterName": "shop",
            "region": REGION,
            "kubernetesVersion": "1.34.3",
            "network": {"vpcId": wrap("vpc-0123abcd"), "topology": "private", "subnets": subnets},
            "api": {
                "publicName": "api.example.com",
                "certificateArn": wrap(f"arn:aws:acm:{REGION}:{ACCOUNT}:certificate/1111-2222"),
            },
            "masters": {"securityGroups": [wrap("sg-0000000b"), wrap("sg-0000000a")]},
            "nodeGroups": {"web": {"maxSize": 2, "securityGroups": [wrap("sg-0000000c")], **grants}},
            "iam": {"permissionsBoundary": wrap(f"{POLICY}-only"), "serviceAccounts": {"reader": grants}},
            "addons": {"ebsCsi": {"enabled": True}},
            "security": {"kmsKeyArn": wrap(KEY)},
        }
    )


def build(wrap, **options):
    return rig.run({"aws:region": REGION}, lambda: Cluster("shop", ClusterArgs(spec_with(wrap))), **options)


def unordered(value):
    """Security groups come in another order when they are outputs, and AWS keeps them as a set."""
    if isinstance(value, dict):
        return {
            key: sorted(item) if key == "securityGroups" else unordered(item) for key, item in value.items()
        }
    return [unordered(item) for item in value] if isinstance(value, list) else value


def test_outputs_build_what_plain_values_do():
    plain, deferred = build(str), build(pulumi.Output.from_input)
    assert deferred.by_id.keys() == plain.by_id.keys()
    for name, resource in plain.by_id.items():
        assert unordered(deferred.by_id[name].inputs) == unordered(resource.inputs), name


def test_a_preview_passes_on_what_it_does_not_know_as_unknown():
    program = build(lambda value: aws.sqs.Queue(value.replace(":", "-")).id, preview=True)
    assert not [found for found in program.resources if "<output" in str(found.inputs) + found.urn]
    assert {volume["kmsKeyId"] for volume in program.all("Volume")} == {rpc.UNKNOWN}
    assert program.one("Guard")["facts"]["network.vpcId"] == rpc.UNKNOWN
    assert program.one("Guard")["facts"]["clusterName"] == "shop"


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        (KEY, "alias/shop", r"security\.kmsKeyArn: .*not an alias"),
        (KEY, KEY.replace(REGION, "us-east-1"), r"security\.kmsKeyArn: .*us-east-1"),
        ("sg-0000000c", None, r"nodeGroups\.web\.securityGroups"),
    ],
)
def test_an_output_is_checked_before_anything_is_made(right, wrong, error):
    registered = []
    with pytest.raises(pulumi.RunError, match=error):
        build(lambda value: pulumi.Output.from_input(wrong if value == right else value), into=registered)
    assert [found for found in registered if found.request.custom] == []


def test_a_subnet_is_looked_up_before_anything_is_put_in_the_vpc():
    registered, absent = [], f"subnet-{rig.ABSENT}"
    with pytest.raises(pulumi.RunError, match=f"has no subnet {absent}"):
        build(
            lambda value: pulumi.Output.from_input(value.replace("subnet-0000000a", absent)), into=registered
        )
    assert not {found.kind for found in registered} & {"SecurityGroup", "NetworkInterface", "Group"}


def test_nothing_in_an_existing_vpc_is_touched_before_the_guard_agrees():
    program = build(str)
    guard = program.one("Guard").urn
    assert [found for found in program.by_id.values() if guard not in needed_by(program, found)] == []


def test_an_output_is_refused_where_the_spec_needs_a_plain_value():
    def program():
        ClusterSpec(cluster_name=pulumi.Output.from_input("shop"), region=REGION, kubernetes_version="1.34.3")

    with pytest.raises(ValidationError, match="output"):
        rig.run({}, program)


def test_the_guard_warns_of_an_unknown_id_and_refuses_it_once_it_is_known_to_differ(monkeypatch):
    warnings = []
    monkeypatch.setattr(engine, "warn", warnings.append)
    monkeypatch.setattr(lookups, "completed_facts", lambda properties: None)
    facts = changes.facts(spec_with(str))

    def failures(vpc_id):
        news = {"facts": facts | {"network.vpcId": vpc_id}, "location": {}}
        return [
            found.reason for found in GuardProvider().check({"facts": facts, "location": {}}, news).failures
        ]

    assert failures(rpc.deserialize_property(rpc.UNKNOWN, keep_unknowns=True)) == []
    assert [warning.split()[0] for warning in warnings] == ["network.vpcId"]
    assert [reason.split(":")[0] for reason in failures("vpc-0000ffff")] == ["network.vpcId"]
