"""The settings of machines, networks and hardening, as they reach AWS's resources."""

import json
from fnmatch import fnmatchcase

import pulumi
import pytest
import yaml

from pulumi_keelson.protocol import layout
from pulumi_keelson.render import audit
from tests.program.audit import Paths, duplicates, illegal_names, missing_paths
from tests.program.rig import ABSENT, FAR, build, build_stack
from tests.render.specs import NAMES

KEY = "arn:aws:kms:eu-west-1:123456789012:key/1234"
BOUNDARY = "arn:aws:iam::123456789012:policy/boundary"
READER = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"
VPC = "vpc-0123abcd"
NETWORK_KINDS = {"Vpc", "Subnet", "InternetGateway", "RouteTable", "Route", "NatGateway", "VpcEndpoint"}


def existing(*ids):
    subnets = {f"eu-west-1{zone}": {"id": f"subnet-{id}"} for zone, id in zip("abc", ids, strict=False)}
    return {"vpcId": VPC, "subnets": subnets}


def named(program, kind, ending):
    [found] = [resource for resource in program.all(kind) if resource.request.name.endswith(ending)]
    return found


def everything():
    web = {
        "otherMachineTypes": ["m6a.xlarge"],
        "spot": {"enabled": True, "onDemandBase": 1, "maxPrice": 0.1},
        "zones": ["eu-west-1b"],
        "securityGroups": ["sg-0123abcd"],
        "iamPolicies": [READER],
        "iamStatements": [{"Effect": "Allow", "Action": "sqs:SendMessage", "Resource": "*"}],
        "tags": {"Owner": "web"},
        "cloudConfig": {"runcmd": ["echo first"], "packages": ["nfs-common"]},
        "maxSize": 3,
    }
    return build(
        network=existing("0000000a", "0000000b"),
        nodeGroups={"web": web, "g" * 63: {"machineType": "m7g.large"}},
        tags={"Owner": "platform", "cost.centre": "7"},
        iam={"permissionsBoundary": BOUNDARY, "serviceAccounts": {"app": {"iamPolicies": [READER]}}},
        access={"sshKeyName": "ops", "sshCidrs": ["203.0.113.0/24"]},
        security={"kmsKeyArn": KEY},
        addons={"ebsCsi": {"enabled": True}, "clusterAutoscaler": {"enabled": True}},
    )


def test_it_is_a_sound_cluster():
    program = everything()
    assert duplicates(program) == illegal_names(program) == missing_paths(program) == []


def test_an_existing_network_is_used_and_never_declared():
    program = everything()
    assert not {resource.kind for resource in program.resources} & NETWORK_KINDS
    assert program.outputs["vpcId"] == VPC
    assert program.one("LoadBalancer")["subnets"] == ["subnet-0000000a", "subnet-0000000b"]
    assert program.one("Leftovers")["shared"] is True


def test_every_subnet_that_cant_be_used_is_named():
    with pytest.raises(pulumi.RunError) as refusal:
        build(network=existing(ABSENT, "0000000b", FAR))
    first, second = str(refusal.value).splitlines()
    assert first.startswith(f"network.subnets.eu-west-1a.id: {VPC} has no subnet subnet-{ABSENT}")
    assert second.startswith(f"network.subnets.eu-west-1c.id: subnet-{FAR} (10.9.0.0/20) lies outside")


def test_new_subnets_in_an_existing_vpc_use_its_gateway_and_their_own_ranges():
    program = build(network={"vpcId": VPC, "subnets": {"eu-west-1a": {"cidr": "10.0.64.0/20"}}})
    assert program.all("Vpc") == program.all("InternetGateway") == []
    assert program.one("Route")["gatewayId"] == "igw-existing"
    assert program.one("Subnet")["cidrBlock"] == "10.0.64.0/20"


@pytest.mark.parametrize(("choice", "count"), [("single", 1), ("perZone", 3)])
def test_every_private_subnet_leaves_through_a_nat_gateway(choice, count):
    program = build(network={"topology": "private", "natGateways": choice})
    used = [route["natGatewayId"] for route in program.all("Route") if "natGatewayId" in route.inputs]
    assert (len(used), len(set(used)), len(program.all("NatGateway"))) == (3, count, count)


def test_a_mixed_group_launches_the_proven_version_in_its_own_zones():
    group = named(everything(), "Group", "-web")
    launches, shares = (
        group["mixedInstancesPolicy"][key] for key in ("launchTemplate", "instancesDistribution")
    )
    assert launches["launchTemplateSpecification"]["version"] == "$Default"
    assert [one["instanceType"] for one in launches["overrides"]] == ["m6i.large", "m6a.xlarge"]
    assert (shares["onDemandBaseCapacity"], shares["onDemandPercentageAboveBaseCapacity"]) == (1, 0)
    assert shares["spotMaxPrice"] == "0.1"
    assert group["vpcZoneIdentifiers"] == ["subnet-0000000b"]


def test_only_workers_are_held_for_draining():
    program = everything()
    held = {hook["autoscalingGroupName"] for hook in program.all("LifecycleHook")}
    assert held == {group["name"] for group in program.all("Group") if "-nodes-" in group["name"]}
    assert json.loads(program.objects[layout.group_config("nodes-web")])["autoScalingGroup"] in held


def test_a_groups_extras_reach_that_group_alone():
    program = everything()
    role = named(program, "Role", "-nodes-web")["name"]
    assert [found["role"] for found in program.all("RolePolicy") if "sqs:" in found["policy"]] == [role]
    assert named(program, "RolePolicyAttachment", f"web/{READER}")["role"] == role
    assert [name for name, m in program.machines.items() if "sg-0123abcd" in m.security_groups] == [
        "nodes-web"
    ]
    config = yaml.safe_load(program.machines["nodes-web"].user_data)
    assert (config["runcmd"][0], config["runcmd"][1][0]) == ("echo first", "systemctl")
    assert config["packages"] == ["nfs-common"]
    assert program.machines[f"nodes-{'g' * 63}"].settings["architecture"] == "arm64"


def test_tags_reach_everything_that_takes_them():
    program = everything()
    untagged = set()
    for resource in program.by_id.values():
        for holder in [resource.inputs, *resource.inputs.get("tagSpecifications", [])]:
            tags = holder.get("tags", {})
            tags = tags if isinstance(tags, dict) else {tag["key"]: tag["value"] for tag in tags}
            if tags.get("cost.centre") == "7":
                assert tags["Owner"] == ("web" if resource.request.name.endswith("-web") else "platform")
            elif resource.request.type.startswith("aws:"):
                untagged.add(resource.kind)
    assert untagged == {
        *(
            "BucketObjectv2",
            "BucketPolicy",
            "BucketPublicAccessBlock",
            "BucketServerSideEncryptionConfiguration",
        ),
        *("LifecycleHook", "RolePolicy", "RolePolicyAttachment", "TargetGroupAttachment"),
    }


def test_every_role_has_the_boundary_and_every_store_the_key():
    program = everything()
    roles = [role for role in program.all("Role") if role.request.type.startswith("aws:")]
    assert [role["permissionsBoundary"] for role in roles] == [BOUNDARY] * 6
    disks = [template["blockDeviceMappings"][0]["ebs"] for template in program.all("LaunchTemplate")]
    assert {disk["kmsKeyId"] for disk in [*disks, *program.all("Volume")]} == {KEY}
    keyed = {found["bucket"]: found for found in program.all("BucketServerSideEncryptionConfiguration")}
    assert keyed.keys() == {program.outputs["bucket"], program.outputs["backupBucket"]}
    for found in program.all("BucketObjectv2"):
        assert found["bucket"] not in keyed or keyed[found["bucket"]].urn in found.request.dependencies


def test_ssh_is_open_only_to_the_named_ranges():
    for program, is_open in ((everything(), True), (build_stack("prod"), False)):
        for machines in program.machines.values():
            assert Paths(program).allows("203.0.113.7/32", machines.security_groups, 22) == is_open
            assert not Paths(program).allows("198.51.100.7/32", machines.security_groups, 22)


def test_prod_is_hardened():
    servers = [machines for machines in build_stack("prod").machines.values() if machines.kubeadm]
    assert len(servers) == 5
    for server in servers:
        assert server.settings["encrypts_secrets"]
        assert server.api_flags["profiling"] == "false"
        assert yaml.safe_load(server.files[server.api_flags["audit-policy-file"]])["kind"] == "Policy"
        mounted = {volume["mountPath"] for volume in server.kubeadm["apiServer"]["extraVolumes"]}
        assert mounted == {audit.POLICY_FOLDER, audit.LOG_FOLDER}


def denies(program, role, action, resource):
    return any(
        any(fnmatchcase(action, pattern) for pattern in statement["Action"])
        and any(fnmatchcase(f"arn:aws:s3:::{resource}", pattern) for pattern in statement["Resource"])
        for policy in program.all("RolePolicy")
        if policy["role"] == role
        for statement in json.loads(policy["policy"])["Statement"]
        if statement["Effect"] == "Deny"
    )


def test_no_added_policy_opens_the_cas_key_or_the_issuer_to_a_worker_or_a_pod():
    program = everything()
    roles = {found["role"] for found in program.all("RolePolicy")} - {NAMES.of("master")}
    assert len(roles) == 5
    for role in roles:
        assert denies(program, role, "s3:GetObject", f"{NAMES.bucket}/{layout.AUTHORITY_KEYS['kubernetes']}")
        assert denies(program, role, "s3:GetObject", f"{NAMES.backup_bucket_prefix}2026/keys.json")
        assert denies(program, role, "s3:PutObject", f"{NAMES.issuer_bucket}/openid/v1/jwks")
        assert not denies(program, role, "s3:GetObject", f"{NAMES.bucket}/{layout.CLUSTER_CONFIG}")


@pytest.mark.parametrize(("stack", "is_spared"), [("dev", True), ("single", False)])
def test_only_tainted_masters_are_spared_services_traffic(stack, is_spared):
    labels = json.loads(build_stack(stack).objects[layout.group_config("master-0")])["labels"]
    assert ("node.kubernetes.io/exclude-from-external-load-balancers" in labels) == is_spared
