"""`keelson doctor` and the preview's checks of an account, against what the emulator launches."""

import sys
from dataclasses import asdict

import boto3
import pytest
import yaml
from click.testing import CliRunner

from keelson_sandbox.aws import quotas
from pulumi_keelson.cli.main import main
from pulumi_keelson.operations import lookups, providers
from pulumi_keelson.operations.account import preview, vcpus
from pulumi_keelson.operations.account.needs import needs_of
from pulumi_keelson.operations.account.vcpus import Running
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.protocol import layout
from pulumi_keelson.render.operator_policy import apply_policy
from pulumi_keelson.spec.changes import facts
from pulumi_keelson.spec.loading.load import load_config
from pulumi_keelson.spec.tables import table
from tests.agent.fakes import aws_error
from tests.cluster.rehearsal import ROOT
from tests.render.specs import NAMES, REGION, spec_of
from tests.sandbox.aws_rig import OPERATOR, refused, serving_the_sdk, tagged

ACCESS = {"accessKey": OPERATOR[0], "secretKey": OPERATOR[1]}
ON_DEMAND, SPOT = quotas.STANDARD
WEB = {"minSize": 2, "maxSize": 4}


@pytest.fixture
def aws(monkeypatch):
    monkeypatch.setattr(sys, "tracebacklimit", 1000, raising=False)  # a provider that fails lowers it
    monkeypatch.setattr(providers, "_warm_up", lambda properties: None)
    with serving_the_sdk() as served:
        served.warnings = []
        monkeypatch.setattr(preview, "warn", served.warnings.append)
        yield served


def set_quota(aws, code, value, service="ec2"):
    aws.client("service-quotas").request_service_quota_increase(
        ServiceCode=service, QuotaCode=code, DesiredValue=value
    )


def launch(aws, group, count=1, cluster=NAMES.cluster, **data):
    subnets = aws.ec2.describe_subnets(Filters=[{"Name": "vpc-id", "Values": [aws.vpc]}])["Subnets"]
    subnet = subnets[0]["SubnetId"] if subnets else aws.subnet()
    tags = tagged("instance", **{layout.CLUSTER_TAG: cluster, layout.GROUP_TAG: group})
    return [aws.instance(subnet, TagSpecifications=tags, **data) for _ in range(count)]


def inputs(config):
    spec = spec_of(**config)
    return {
        "location": asdict(NAMES),
        "access": ACCESS,
        "facts": facts(spec),
        "needs": needs_of(spec, NAMES).as_input(),
    }


def previewed(after, before=None):
    checked = providers.GuardProvider().check({} if before is None else inputs(before), inputs(after))
    return [failure.reason for failure in checked.failures]


def doctor(tmp_path, **settings):
    config = {"kubernetesVersion": "1.34.3", "clusterName": NAMES.cluster, **settings}
    values = {f"keelson:{key}": value for key, value in config.items()} | {
        f"aws:{key}": value for key, value in {"region": REGION, **ACCESS}.items()
    }
    (file := tmp_path / "Pulumi.shop.yaml").write_text(yaml.safe_dump({"config": values}))
    result = CliRunner().invoke(main, ["doctor", "--file", str(file)], catch_exceptions=False)
    return result.exit_code, " ".join(result.output.split())


@pytest.mark.parametrize(
    ("stack", "wanted"), [("single", [2]), ("dev", [6]), ("ha", [10]), ("prod", [30, 8])]
)
def test_the_shipped_stacks_need_so_many_vcpus(stack, wanted):
    values = yaml.safe_load((ROOT / f"stacks/Pulumi.{stack}.yaml").read_text())["config"]
    needs = needs_of(load_config(values, stack).spec, NAMES)
    assert [count for _, count in sorted(vcpus.peak(needs, [], []).items())] == wanted


def test_every_machine_type_counts_against_the_quota_that_ec2_enforces():
    for name in table("machines"):
        for is_spot in (False, True):
            quota = vcpus.quota_of(name, is_spot=is_spot)
            assert (
                quota.code == quotas._code(name, is_spot) if quota else is_spot or name.startswith("mac")
            ), name


def test_the_peak_has_one_groups_surge_what_is_dropped_and_others_machines():
    groups = {"a": WEB, "b": WEB | {"maxSurge": 2, "machineType": "m6i.xlarge"}}
    needs = needs_of(spec_of(nodeGroups=groups), NAMES)
    names = ["master-0", None, "nodes-dropped", *["nodes-a"] * 3, *["nodes-b"] * 2]
    running = [Running(str(index), "m6i.large", 2, False, name) for index, name in enumerate(names)]
    assert list(vcpus.peak(needs, running, []).values()) == [16]
    assert list(vcpus.peak(needs, running, ["nodes-a"]).values()) == [18]
    assert list(vcpus.peak(needs, running, ["nodes-a", "nodes-b"]).values()) == [6 + 6 + 16]


def test_a_new_account_is_refused_with_what_to_raise_and_passes_once_that_is_done(aws):
    config = {"nodeGroups": {"web": WEB}}
    aws.account.set_new(True)
    with refused("InvalidParameterCombination", "not eligible for Free Tier"):
        launch(aws, "master-0")
    quota, *plan = previewed(config)
    assert "needs 6 on-demand vCPUs of Standard instances" in quota
    assert quota.endswith(f"--service-code ec2 --quota-code {ON_DEMAND} --desired-value 12")
    assert [line.partition(":")[0] for line in plan] == ["masters.machineType", "nodeGroups.web.machineType"]
    aws.client("freetier").upgrade_account_plan(accountPlanType="PAID")
    assert previewed(config) == [quota]
    launch(aws, "nodes-web", 2)
    with refused("VcpuLimitExceeded"):
        launch(aws, "master-0")
    set_quota(aws, ON_DEMAND, 6)
    assert (previewed(config), len(aws.warnings)) == ([], 1)
    assert aws.warnings[0].startswith("a roll will need 8")
    launch(aws, "master-0")


def test_quotas_refuse_only_an_update_that_launches_machines(aws):
    before = {"nodeGroups": {"web": WEB}}
    named, *_ = launch(aws, "nodes-web", 2) + launch(aws, "master-0") + launch(aws, "other", cluster="other")
    set_quota(aws, ON_DEMAND, 4)
    for quiet in (
        {"maxSize": 9},
        {"labels": {"a": "b"}},
        {"minSize": 1},
        {"generation": 1, "maxSurge": 0, "maxUnavailable": 1},
    ):
        assert previewed({"nodeGroups": {"web": WEB | quiet}}, before) == [], quiet
    assert previewed({"nodeGroups": {"web": WEB, "new": {"minSize": 0, "maxSize": 3}}}, before) == []
    assert previewed(before | {"masters": {"generation": 1}}, before) == []
    for launching in (
        {"nodeGroups": {"web": WEB | {"generation": 1}}},
        {"nodeGroups": {"web": WEB | {"minSize": 3}}},
        before | {"replace": [named]},
    ):
        assert "needs 10 on-demand" in previewed(launching, before)[0], launching


def test_spot_machines_have_a_quota_of_their_own(aws):
    set_quota(aws, SPOT, 3)
    spot = {"minSize": 5, "spot": {"enabled": True, "onDemandBase": 1, "onDemandPercent": 40}}
    assert "needs 4 spot vCPUs" in previewed({"nodeGroups": {"web": spot}})[0]


def test_addresses_and_vpcs_count_only_while_the_cluster_lacks_them(aws):
    config = {"masters": {"count": 3}}
    for _ in range(3):
        aws.ec2.allocate_address()
    set_quota(aws, quotas.VPCS, len(aws.ec2.describe_vpcs()["Vpcs"]), "vpc")
    addresses, vpcs = previewed(config)
    assert ("needs 6 Elastic IPs" in addresses, "--service-code vpc" in vpcs) == (True, True)
    first = aws.ec2.describe_addresses()["Addresses"][0]["AllocationId"]
    for resource, part in ((first, "master-1"), (aws.vpc, "vpc")):
        aws.ec2.create_tags(Resources=[resource], Tags=tagged("", **NAMES.tagged(part))[0]["Tags"])
    assert previewed(config) == []


def test_a_type_that_the_zones_lack_is_refused(aws):
    (said,) = previewed({"masters": {"machineType": "hpc6a.48xlarge"}})
    assert said == "masters.machineType: EC2 offers no hpc6a.48xlarge in eu-west-1a. Choose another type"


def test_a_check_that_is_denied_only_warns(aws, monkeypatch):
    def deny(**given):
        raise aws_error("AccessDeniedException")

    set_quota(aws, ON_DEMAND, 0)
    monkeypatch.setattr(
        lookups.connection_for(inputs({})).aws.client("service-quotas"), "get_service_quota", deny
    )
    assert previewed({}) == []
    assert [line.partition(":")[0] for line in aws.warnings] == [
        "vCPU quotas not checked",
        "other quotas not checked",
    ]


def test_a_first_update_signs_in_before_it_makes_anything(aws):
    with pytest.raises(OperationFailed, match="Could not sign in to AWS"):
        providers.GuardProvider().check({}, inputs({}) | {"access": {"profile": "typo"}})


def test_doctor_passes_a_ready_account_and_changes_nothing(aws, tmp_path):
    aws.client("route53").create_hosted_zone(Name="example.com", CallerReference="1")
    before = aws.account.inventory()
    code, said = doctor(tmp_path, nodeGroups={"web": WEB}, api={"dns": "public", "zone": "example.com"})
    assert (code, "warning" in said, "not checked" in said) == (0, False, False), said
    assert (
        "vCPU quotas ok 8 of 10000" in said
        and "images ok debian-13-amd64" in said
        and "hosted zone ok" in said
    )
    assert aws.account.inventory() == before


def test_doctor_names_every_fault_at_once(aws, tmp_path):
    set_quota(aws, ON_DEMAND, 1)
    for reference in "12":
        aws.client("route53").create_hosted_zone(Name="example.com", CallerReference=reference)
    subnet = aws.subnet("10.0.0.0/26")
    network = {"vpcId": aws.vpc, "zones": [f"{REGION}a"], "subnets": {f"{REGION}a": {"id": subnet}}}
    arn = aws.client("acm").request_certificate(DomainName="api.shop.example.com", ValidationMethod="DNS")
    api = {"dns": "public", "zone": "example.com", "certificateArn": arn["CertificateArn"]}
    code, said = doctor(tmp_path, network=network, api=api, masters={"image": "debian-13-amd64-19990101-1"})
    assert code == 1
    for fault in (
        "needs 2 on-demand",
        "masters.image: found no",
        "has 2 public hosted zones",
        "is PENDING_VALIDATION",
        "has 59 free",
    ):
        assert fault in said, said


def block_public_buckets(aws):
    url = aws.url.replace("://", "://sandbox@")
    client = boto3.Session(*OPERATOR[:2]).client("s3control", REGION, endpoint_url=url)
    client.put_public_access_block(
        AccountId=NAMES.account, PublicAccessBlockConfiguration={"BlockPublicPolicy": True}
    )


def test_an_account_that_blocks_public_buckets_is_refused_a_new_issuer_alone(aws, tmp_path):
    publishing = {"iam": {"publishIssuer": True}}
    assert previewed(publishing) == []
    block_public_buckets(aws)
    (refusal,) = previewed(publishing, {})
    assert "blocks public buckets" in refusal
    assert previewed({}) == previewed(publishing | {"nodeGroups": {"web": WEB}}, publishing) == []
    assert doctor(tmp_path, **publishing)[0] == 1
    assert aws.warnings == []


def test_doctor_passes_under_the_printed_policy_and_names_what_a_smaller_one_lacks(aws, tmp_path):
    aws.account.hold_operator_to(policy := apply_policy(spec_of(), NAMES))
    code, output = doctor(tmp_path)
    assert (code, aws.account.operator_trace()["denied"]) == (0, [])
    assert "permissions ok" in output
    policy["Statement"].append({"Effect": "Deny", "Action": "iam:PassRole", "Resource": "*"})
    code, output = doctor(tmp_path)
    assert code == 1
    assert "denies iam:PassRole. `keelson policy" in output
