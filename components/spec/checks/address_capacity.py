"""Checks that there are addresses for every machine and pod when all groups are full and rolling."""

from collections import Counter
from ipaddress import IPv4Network
from itertools import combinations
from typing import NamedTuple

from ..addresses import PREFIX_SIZE, node_subnet, zone_settings
from ..findings import Report, listed
from ..kubelet.settings import prefix_count
from ..models.cluster import ClusterSpec
from ..models.machines import NodeGroupSpec
from ..models.network import NetworkSpec
from ..topology import NODE_ROLES, Group, pace, zone_count, zones_of

AWS_RESERVED_ADDRESSES = 5  # a subnet's first four and its last
BALANCER_ADDRESSES = 8  # that a load balancer wants free in each of its subnets


class AddressNeed(NamedTuple):
    """What a group takes from its zones' subnets: `each` addresses, or /28 prefixes, for each machine."""

    group: Group
    zones: frozenset[int]
    machines: int
    each: int

    @property
    def total(self) -> int:
        return self.machines * self.each


def is_default(network: NetworkSpec, *fields: str) -> bool:
    return all(getattr(network, field) == NetworkSpec.model_fields[field].default for field in fields)


def _peak_size(group: Group) -> int:
    """Return the most machines that the group can have: its maxSize, plus its surge during a roll."""
    if not (isinstance(group.machine, NodeGroupSpec) and group.max_size):
        return group.max_size
    return group.max_size + pace(group.machine.max_surge, group.machine.max_unavailable, group.max_size)[0]


def _report_shortage(key: str, is_chosen: bool, largest: Group, message: str, report: Report) -> None:
    """Report the error at the range if the stack set it, or else at the group that uses most of it."""
    using = [f"network.{name}" for name in (key, "zones", "subnets", "plugin", "nodeCidrMaskSize")]
    using += [f"{largest.path}.{name}" for name in ("maxSize", "maxSurge", "machineType", "zones")]
    using += ["kubelet.maxPods", f"{largest.path}.kubelet.maxPods"]
    blames_group = not is_chosen and isinstance(largest.machine, NodeGroupSpec) and largest.max_size > 1
    report.error(f"{largest.path}.maxSize" if blames_group else f"network.{key}", message, using)


def _capacity(spec: ClusterSpec, subnet: IPv4Network) -> int:
    """Return how many addresses the subnet has for machines, or how many /28 prefixes with the vpc plugin."""
    if spec.network.plugin == "vpc":
        # AWS reserves addresses in the first and last /28, and a machine's own address may spoil another.
        return max(subnet.num_addresses // PREFIX_SIZE - 2, 0)
    kept = AWS_RESERVED_ADDRESSES + (BALANCER_ADDRESSES if spec.api.load_balancer != "none" else 0)
    return subnet.num_addresses - kept


def _known_capacities(spec: ClusterSpec) -> dict[int, int]:
    """Return each zone's capacity. An existing subnet is left out unless the stack states its range."""
    network = spec.network
    is_derived = not network.vpc_id and not any(zone.id or zone.cidr for zone in network.subnets.values())
    return {
        zone: _capacity(spec, node_subnet(network, zone))
        for zone in range(zone_count(spec))
        if is_derived or zone_settings(network, zone).cidr
    }


def _shortfall(needs: list[AddressNeed], rooms: dict[int, int]) -> int:
    return sum(need.total for need in needs) - sum(rooms.values())


def _fits(needs: list[AddressNeed], rooms: dict[int, int]) -> bool:
    """True if these zones can hold the groups that are confined to them. No machine can span two subnets."""
    if _shortfall(needs, rooms) > 0:
        return False
    largest = max(needs, key=lambda need: need.total)
    left = Counter(rooms)
    for need in needs:
        if len(need.zones) == 1 and need is not largest:
            left[min(need.zones)] -= need.total
    return sum(max(left[zone], 0) // largest.each for zone in largest.zones) >= largest.machines


def _report_subnets(
    spec: ClusterSpec, needs: list[AddressNeed], rooms: dict[int, int], report: Report
) -> None:
    network, largest = spec.network, max(needs, key=lambda need: need.total)
    is_stated = any(zone.cidr for zone in network.subnets.values())
    unit, lower = ("/28 prefixes", " or kubelet.maxPods") if network.plugin == "vpc" else ("addresses", "")
    where = ""
    if len(rooms) < zone_count(spec) and isinstance(network.zones, list):
        where = f" in {listed((network.zones[zone] for zone in rooms), 'and')}"
    supply = f"network.cidr {network.cidr} gives {len(rooms)} x {max(rooms.values())}"
    if is_stated:
        supply = f"network.subnets gives {' + '.join(map(str, rooms.values()))}"
    message = (
        f"at their maximum plus surge the machines{where} need {sum(need.total for need in needs)} {unit} "
        f"({largest.group.pool}: {largest.machines} x {largest.each}), each within one zone, and {supply}; "
        f"lower maxSize{lower}, or use more zones or a larger range"
    )
    is_chosen = is_stated or not is_default(network, "cidr")
    _report_shortage("subnets" if is_stated else "cidr", is_chosen, largest.group, message, report)


def check_subnet_room(spec: ClusterSpec, groups: list[Group], report: Report) -> None:
    """Check that each set of zones can hold the groups confined to it, and report the worst shortfall."""
    rooms = _known_capacities(spec)
    needs = [
        AddressNeed(group, frozenset(zones_of(spec, group)), _peak_size(group), prefix_count(spec, group) + 1)
        for group in groups
    ]
    short = []
    for count in range(len(rooms), 0, -1):
        for zones in combinations(rooms, count):
            chosen = {zone: rooms[zone] for zone in zones}
            confined = [need for need in needs if need.zones and need.zones.issubset(zones)]
            if confined and not _fits(confined, chosen):
                short.append((confined, chosen))
    if short:
        _report_subnets(spec, *max(short, key=lambda found: _shortfall(*found)), report)


def check_pod_range(network: NetworkSpec, groups: list[Group], report: Report) -> None:
    """Check that podCidr can give every node a range of its own."""
    bits = network.node_cidr_mask_size - network.pod_cidr.prefixlen
    nodes = [group for group in groups if group.role in NODE_ROLES]
    count = sum(map(_peak_size, nodes))
    if not 0 < bits <= 16:
        report.error(
            "network.nodeCidrMaskSize" if is_default(network, "pod_cidr") else "network.podCidr",
            f"nodeCidrMaskSize ({network.node_cidr_mask_size}) must be 1 to 16 more than "
            f"the prefix length of podCidr ({network.pod_cidr})",
            ["network.podCidr", "network.nodeCidrMaskSize"],
        )
    elif count > 2**bits:
        message = (
            f"network.podCidr {network.pod_cidr} holds {2**bits} ranges of /{network.node_cidr_mask_size}, "
            f"and at their maximum plus surge there are {count} nodes; widen it or raise nodeCidrMaskSize"
        )
        is_chosen = not is_default(network, "pod_cidr", "node_cidr_mask_size")
        _report_shortage("podCidr", is_chosen, max(nodes, key=_peak_size), message, report)
