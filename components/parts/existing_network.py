"""Checks the VPC and subnets that a stack brings. They are only read, so Pulumi never changes them."""

from collections.abc import Callable
from ipaddress import IPv4Network
from typing import TypeVar

import pulumi
import pulumi_aws as aws

from ..spec.findings import join
from ..spec.models.network import NetworkSpec

T = TypeVar("T")


def checked_vpc_id(owner: pulumi.Resource, spec: NetworkSpec) -> str:
    """Return the VPC's id if it and its subnets are as the spec says, or end the program with every fault."""
    options = pulumi.InvokeOptions(parent=owner)
    vpc = _find(
        lambda: aws.ec2.get_vpc(id=spec.vpc_id, cidr_block=str(spec.cidr), opts=options),
        f"network.vpcId: this region has no VPC {spec.vpc_id} with the range {spec.cidr}. "
        "Correct the id, or set network.cidr to the VPC's first range",
    )
    if not vpc.enable_dns_support:
        raise pulumi.RunError(f"network.vpcId: {spec.vpc_id} has DNS resolution off; turn it on")
    held = {one.cidr_block for one in vpc.cidr_block_associations or [] if one.state == "associated"}
    faults = [
        f"network.additionalCidrs: {spec.vpc_id} lacks the range {cidr}. Add it to that VPC first"
        for cidr in spec.additional_cidrs
        if str(cidr) not in held
    ]
    for zone, given in spec.subnets.items():
        edge_id = given.edge_id if spec.topology == "private" else None
        for_workers = [("workerIds", one, None) for one in given.worker_ids]
        for key, subnet_id, cidr in (
            ("id", given.id, given.cidr),
            ("edgeId", edge_id, given.edge_cidr),
            *for_workers,
        ):
            try:
                if given.id and subnet_id:
                    _check_subnet(spec, zone, key, subnet_id, cidr, options)
            except pulumi.RunError as fault:
                faults.append(str(fault))
    if faults:
        raise pulumi.RunError("\n".join(faults))
    return str(spec.vpc_id)


def internet_gateway_id(owner: pulumi.Resource, vpc_id: str) -> str:
    attached: aws.ec2.GetInternetGatewayFilterArgsDict = {"name": "attachment.vpc-id", "values": [vpc_id]}
    return _find(
        lambda: aws.ec2.get_internet_gateway(filters=[attached], opts=pulumi.InvokeOptions(parent=owner)),
        f"network.vpcId: {vpc_id} has no internet gateway for new subnets to use. "
        "Attach one, or name existing subnets in network.subnets",
    ).internet_gateway_id


def _check_subnet(
    spec: NetworkSpec,
    zone: str,
    key: str,
    subnet_id: str,
    cidr: IPv4Network | None,
    options: pulumi.InvokeOptions,
) -> None:
    path = join("network.subnets", zone, key)
    subnet = _find(
        lambda: aws.ec2.get_subnet(
            id=subnet_id,
            vpc_id=spec.vpc_id,
            availability_zone=zone,
            cidr_block=str(cidr) if cidr else None,
            opts=options,
        ),
        f"{path}: {spec.vpc_id} has no subnet {subnet_id} in {zone}"
        f"{f' with the range {cidr}' if cidr else ''}. Name one that it has",
    )
    if not any(map(IPv4Network(subnet.cidr_block).subnet_of, [spec.cidr, *spec.additional_cidrs])):
        raise pulumi.RunError(
            f"{path}: {subnet_id} ({subnet.cidr_block}) lies outside network.cidr ({spec.cidr}), "
            "so traffic to it would count as leaving the VPC. Add its range to network.additionalCidrs"
        )


def _find(look_up: Callable[[], T], fault: str) -> T:
    try:
        return look_up()
    except Exception as error:  # the SDK raises nothing more specific
        raise pulumi.RunError(f"{fault} ({' '.join(str(error).split())})") from None
