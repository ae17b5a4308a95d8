"""Adds to VPCs what GuardDuty's runtime monitoring does: an interface endpoint and its security group."""

from typing import Any

TAGS = {"GuardDutyManaged": "true"}


def watch(ec2: Any) -> None:
    """Give each VPC that lacks them the group, and the endpoint with an interface in each of its zones."""
    for vpc in ec2.vpcs.values():
        name = f"GuardDutyManagedSecurityGroup-{vpc.id}"
        if vpc.is_default or any(group.name == name for group in ec2.groups[vpc.id].values()):
            continue
        group = ec2.create_security_group(name, "GuardDuty's", vpc_id=vpc.id, tags=TAGS)
        subnets = ec2.describe_subnets(filters={"vpc-id": [vpc.id]})
        ec2.create_vpc_endpoint(
            vpc.id,
            f"com.amazonaws.{ec2.region_name}.guardduty-data",
            "Interface",
            policy_document=None,
            route_table_ids=[],
            subnet_ids=list({subnet.availability_zone: subnet.id for subnet in subnets}.values()),
            security_group_ids=[group.id],
            tags=TAGS,
        )
