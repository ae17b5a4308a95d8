"""The resources of a production cluster settle under the real AWS provider: nothing differs afterwards."""

import pytest

from tests.sandbox.operator_rig import make_project, operating

PROGRAM = """
    import json, os, pulumi, pulumi_aws as aws

    KEY = "arn:aws:kms:eu-west-1:123456789012:key/1234abcd-12ab-44cd-86ef-1234567890ab"
    vpc = aws.ec2.get_vpc(id="vpc-0123456789abcdef0", cidr_block="10.7.0.0/16")
    subnet = aws.ec2.get_subnet(
        id="subnet-0123456789abcdef0", vpc_id=vpc.id, availability_zone="eu-west-1b", cidr_block="10.7.8.0/22"
    )
    aws.ec2.get_internet_gateway(filters=[{"name": "attachment.vpc-id", "values": [vpc.id]}])
    image = aws.ec2.get_ami(filters=[{"name": "image-id", "values": ["ami-0123456789abcdef0"]}])
    aws.kms.get_key(key_id=KEY)

    def policy(**statement):
        return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})

    role = aws.iam.Role(
        "node",
        assume_role_policy=policy(Action="sts:AssumeRole", Principal={"Service": "ec2.amazonaws.com"}),
        permissions_boundary="arn:aws:iam::123456789012:policy/boundary",
    )
    for name in ("aws:policy/AmazonSSMManagedInstanceCore", "123456789012:policy/team/extra"):
        aws.iam.RolePolicyAttachment(name[:3], role=role.name, policy_arn=f"arn:aws:iam::{name}")
    aws.iam.OpenIdConnectProvider(
        "issuer",
        url="https://issuer.s3.eu-west-1.amazonaws.com",
        client_id_lists=["sts.amazonaws.com"],
        tags={"team": "web"},
    )
    bucket = aws.s3.Bucket("issuer", bucket="issuer")
    block = aws.s3.BucketPublicAccessBlock("issuer", bucket=bucket.id, block_public_acls=True)
    readable = policy(Action="s3:GetObject", Principal="*", Resource="arn:aws:s3:::issuer/*")
    aws.s3.BucketPolicy("issuer", bucket=block.bucket, policy=readable)
    default = {"sse_algorithm": "aws:kms", "kms_master_key_id": KEY}
    encryption = aws.s3.BucketServerSideEncryptionConfiguration(
        "issuer",
        bucket=bucket.id,
        rules=[{"apply_server_side_encryption_by_default": default, "bucket_key_enabled": True}],
    )
    aws.s3.BucketObjectv2("keys", bucket=encryption.bucket, key="keys", content="{}")

    disk = {"volume_size": 20, "volume_type": "gp3", "iops": 4000, "throughput": 250}
    template = aws.ec2.LaunchTemplate(
        "nodes",
        image_id=image.id,
        instance_type="m6i.large",
        key_name="ops",
        network_interfaces=[{"security_groups": ["sg-0123456789abcdef0"]}],
        block_device_mappings=[
            {"device_name": image.root_device_name, "ebs": disk | {"encrypted": "true", "kms_key_id": KEY}}
        ],
    )
    source = {"launch_template": {"id": template.id, "version": "$Default"}}
    if os.environ.get("MIXED"):
        launch = {
            "launch_template_specification": {"launch_template_id": template.id, "version": "$Default"},
            "overrides": [{"instance_type": "m6i.large"}, {"instance_type": "m5.large"}],
        }
        spot = {
            "on_demand_base_capacity": 0,
            "on_demand_percentage_above_base_capacity": 0,
            "spot_allocation_strategy": "price-capacity-optimized",
            "spot_max_price": "0.05",
        }
        source = {"mixed_instances_policy": {"launch_template": launch, "instances_distribution": spot}}
    group = aws.autoscaling.Group(
        "nodes",
        min_size=0,
        max_size=2,
        vpc_zone_identifiers=[subnet.id],
        wait_for_capacity_timeout="0",
        suspended_processes=["AZRebalance"],
        **source,
    )
    aws.autoscaling.LifecycleHook(
        "drain",
        autoscaling_group_name=group.name,
        lifecycle_transition="autoscaling:EC2_INSTANCE_TERMINATING",
        heartbeat_timeout=300,
        default_result="CONTINUE",
    )
"""


@pytest.mark.slow
def test_nothing_differs_after_an_update_and_nothing_is_left_after_destroy(tmp_path):
    with operating(tmp_path) as operator:
        project = make_project(tmp_path / "project", "production", PROGRAM)
        for mixed in ("yes", ""):
            operator.environment["MIXED"] = mixed
            operator.pulumi("up", "--yes", "--skip-preview", "-s", "dev", cwd=project)
            operator.pulumi("preview", "--refresh", "--diff", "--expect-no-changes", cwd=project)
            (group,) = operator.client("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
            assert ("MixedInstancesPolicy" in group) == bool(mixed)
        operator.pulumi("destroy", "--yes", "--skip-preview", cwd=project)
        assert operator.account.inventory() == {}
