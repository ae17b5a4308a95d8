"""Makes up the EC2 resources that a stack names and expects to exist. A lookup's filters say what to make."""

import re
from ipaddress import IPv4Network
from typing import Any
from unittest.mock import patch

from moto.core.exceptions import ServiceException
from moto.ec2.models import subnets, vpcs
from moto.ec2.responses import EC2Response

from . import images, interfaces
from .backends import Ledger, ledger


def key_pair(ec2: Any, name: str | None) -> None:
    if name and name not in ec2.key_pairs and name not in ledger().deleted:
        ec2.create_key_pair(name, "ed25519", {})
        ledger().made_up[name] = f"key pair {name}"


def _make_vpc(ec2: Any, vpc_id: str, cidr: str) -> None:
    with patch.object(vpcs, "random_vpc_id", return_value=vpc_id):
        vpc = ec2.create_vpc(cidr)
    vpc.enable_dns_hostnames = True
    gateway = ec2.create_internet_gateway()
    ec2.attach_internet_gateway(gateway.id, vpc_id)
    vpc.made_up_table = table = ec2.create_route_table(vpc_id)
    ec2.create_route(table.id, "0.0.0.0/0", gateway_id=gateway.id)
    ledger().made_up_vpcs[vpc_id] = ec2.region_name
    ledger().made_up |= {
        vpc_id: f"VPC {vpc_id} ({cidr})",
        gateway.id: f"internet gateway {gateway.id} of {vpc_id}",
        table.id: f"route table {table.id} of {vpc_id}",
    }


def _make_subnet(vpc: Any, subnet_id: str, zone: str, cidr: str | None) -> None:
    """Make up a subnet that is both public and behind NAT, since a lookup doesn't say which it wants."""
    ec2, cidr = vpc.ec2_backend, cidr or _free_range(vpc)
    with patch.object(subnets, "random_subnet_id", return_value=subnet_id):
        subnet = ec2.create_subnet(vpc.id, cidr, availability_zone=zone)
    ec2.associate_route_table(vpc.made_up_table.id, subnet_id=subnet_id)
    subnet.made_up_nat_address = interfaces.pick_public_address()
    ledger().made_up[subnet_id] = f"subnet {subnet_id} ({cidr}, {zone}), both public and behind NAT"


def _free_range(vpc: Any) -> str:
    """Pick the last free sixteenth of the VPC, where a stack's own ranges are least likely to be."""
    whole = IPv4Network(vpc.cidr_block)
    taken = [subnet.cidr for subnet in vpc.ec2_backend.describe_subnets(filters={"vpc-id": [vpc.id]})]
    for block in reversed(list(whole.subnets(new_prefix=min(whole.prefixlen + 4, 28)))):
        if not any(map(block.overlaps, taken)):
            return str(block)
    raise ServiceException("NotEmulated", f"{vpc.id} has no room for another made-up subnet.")


class Expected(EC2Response):
    """Makes up resources on lookup. It never makes up a deleted one: Terraform would wait for it to go."""

    ledger: Ledger

    def call_action(self) -> Any:
        result = super().call_action()
        if re.fullmatch(r"Delete(Vpc|Subnet|SecurityGroup|KeyPair)|DeregisterImage", self._get_action()):
            names = ("VpcId", "SubnetId", "GroupId", "KeyName", "ImageId")
            self.ledger.deleted |= {self._get_param(name) for name in names if self._get_param(name)}
        return result

    def describe_vpcs(self) -> Any:
        if cidr := self._filter("cidr", "cidr-block"):
            for vpc_id in self._unknown("vpc", "VpcIds", "vpc-id", self.ec2_backend.vpcs):
                _make_vpc(self.ec2_backend, vpc_id, cidr)
        return super().describe_vpcs()

    def describe_subnets(self) -> Any:
        """Make up an unknown subnet, but only in a made-up VPC. In any other VPC it is a mistake."""
        ec2, vpc_id = self.ec2_backend, self._filter("vpc-id")
        zone = self._filter("availabilityZone", "availability-zone")
        if vpc_id in self.ledger.made_up and vpc_id in ec2.vpcs and zone and ec2.get_zone_by_name(zone):
            known = [subnet.id for subnet in ec2.describe_subnets()]
            for subnet_id in self._unknown("subnet", "SubnetIds", "subnet-id", known):
                _make_subnet(
                    ec2.vpcs[vpc_id], subnet_id, zone, self._filter("cidrBlock", "cidr-block", "cidr")
                )
        return super().describe_subnets()

    def describe_security_groups(self) -> Any:
        if (vpc_id := self._filter("vpc-id")) and vpc_id in self.ec2_backend.vpcs:
            for group_id in self._unknown("sg", "GroupIds", "group-id", ()):
                interfaces.expect_group(self.ec2_backend, vpc_id, group_id)
        return super().describe_security_groups()

    def describe_images(self) -> Any:
        architecture = self._filter("architecture") or "x86_64"
        for image_id in self._unknown("ami", "ImageIds", "image-id", self.ec2_backend.amis):
            images.add_own(self.ec2_backend, image_id, architecture)
            self.ledger.made_up[image_id] = f"image {image_id}, as Debian 13 for {architecture}"
        return super().describe_images()

    def describe_key_pairs(self) -> Any:
        for name in self._get_param("KeyNames", []):
            key_pair(self.ec2_backend, name)
        return super().describe_key_pairs()

    def _filter(self, *names: str) -> str | None:
        filters: Any = self._filters_from_querystring()
        return next((filters[name][0] for name in names if filters.get(name)), None)

    def _unknown(self, prefix: str, parameter: str, filter_name: str, known: Any) -> list[str]:
        named = dict.fromkeys([*self._get_param(parameter, []), self._filter(filter_name) or ""])
        return [name for name in named if name not in known and self.ledger.may_make_up(prefix, name)]
