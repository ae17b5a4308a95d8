"""Estimates a stack's monthly cost from the table of prices that tools/prices.py writes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ..spec.addresses import has_existing_subnets, zone_names
from ..spec.models.cluster import ClusterSpec
from ..spec.tables import table
from ..spec.topology import Group, etcd_clusters, groups, zone_count

HOURS = 730
FALLBACK_REGION = "us-east-1"
LEFT_OUT = (
    "traffic, load balancers' capacity units, S3, CloudWatch, CPU credits, discounts and what pods ask for"
)
_STORAGE = {"gp2": "gp2", "gp3": "gp3", "io1": "piops", "io2": "io2"}
_IO2_TIERS = (("io2", 0), ("io2.tier2", 32_000), ("io2.tier3", 64_000))

Usage = Counter[tuple[str, str]]  # a month's quantity, by the part of the bill and AWS's name for the usage


@dataclass(frozen=True)
class Estimate:
    low: float  # in US dollars a month, with every group at its minSize
    high: float
    parts: dict[str, tuple[float, float]]
    unknown: list[str]  # what has no price in the table, and is in no sum


@dataclass(frozen=True)
class Cost:
    before: Estimate | None
    after: Estimate | None
    region: str  # where the prices hold, which may not be the stack's
    date: str


def cost(old: ClusterSpec | None, new: ClusterSpec) -> Cost:
    region = new.region if new.region in table("prices") else FALLBACK_REGION
    prices = table("prices")[region]
    before = _estimate(old, prices["usd"]) if old else None
    return Cost(before, _estimate(new, prices["usd"]), region, prices["date"])


def _estimate(spec: ClusterSpec, prices: dict[str, float]) -> Estimate:
    usages = [_usage(spec, prices, is_full=choice) for choice in (False, True)]
    parts = {
        part: (_price(usages[0], part, prices), _price(usages[1], part, prices)) for part, _ in +usages[1]
    }
    unknown = {name for _, name in +usages[1]} | {
        t for g in groups(spec) if g.max_size for t in g.machine_types
    }
    low, high = (round(sum(ends), 2) for ends in zip(*parts.values(), strict=True))
    return Estimate(low, high, parts, sorted(unknown - prices.keys()))


def _price(usage: Usage, part: str, prices: dict[str, float]) -> float:
    return round(sum(count * prices.get(name, 0) for (own, name), count in usage.items() if own == part), 2)


def _usage(spec: ClusterSpec, prices: dict[str, float], *, is_full: bool) -> Usage:
    network, usage = spec.network, Usage()
    addresses = zone_count(spec) if spec.api.load_balancer == "public" else 0
    for group in groups(spec):
        count = group.max_size if is_full else group.min_size
        priced = [name for name in group.machine_types if name in prices] or group.machine_types
        usage["machines", (max if is_full else min)(priced, key=lambda name: prices.get(name, 0))] += (
            count * HOURS
        )
        for name, quantity in _disks(spec, group):
            usage["disks", name] += count * quantity
        addresses += count * (network.topology == "public")
    if network.topology == "private" and not has_existing_subnets(network):
        gateways = len(zone_names(network)) if network.nat_gateways == "perZone" else 1
        usage["NAT gateways", "NatGateway-Hours"] = gateways * HOURS
        addresses += gateways
    usage["load balancers", "LoadBalancerUsage"] = HOURS * (spec.api.load_balancer != "none")
    usage["public addresses", "PublicIPv4:InUseAddress"] = addresses * HOURS
    return usage


def _disks(spec: ClusterSpec, group: Group) -> Iterator[tuple[str, int]]:
    own, members = group.machine, map(etcd_clusters(spec).__getitem__, group.etcd)
    for kind, size, iops, throughput in [
        (own.root_volume_type, own.root_volume_size, own.root_volume_iops, own.root_volume_throughput),
        *((one.type, one.size, one.iops, one.throughput) for one in own.volumes.values()),
        *((one.volume_type, one.volume_size, one.volume_iops, one.volume_throughput) for one in members),
    ]:
        yield f"EBS:VolumeUsage.{_STORAGE[kind]}", size
        if kind == "gp3":  # beyond what every such volume has
            yield "EBS:VolumeP-IOPS.gp3", max((iops or 0) - 3000, 0)
            yield "EBS:VolumeP-Throughput.gp3", max((throughput or 0) - 125, 0)
        left = iops or 0
        for tier, above in {"io1": (("piops", 0),), "io2": _IO2_TIERS[::-1]}.get(kind, ()):
            yield f"EBS:VolumeP-IOPS.{tier}", max(left - above, 0)
            left = min(left, above)
