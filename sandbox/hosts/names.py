"""Resolves DNS names to addresses, as seen from inside given VPCs or from the internet."""

import re
from collections.abc import Collection, Iterable

from ..world import Record, Vpc, World
from . import addresses

_S3 = re.compile(r"(.+\.)?s3([.-][a-z0-9.-]+)?\.amazonaws\.com")
# These belong to load balancers and instances, so they exist only while their owner does.
_RESOURCE = re.compile(r".+\.(elb(\.[a-z0-9-]+)?|compute(-1)?)\.amazonaws\.com")


def is_aws_api(name: str) -> bool:
    return name.endswith(".amazonaws.com") and not _RESOURCE.fullmatch(name)


def look_up(
    name: str, world: World, inside: Collection[Vpc], mirror_hosts: Collection[str]
) -> tuple[str, ...] | None:
    """Return the name's addresses, or None if there is no such name."""
    name = _plain(name)
    resolving = {vpc.id for vpc in inside if vpc.resolves_private_zones}
    private = [record for record in world.records if resolving & set(record.private_to or ())]
    public = [record for record in world.records if record.private_to is None]
    for records in (private, _resource_records(world, inside), public):
        if record := _closest(name, records):
            return record.addresses
    if name in mirror_hosts:
        return (addresses.MIRROR,)
    if is_aws_api(name):
        return (addresses.S3 if _S3.fullmatch(name) else addresses.AWS_APIS,)
    return None


def _resource_records(world: World, inside: Collection[Vpc]) -> Iterable[Record]:
    for balancer in world.load_balancers:
        nodes = tuple(each.public_address or each.address for each in balancer.interfaces)
        yield Record(balancer.dns_name, nodes, None)
    vpc_ids = {vpc.id for vpc in inside}
    subnet_ids = {subnet.id for subnet in world.subnets if subnet.vpc_id in vpc_ids}
    for instance in world.instances:
        if instance.interface.subnet_id in subnet_ids:
            yield Record(instance.private_dns_name, (instance.interface.address,), None)


def _closest(name: str, records: Iterable[Record]) -> Record | None:
    by_name = {_plain(record.name): record for record in records}
    labels = name.split(".")
    wildcards = (".".join(["*", *labels[depth:]]) for depth in range(1, len(labels)))
    return next((by_name[each] for each in (name, *wildcards) if each in by_name), None)


def _plain(name: str) -> str:
    return name.lower().removesuffix(".")
