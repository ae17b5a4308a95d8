"""The real Pulumi, through the bridge, against the emulated account."""

import json
import subprocess

import pytest

from keelson_sandbox.operator import home
from keelson_sandbox.providers.shapes import pulumi_names
from keelson_sandbox.providers.values import format_path, keep_old, parse_path
from tests.sandbox.operator_rig import make_project, operating

PROGRAM = """
    import pulumi, pulumi_aws as aws, pulumi_tls as tls

    config = pulumi.Config()
    key = tls.PrivateKey("key", algorithm="ECDSA")
    vpc = aws.ec2.Vpc(
        "vpc",
        cidr_block="10.9.0.0/16",
        tags={"team": config.require("team"), "owner": "pulumi"},
        opts=pulumi.ResourceOptions(ignore_changes=['tags["owner"]']),
    )
    subnet = aws.ec2.Subnet("subnet", vpc_id=vpc.id, cidr_block=config.require("range"))
    bucket = aws.s3.Bucket("keys", tags={"team": config.require("team")})
    aws.s3.BucketObjectv2("key", bucket=bucket.id, key="key.pem", content=key.private_key_pem)
    pulumi.export("vpc", vpc.id)
    pulumi.export("subnet", subnet.id)
    pulumi.export("bucket", bucket.bucket)
    pulumi.export("account", aws.get_caller_identity().account_id)
"""
STACK = """\
config:
  aws:region: eu-west-1
  aws:defaultTags: {tags: {stage: test}}
  life:team: web
  life:range: 10.9.1.0/24
"""
# The VPC is made first, and its attribute set afterwards.
HALF_MADE = """
    import pulumi_aws as aws

    aws.ec2.Vpc("vpc", cidr_block="10.8.0.0/16", enable_dns_hostnames=True)
"""
ATTACHED = """
    import pulumi_aws as aws

    vpc = aws.ec2.Vpc("vpc", cidr_block="10.7.0.0/16")
    subnet = aws.ec2.Subnet("subnet", vpc_id=vpc.id, cidr_block="10.7.0.0/24")
    debian = {"name": "name", "values": ["debian-13-amd64-*"]}
    image = aws.ec2.get_ami(owners=["136693071363"], filters=[debian], most_recent=True)
    template = aws.ec2.LaunchTemplate("nodes", image_id=image.id, instance_type="m6i.large")
    group = aws.autoscaling.Group(
        "nodes", min_size=0, max_size=1, vpc_zone_identifiers=[subnet.id], launch_template={"id": template.id}
    )
    targets = aws.lb.TargetGroup("web", vpc_id=vpc.id, protocol="TCP", port=30080)
    aws.autoscaling.Attachment("web", autoscaling_group_name=group.name, lb_target_group_arn=targets.arn)
"""


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    with operating(tmp_path_factory.mktemp("bridge")) as operator:
        yield operator


def vpcs(operator, cidr):
    return [vpc for vpc in operator.client("ec2").describe_vpcs()["Vpcs"] if vpc["CidrBlock"] == cidr]


def tags(operator):
    return {tag["Key"]: tag["Value"] for tag in vpcs(operator, "10.9.0.0/16")[0]["Tags"]}


@pytest.mark.slow
def test_resources_are_created_refreshed_updated_replaced_and_destroyed(operator, tmp_path):
    project = make_project(tmp_path, "life", PROGRAM, STACK)
    operator.pulumi("up", "--yes", "-s", "dev", cwd=project)
    first = operator.outputs(project)
    assert first["account"] == "123456789012"
    assert first["bucket"].startswith("keys-")
    assert tags(operator) == {"stage": "test", "team": "web", "owner": "pulumi"}
    assert "PRIVATE KEY" not in (home.checkpoints("life") / "dev.json").read_text()

    drift = [{"Key": "owner", "Value": "someone"}, {"Key": "stray", "Value": "x"}]
    operator.client("ec2").create_tags(Resources=[first["vpc"]], Tags=drift)
    operator.pulumi("refresh", "--yes", "--skip-preview", cwd=project)
    changes = ("-c", "team=shop", "-c", "range=10.9.2.0/24")
    steps = json.loads(operator.pulumi("preview", "--json", *changes, cwd=project).stdout)["steps"]
    planned = {(step["op"], path) for step in steps for path in step.get("detailedDiff") or ()}
    assert {("update", "tags.team"), ("update", "tags.stray"), ("replace", "cidrBlock")} <= planned
    assert ("update", "tags.owner") not in planned

    operator.pulumi("up", "--yes", "--skip-preview", cwd=project)
    second = operator.outputs(project)
    assert tags(operator) == {"stage": "test", "team": "shop", "owner": "someone"}
    assert {name for name in first if first[name] != second[name]} == {"subnet"}

    operator.pulumi("destroy", "--yes", "--skip-preview", cwd=project)
    assert not vpcs(operator, "10.9.0.0/16")


@pytest.mark.slow
def test_what_a_failed_creation_leaves_is_kept_in_the_state(operator, tmp_path, monkeypatch):
    project = make_project(tmp_path, "half", HALF_MADE)
    monkeypatch.setattr(operator, "refused", b"Action=ModifyVpcAttribute")
    failed = operator.pulumi("up", "--yes", "--skip-preview", "-s", "dev", cwd=project, check=False)
    assert "refused by the test" in failed.stdout
    (half_made,) = vpcs(operator, "10.8.0.0/16")

    monkeypatch.undo()
    operator.pulumi("up", "--yes", "--skip-preview", "--refresh", cwd=project)
    assert [vpc["VpcId"] for vpc in vpcs(operator, "10.8.0.0/16")] == [half_made["VpcId"]]
    setting = operator.client("ec2").describe_vpc_attribute(
        VpcId=half_made["VpcId"], Attribute="enableDnsHostnames"
    )
    assert setting["EnableDnsHostnames"]["Value"]


@pytest.mark.slow
@pytest.mark.long
def test_the_provider_attaches_a_target_group_and_finds_it_unchanged(operator, tmp_path):
    project = make_project(tmp_path, "attached", ATTACHED)
    operator.pulumi("up", "--yes", "--skip-preview", "-s", "dev", cwd=project)
    [group] = operator.client("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
    [targets] = operator.client("elbv2").describe_target_groups()["TargetGroups"]
    assert (group["TargetGroupARNs"], targets["TargetType"]) == ([targets["TargetGroupArn"]], "instance")
    operator.pulumi("refresh", "--yes", "--skip-preview", cwd=project)
    operator.pulumi("preview", "--expect-no-changes", cwd=project)
    operator.pulumi("destroy", "--yes", "--skip-preview", cwd=project)
    assert operator.client("elbv2").describe_target_groups()["TargetGroups"] == []


@pytest.mark.parametrize("endpoint", ["", "http://127.0.0.1:1"])
@pytest.mark.slow
def test_the_aws_plugin_refuses_any_endpoint_but_the_sandboxs(operator, endpoint):
    (plugin,) = home.pulumi_home().glob("plugins/*/pulumi-resource-aws")
    environment = operator.environment | {"AWS_ENDPOINT_URL": endpoint}
    refused = subprocess.run(
        [plugin, "127.0.0.1:1"], env=environment, capture_output=True, text=True, timeout=60
    )
    assert refused.returncode == 1
    assert "serves only the sandbox" in refused.stderr


def test_a_plural_never_takes_the_name_of_another_attribute():
    names = pulumi_names(["tag", "tags", "alias", "inline_policy"], ["tags", "aliases", "inlinePolicies"])
    assert names == {"tags": "tags", "alias": "aliases", "inline_policy": "inlinePolicies"}


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("size", {"size": 1, "rules": [{"a.b": 2, "c": 2}]}),
        ('rules[0]["a.b"]', {"size": 2, "rules": [{"a.b": 1, "c": 2}]}),
        ("rules[*].c", {"size": 2, "rules": [{"a.b": 2}]}),
        ("absent.too", {"size": 2, "rules": [{"a.b": 2, "c": 2}]}),
    ],
)
def test_ignored_paths_keep_their_old_values(path, kept):
    old, new = {"size": 1, "rules": [{"a.b": 1}]}, {"size": 2, "rules": [{"a.b": 2, "c": 2}]}
    assert keep_old(old, new, parse_path(path)) == kept
    assert parse_path(format_path(parse_path(path))) == parse_path(path)
