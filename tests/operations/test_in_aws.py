"""Identity, the guard and the clearing of leftovers, against the emulated APIs on loopback."""

import json
import sys
from contextlib import nullcontext
from dataclasses import asdict, replace
from unittest.mock import MagicMock

import pytest

from pulumi_keelson.operations import lookups, providers, records
from pulumi_keelson.operations.access import Aws, AwsAccess
from pulumi_keelson.operations.connection import ClusterConnection
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.leftovers import clear_network
from pulumi_keelson.operations.plan import Location
from pulumi_keelson.plan.group_facts import Launch, Shares
from pulumi_keelson.protocol import layout
from pulumi_keelson.spec.changes import facts
from tests.render.specs import NAMES, REGION, spec_of
from tests.sandbox.aws_rig import OPERATOR, serving_the_sdk, tagged

KEYS = {"aws:accessKey": OPERATOR[0], "aws:secretKey": OPERATOR[1]}
OWNED = {NAMES.kubernetes_tag: "owned"}


@pytest.fixture(scope="module")
def aws():
    with serving_the_sdk() as served:
        yield served


@pytest.fixture(scope="module")
def connection(aws):
    made = ClusterConnection.to(Location(**asdict(NAMES)), Aws(AwsAccess.from_config(KEYS), REGION), print)
    made.bucket.client.create_bucket(
        Bucket=NAMES.bucket, CreateBucketConfiguration={"LocationConstraint": REGION}
    )
    return made


def test_a_profile_wins_over_the_environment(aws, tmp_path, monkeypatch):
    file = tmp_path / "credentials"
    file.write_text(f"[ops]\naws_access_key_id = {OPERATOR[0]}\naws_secret_access_key = {OPERATOR[1]}\n")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIASOMEONEELSE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "other")
    config = {"aws:profile": "ops", "aws:sharedCredentialsFiles": json.dumps([str(file)])}
    assert Aws(AwsAccess.from_config(config), REGION).account == NAMES.account
    with pytest.raises(OperationFailed, match=r"Could not sign in to AWS: .*InvalidClientTokenId"):
        Aws(AwsAccess(), REGION)


@pytest.mark.parametrize(("config", "cause"), [({"aws:profile": "typo"}, "typo"), ({}, "credentials")])
def test_no_identity_is_a_plain_error(aws, config, cause):
    with pytest.raises(OperationFailed, match=f"Could not sign in to AWS: .*{cause}"):
        Aws(AwsAccess.from_config(config), REGION)


def test_a_role_without_any_credentials_to_assume_it_is_a_plain_error(aws):
    access = AwsAccess.from_config({"aws:assumeRoles": [{"roleArn": f"arn:aws:iam::{NAMES.account}:role/a"}]})
    with pytest.raises(OperationFailed, match="Could not sign in to AWS"):
        Aws(access, REGION)


def test_the_last_of_a_chain_of_roles_acts(aws):
    roles = [{"roleArn": f"arn:aws:iam::{NAMES.account}:role/{name}", "sessionName": "ci"} for name in "ab"]
    stored = AwsAccess.from_config(KEYS | {"aws:assumeRoles": json.dumps(roles)}).as_input()
    caller = Aws(AwsAccess.model_validate(stored), REGION).client("sts").get_caller_identity()
    assert caller["Arn"].endswith(":assumed-role/b/ci")


def test_another_account_is_refused(aws):
    elsewhere = Location(**asdict(replace(NAMES, account="9" * 12)))
    with pytest.raises(
        OperationFailed, match=f"account 999999999999, but Keelson would act in {NAMES.account}"
    ):
        ClusterConnection.to(elsewhere, Aws(AwsAccess.from_config(KEYS), REGION), print)


@pytest.fixture
def guard(connection, monkeypatch):
    monkeypatch.setattr(sys, "tracebacklimit", 1000, raising=False)  # a provider that fails lowers it
    monkeypatch.setattr(lookups, "connection_for", lambda properties: connection)

    def inputs(config):
        as_pulumi_has_them = json.loads(json.dumps(facts(spec_of(**config))), parse_int=float)
        return {"location": asdict(NAMES), "facts": as_pulumi_has_them}

    def check(completed, tried, wanted):
        connection.bucket.write(records.COMPLETED, None if completed is None else facts(spec_of(**completed)))
        failures = providers.GuardProvider().check(inputs(tried), inputs(wanted)).failures
        return [failure.reason.partition(":")[0] for failure in failures]

    return check


OLD, MIDDLE, NEW = ({"kubernetesVersion": version} for version in ("1.32.3", "1.33.4", "1.34.3"))


@pytest.mark.parametrize(
    ("completed", "tried", "wanted", "refused"),
    [
        (OLD, MIDDLE, OLD, []),
        (MIDDLE, MIDDLE, OLD, ["kubernetesVersion"]),
        (OLD, MIDDLE, NEW, ["kubernetesVersion"]),
        (MIDDLE, MIDDLE, NEW, []),
        (None, NEW, OLD, []),
        (None, {}, {"clusterName": "other"}, ["clusterName"]),
        ({}, {"etcd": {"main": {"volumeSize": 40}}}, {}, ["etcd.main.volumeSize"]),
    ],
)
def test_the_guard_judges_by_the_last_completed_change(guard, completed, tried, wanted, refused):
    assert guard(completed, tried, wanted) == refused


def test_the_guard_lets_a_first_update_go_on_that_made_no_bucket(guard, connection, monkeypatch):
    monkeypatch.setattr(connection.bucket, "write", lambda key, document: None)
    monkeypatch.setattr(connection.bucket, "name", "never-made")
    assert guard(None, NEW, OLD) == []


class Network:
    def __init__(self, aws, connection, classic):
        self.aws, self.connection, self.classic, self.elb = aws, connection, classic, aws.client("elbv2")
        aws.vpc = aws.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        self.subnet = aws.subnet()

    def group(self, name, **tags):
        made = self.aws.security_group(name)
        self.aws.ec2.create_tags(Resources=[made], Tags=tagged("", **tags)[0]["Tags"])
        return made

    def interface(self, **tags):
        specifications = tagged("network-interface", **tags)
        made = self.aws.interface(self.subnet, Description="a database", TagSpecifications=specifications)
        return made["NetworkInterfaceId"]

    def balancer(self, name, **tags):
        shared = {"Name": name, "Tags": tagged("", **tags)[0]["Tags"]}
        self.elb.create_load_balancer(Type="network", Scheme="internal", Subnets=[self.subnet], **shared)
        self.elb.create_target_group(Protocol="TCP", Port=80, TargetType="ip", VpcId=self.aws.vpc, **shared)

    def left(self):
        here = {"Filters": [{"Name": "vpc-id", "Values": [self.aws.vpc]}]}
        groups = self.aws.ec2.describe_security_groups(**here)["SecurityGroups"]
        balancers = self.elb.describe_load_balancers()["LoadBalancers"]
        balancers += self.elb.describe_target_groups()["TargetGroups"]
        interfaces = self.aws.ec2.describe_network_interfaces(**here)["NetworkInterfaces"]
        return {
            *(group["GroupName"] for group in groups),
            *(
                b.get("LoadBalancerName") or b["TargetGroupName"]
                for b in balancers
                if b["VpcId"] == self.aws.vpc
            ),
            *(found["NetworkInterfaceId"] for found in interfaces if found["Description"] == "a database"),
        }

    def open(self, group, to):
        rule = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "UserIdGroupPairs": [{"GroupId": to}]}
        self.aws.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[rule])

    def clear(self, shared=False):
        clear_network(self.connection, self.aws.vpc, 2, shared=shared)


@pytest.fixture
def network(aws, connection, monkeypatch):
    classic, client = MagicMock(), connection.aws.client  # the emulator has no classic load balancers
    monkeypatch.setattr(
        connection.aws, "client", lambda service: classic if service == "elb" else client(service)
    )
    return Network(aws, connection, classic)


@pytest.mark.parametrize("shared", [False, True])
def test_what_the_clusters_controllers_made_is_removed(network, aws, shared):
    nodes = network.group("nodes", **OWNED, **NAMES.tags)
    service = network.group("service", **{"elbv2.k8s.aws/cluster": NAMES.cluster})
    network.open(nodes, to=service)
    network.interface(**OWNED)
    network.balancer("web", **OWNED)
    listing = network.classic.get_paginator().paginate().search
    listing.return_value = [{"VPCId": vpc, "LoadBalancerName": vpc} for vpc in (aws.vpc, "vpc-other")]
    network.classic.describe_tags = lambda LoadBalancerNames: {
        "TagDescriptions": [tagged("", **OWNED)[0] | {"LoadBalancerName": n} for n in LoadBalancerNames]
    }
    network.clear(shared)
    assert network.left() == {"default", "nodes"}
    assert {call.kwargs["LoadBalancerName"] for call in network.classic.delete_load_balancer.mock_calls} == {
        aws.vpc
    }


def test_what_is_foreign_is_named_and_left_alone(network):
    network.group("theirs", **{"kubernetes.io/cluster/shop2": "owned"})
    network.group("shared", **{NAMES.kubernetes_tag: "shared"})
    interface = network.interface(team="data")
    network.balancer("foreign", team="data")
    network.balancer("pulumis", **OWNED, **{layout.CLUSTER_TAG: NAMES.cluster})
    with pytest.raises(OperationFailed, match=r"Waited 3 s for vpc-\w+ to be empty") as failure:
        network.clear()
    assert f"{interface}: a network interface of a database" in str(failure.value)
    assert "the security group theirs, which the cluster didn't make" in str(failure.value)
    assert network.left() == {"default", "theirs", "shared", interface, "foreign", "pulumis"}


@pytest.mark.parametrize("tags", [{"GuardDutyManaged": "true"}, {"team": "security"}])
def test_only_guard_dutys_endpoint_and_group_are_left_to_the_provider(network, aws, tags):
    aws.ec2.create_vpc_endpoint(
        VpcId=aws.vpc,
        VpcEndpointType="Interface",
        ServiceName=f"com.amazonaws.{REGION}.guardduty-data",
        SubnetIds=[network.subnet],
        SecurityGroupIds=[network.group("watch", **tags)],
        TagSpecifications=tagged("vpc-endpoint", **tags),
    )
    with (
        nullcontext()
        if "GuardDutyManaged" in tags
        else pytest.raises(OperationFailed, match=r"(?s)eni-.*watch")
    ):
        clear_network(network.connection, aws.vpc, 1)
    assert "watch" in network.left()


def test_a_shared_vpcs_other_tenants_are_neither_touched_nor_waited_for(network):
    network.group("theirs", **{"kubernetes.io/cluster/shop2": "owned"})
    network.group("other-keelson", **{layout.CLUSTER_TAG: "shop2"})
    network.group("service", **OWNED)
    interface = network.interface(team="data")
    network.balancer("tenant", team="data")
    network.clear(shared=True)
    assert network.left() == {"default", "theirs", "other-keelson", interface, "tenant"}


def test_in_a_shared_vpc_what_holds_on_to_the_clusters_groups_is_named_and_left_alone(network, aws):
    nodes, service = network.group("nodes", **NAMES.tags), network.group("service", **OWNED)
    database = network.group("database", team="data")
    network.open(database, to=service)
    interface = aws.interface(network.subnet, Description="a function", Groups=[nodes])["NetworkInterfaceId"]
    with pytest.raises(OperationFailed, match="the cluster's resources to leave") as failure:
        network.clear(shared=True)
    assert f"{interface}: a network interface of a function" in str(failure.value)
    assert f"service is named by a rule of database ({database})" in str(failure.value)
    assert aws.ec2.describe_security_groups(GroupIds=[database])["SecurityGroups"][0]["IpPermissions"]


def test_providers_sign_in_once(aws):
    properties = {"location": asdict(NAMES), "access": AwsAccess.from_config(KEYS).as_input()}
    assert lookups.connection_for(properties).fleet.ec2 is lookups.connection_for(properties).fleet.ec2


def test_only_a_group_that_does_not_exist_yet_moves_to_its_newest_template(connection):
    ec2, templates = connection.fleet.ec2, {}
    for group in ("nodes-new", "nodes-running"):
        image = ec2.describe_images(Filters=[{"Name": "name", "Values": ["debian-13-amd64-*"]}])["Images"][0]
        data = {"ImageId": image["ImageId"], "InstanceType": "m6i.large"}
        made = ec2.create_launch_template(LaunchTemplateName=group, LaunchTemplateData=data)["LaunchTemplate"]
        ec2.create_launch_template_version(LaunchTemplateId=made["LaunchTemplateId"], LaunchTemplateData=data)
        templates[group] = {"id": made["LaunchTemplateId"], "version": 2.0}
    connection.fleet.autoscaling.create_auto_scaling_group(
        AutoScalingGroupName=NAMES.of("nodes-running"),
        LaunchTemplate={"LaunchTemplateId": templates["nodes-running"]["id"], "Version": "$Default"},
        AvailabilityZones=[f"{REGION}a"],
        MinSize=0,
        MaxSize=1,
    )
    access = AwsAccess.from_config(KEYS).as_input()
    provider = providers.FirstVersionsProvider()
    inputs = {"location": asdict(NAMES), "access": access, "templates": templates}
    running = inputs | {"templates": {"nodes-running": templates["nodes-running"]}}
    assert provider.diff("", inputs, running).changes is False
    assert provider.diff("", running, inputs).changes is not False
    provider.create(inputs)
    assert [connection.fleet.pinned_version(template["id"]) for template in templates.values()] == [2, 1]


def test_a_group_is_read_back_with_the_launch_that_it_was_given(aws, connection):
    name, fleet = NAMES.of("nodes-mixed"), connection.fleet
    aws.vpc = aws.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    data = aws.machine(TagSpecifications=tagged("instance", **{layout.REVISION_TAG: "first"}))
    aws.group(name, data, size=0, VPCZoneIdentifier=aws.subnet())
    template = fleet.state("nodes-mixed").template_id
    types = ("m6i.large", "m5.large")
    for launch in (
        Launch(1, types, Shares(1, 25, 0.05)),
        Launch(1, types[::-1]),
        Launch(1),
        Launch(1, types),
    ):
        fleet.set_mixture("nodes-mixed", template, launch)
        state = fleet.state("nodes-mixed")
        assert (state.launch(1), state.template_id) == (launch, template)
    assert fleet.launched_by(template, 1)[0] == "first"
