"""Finds the VPC and subnets that a stack brings. They are only read, so Pulumi never changes them."""

from collections.abc import Callable
from ipaddress import IPv4Network
from typing import TypeVar

import pulumi
import pulumi_aws as aws

from ..spec.findings import join
from ..spec.models.network import NetworkSpec

T = TypeVar("T")


class ExistingNetwork:
    """Notes every fault that it finds; `refuse_faults` ends the program with them."""

    def __init__(self, spec: NetworkSpec, owner: pulumi.Resource) -> None:
        self._spec, self._options = spec, pulumi.InvokeOptions(parent=owner)
        self._faults: list[str] = []
        vpc = self._find(
            lambda: aws.ec2.get_vpc(id=spec.vpc_id, cidr_block=str(spec.cidr), opts=self._options),
            f"network.vpcId: this region has no VPC {spec.vpc_id} with the range {spec.cidr}. "
            "Correct the id, or set network.cidr to the VPC's first range",
        )
        if vpc and not vpc.enable_dns_support:
            self._faults.append(f"network.vpcId: {spec.vpc_id} has DNS resolution off; turn it on")
        self.refuse_faults()

    def gateway_id(self) -> str:
        attached: aws.ec2.GetInternetGatewayFilterArgsDict = {
            "name": "attachment.vpc-id",
            "values": [str(self._spec.vpc_id)],
        }
        gateway = self._find(
            lambda: aws.ec2.get_internet_gateway(filters=[attached], opts=self._options),
            f"network.vpcId: {self._spec.vpc_id} has no internet gateway for new subnets to use. "
            "Attach one, or name existing subnets in network.subnets",
        )
        return gateway.internet_gateway_id if gateway else ""

    def check_subnet(self, zone: str, key: str, subnet_id: str, cidr: IPv4Network | None) -> None:
        spec, path = self._spec, join("network.subnets", zone, key)
        subnet = self._find(
            lambda: aws.ec2.get_subnet(
                id=subnet_id,
                vpc_id=spec.vpc_id,
                availability_zone=zone,
                cidr_block=str(cidr) if cidr else None,
                opts=self._options,
            ),
            f"{path}: {spec.vpc_id} has no subnet {subnet_id} in {zone}"
            f"{f' with the range {cidr}' if cidr else ''}. Name one that it has",
        )
        if subnet and not IPv4Network(subnet.cidr_block).subnet_of(spec.cidr):
            self._faults.append(
                f"{path}: {subnet_id} ({subnet.cidr_block}) lies outside network.cidr ({spec.cidr}), "
                "so traffic to it would count as leaving the VPC. Choose a subnet of that range"
            )

    def refuse_faults(self) -> None:
        if self._faults:
            raise pulumi.RunError("\n".join(self._faults))

    def _find(self, look_up: Callable[[], T], fault: str) -> T | None:
        try:
            return look_up()
        except Exception as error:  # the SDK raises nothing more specific
            self._faults.append(f"{fault} ({' '.join(str(error).split())})")
            return None
