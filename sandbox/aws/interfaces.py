"""Creates network interfaces, and allocates their addresses and prefixes.

On AWS every address in a subnet has one holder and is free again when that is deleted.
moto draws addresses at random without looking, and has no prefixes.
"""

import random
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network
from typing import Any
from unittest.mock import patch

from moto.core.exceptions import ServiceException
from moto.ec2.exceptions import InvalidSecurityGroupNotFoundError
from moto.ec2.models import security_groups
from moto.ec2.models.instance_types import INSTANCE_TYPES

from .backends import in_use, ledger

# Reserved for benchmarks: no VPC's range, and routed nowhere.
PUBLIC_RANGE = IPv4Network("198.18.0.0/16")
_MAX_GROUPS = 5


def in_subnet(subnet: Any) -> list[Any]:
    return [interface for interface in subnet.ec2_backend.enis.values() if interface.subnet is subnet]


def prefixes(interface: Any) -> list[str]:
    return [item["Ipv4Prefix"] for item in getattr(interface, "ipv4_prefixes", [])]


def set_prefixes(interface: Any, blocks: Sequence[str]) -> None:
    interface.ipv4_prefixes = [{"Ipv4Prefix": block} for block in blocks]


def free_addresses(subnet: Any) -> set[int]:
    """Return the subnet's unused addresses, without the first four and the last, which AWS reserves."""
    free = set(range(int(subnet.cidr[4]), int(subnet.cidr[-1])))
    for interface in in_subnet(subnet):
        free -= {int(IPv4Address(item["PrivateIpAddress"])) for item in interface.private_ip_addresses}
        free -= {int(address) for block in prefixes(interface) for address in IPv4Network(block)}
    return free


def pick_address(subnet: Any, wanted: str | None = None) -> str:
    """Return `wanted` if it is free, or a random free address. As on AWS, these can block prefixes."""
    free = free_addresses(subnet)
    if wanted is None:
        if not free:
            message = f"There are not enough free addresses in subnet '{subnet.id}'."
            raise ServiceException("InsufficientFreeAddressesInSubnet", message)
        return str(IPv4Address(random.choice(list(free))))
    if not subnet.cidr[4] <= IPv4Address(wanted) < subnet.cidr[-1]:
        message = f"Address {wanted} is reserved or does not fall within the subnet's address range"
        raise ServiceException("InvalidParameterValue", message)
    if int(IPv4Address(wanted)) not in free:
        raise ServiceException("InvalidIPAddress.InUse", "The specified address is already in use.")
    return wanted


def pick_public_address() -> str:
    taken = {holder.public_ip for ec2 in in_use("ec2") for holder in (*ec2.addresses, *ec2.enis.values())}
    while True:
        address = str(PUBLIC_RANGE[random.randrange(256, PUBLIC_RANGE.num_addresses - 256)])
        if address not in taken:
            return address


def add_prefixes(interface: Any, count: int, wanted: Sequence[str] = ()) -> list[str]:
    """Give the interface prefixes: aligned /28 blocks in which no address is reserved or in use."""
    if not count and not wanted:
        return []
    free = free_addresses(interface.subnet)
    starts = [start for start in free if start % 16 == 0 and free.issuperset(range(start, start + 16))]
    blocks = [f"{IPv4Address(start)}/28" for start in starts]
    if unusable := [block for block in wanted if block not in blocks]:
        raise ServiceException("InvalidParameterValue", f"{unusable[0]} is not a free /28 of the subnet.")
    if count > len(blocks):
        message = "The specified subnet does not have enough free cidr blocks to satisfy the request."
        raise ServiceException("InsufficientCidrBlocks", message)
    added = list(wanted) or random.sample(blocks, count)
    set_prefixes(interface, prefixes(interface) + added)
    return added


def check_fit(machine_type: str, address_count: int, prefix_count: int) -> None:
    """Refuse more addresses and prefixes than the machine type allows, or any prefix without Nitro."""
    facts = INSTANCE_TYPES[machine_type]
    if prefix_count and facts.get("Hypervisor") != "nitro" and not facts["BareMetal"]:
        message = f"The instance type {machine_type} does not support prefixes: it is not built on Nitro."
        raise ServiceException("InvalidParameterCombination", message)
    if address_count + prefix_count > facts["NetworkInfo"]["Ipv4AddressesPerInterface"]:
        message = f"Number of private addresses will exceed limit for instance type {machine_type}."
        raise ServiceException("PrivateIpAddressLimitExceeded", message)


def expect_group(ec2: Any, vpc_id: str, group_id: str) -> None:
    """Make up a security group that has never existed, in the first VPC that uses it."""
    if ledger().may_make_up("sg", group_id) and ec2.get_security_group_from_id(group_id) is None:
        with patch.object(security_groups, "random_security_group_id", return_value=group_id):
            group = ec2.create_security_group(f"made-up-{group_id}", "made up", vpc_id)
        group.egress_rules.clear()  # or it would hide a rule that the stack's own groups lack
        ledger().made_up[group_id] = f"security group {group_id}, with no rules"


def check_groups(subnet: Any, group_ids: Sequence[str]) -> None:
    """Refuse too many groups, a deleted group or another VPC's. moto would invent the group."""
    if len(group_ids) > _MAX_GROUPS:
        message = "The maximum number of security groups per interface has been reached."
        raise ServiceException("SecurityGroupsPerInterfaceLimitExceeded", message)
    for group_id in group_ids:
        expect_group(subnet.ec2_backend, subnet.vpc_id, group_id)
        if group_id not in subnet.ec2_backend.groups[subnet.vpc_id]:
            raise InvalidSecurityGroupNotFoundError(group_id)


def create(subnet: Any, settings: Any) -> Any:
    """Create an interface.

    `settings` has the fields common to CreateNetworkInterface and launch templates.
    """
    ec2, groups = subnet.ec2_backend, settings.get("Groups", [])
    check_groups(subnet, groups)
    listed = sorted(settings.get("PrivateIpAddresses", []), key=lambda item: not item.get("Primary"))
    named = [settings.get("PrivateIpAddress"), *(item["PrivateIpAddress"] for item in listed)]
    primary, *others = list(dict.fromkeys(filter(None, named))) or [None]
    interface = ec2.create_network_interface(
        subnet, pick_address(subnet, primary), group_ids=groups, description=settings.get("Description")
    )
    try:
        add_addresses(interface, others + [None] * settings.get("SecondaryPrivateIpAddressCount", 0))
        wanted = [item["Ipv4Prefix"] for item in settings.get("Ipv4Prefixes", [])]
        add_prefixes(interface, settings.get("Ipv4PrefixCount", 0), wanted)
    except ServiceException:
        del ec2.enis[interface.id]
        raise
    return interface


def add_addresses(interface: Any, wanted: Sequence[str | None]) -> list[dict[str, Any]]:
    added = []
    for address in wanted:
        added.append({"Primary": False, "PrivateIpAddress": pick_address(interface.subnet, address)})
        interface.private_ip_addresses.append(added[-1])
    return added


def mark_as_managed_by_aws(interface: Any, interface_type: str, description: str) -> None:
    interface.interface_type, interface.description = interface_type, description
    interface.requester_managed, interface.status = True, "in-use"


def delete(interface: Any) -> None:
    """Delete an interface. Its Elastic IP is disassociated, not released."""
    ec2 = interface.ec2_backend
    for address in ec2.addresses:
        if address.eni is interface:
            ec2.disassociate_address(address=address.public_ip)
    del ec2.enis[interface.id]
