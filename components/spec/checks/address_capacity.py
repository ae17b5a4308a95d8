"""Checks that there are addresses for every machine and pod when all groups are full and rolling."""

from collections import Counter
from ipaddress import IPv4Network
from itertools import combinations
from typing import NamedTuple

from ..addresses import (
    PREFIX_SIZE,
    has_existing_subnets,
    node_subnet,
    worker_subnets,
    zone_names,
    zone_settings,
)
from ..findings import Report, listed
from ..kubelet.settings import prefix_count
from ..models.cluster import ClusterSpec
from ..models.machines import NodeGroupSpec
from ..models.network import NetworkSpec
from ..topology import NODE_ROLES, Group, Role, control_plane, node_groups, pace, zones_of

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
    using += ["network.additionalZones", "network.additionalCidrs"]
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


def _known_capacities(spec: ClusterSpec, of_workers: bool) -> dict[int, list[int]]:
    """Return the capacities of each zone's subnets. An existing one counts if the stack states its range."""
    network = spec.network
    is_derived = not network.vpc_id and not any(zone.id or zone.cidr for zone in network.subnets.values())
    return {
        zone: [
            _capacity(spec, subnet)
            for subnet in (worker_subnets(network, zone) if of_workers else [node_subnet(network, zone)])
        ]
        for zone in range(len(zone_names(network)))
        if (is_derived or zone_settings(network, zone).cidr) and not zone_settings(network, zone).worker_ids
    }


def _are_workers_apart(network: NetworkSpec) -> bool:
    return bool(network.additional_cidrs) and not has_existing_subnets(network)


def workers_that_fit(spec: ClusterSpec) -> int | None:
    """Return how many of the workers that take most addresses have room, or None if only AWS knows."""
    network, workers = spec.network, node_groups(spec)
    rooms = _known_capacities(spec, of_workers=True)
    if not workers or len(rooms) < len(zone_names(network)):
        return None
    for host in [] if _are_workers_apart(network) else control_plane(spec):
        rooms[host.zone or 0][0] -= prefix_count(spec, host) + 1
    each = max(prefix_count(spec, group) for group in workers) + 1
    used = {zone for group in workers for zone in zones_of(spec, group)}
    count = sum(max(room, 0) // each for zone in used for room in rooms[zone])
    if network.plugin == "vpc":
        return count
    hosts = spec.masters.count + spec.api_servers.count
    return min(count, (1 << (network.node_cidr_mask_size - network.pod_cidr.prefixlen)) - hosts)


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
    names = [zone_names(network)[zone] for zone in rooms]
    if len(rooms) < len(zone_names(network)) and all(names):
        where = f" in {listed(names, 'and')}"
    supply = f"network.cidr {network.cidr} gives {len(rooms)} x {max(rooms.values())}"
    key = "subnets" if is_stated else "cidr"
    if _are_workers_apart(network) and largest.group.role is Role.WORKER:
        key = "additionalCidrs"
    if key != "cidr":
        supply = f"network.{key} gives {' + '.join(map(str, rooms.values()))}"
    message = (
        f"at their maximum plus surge the machines{where} need {sum(need.total for need in needs)} {unit} "
        f"({largest.group.pool}: {largest.machines} x {largest.each}), each within one zone, and {supply}; "
        f"lower maxSize{lower}, or add to network.additionalCidrs or network.additionalZones"
    )
    is_chosen = key != "cidr" or not is_default(network, "cidr")
    _report_shortage(key, is_chosen, largest.group, message, report)


def check_subnet_room(spec: ClusterSpec, groups: list[Group], report: Report) -> None:
    for are_apart in (False, True):
        sharing = [
            g for g in groups if (g.role is Role.WORKER and _are_workers_apart(spec.network)) == are_apart
        ]
        if sharing:
            _check_zones_room(spec, sharing, _known_capacities(spec, are_apart), report)


def _check_zones_room(
    spec: ClusterSpec, groups: list[Group], subnets: dict[int, list[int]], report: Report
) -> None:
    """Check that each set of zones can hold the groups confined to it, and report the worst shortfall."""
    needs = [
        AddressNeed(group, frozenset(zones_of(spec, group)), _peak_size(group), prefix_count(spec, group) + 1)
        for group in groups
    ]
    each = max(needs, key=lambda need: need.total).each
    # What is left over in one subnet of a zone is of no use in the next.
    rooms = {
        zone: first + sum(room // each * each for room in more) for zone, (first, *more) in subnets.items()
    }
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
