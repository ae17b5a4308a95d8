"""Checks the zones and the address ranges."""

import re
from ipaddress import IPv4Network
from itertools import combinations

from ..addresses import has_existing_subnets, zone_names
from ..findings import Report, join, listed, suggestion
from ..models.cluster import ClusterSpec
from ..models.fields import MAX_ZONES
from ..models.network import NetworkSpec
from ..tables import table
from ..topology import Group, control_plane
from .address_capacity import check_pod_range, check_subnet_room, is_default
from .growth import check_growth
from .subnet import check_subnets

ELASTIC_IP_QUOTA = 5
_UNUSABLE = [IPv4Network(cidr) for cidr in ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")]
PRIVATE_RANGES = [
    IPv4Network(cidr)
    for cidr in ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15")
]


def is_private(cidr: IPv4Network) -> bool:
    return any(cidr.subnet_of(private) for private in PRIVATE_RANGES)


def _check_zones(spec: ClusterSpec, report: Report) -> None:
    regions, zones = table("regions"), spec.network.zones
    if spec.region not in regions:
        report.warn(
            "aws:region",
            f"{spec.region} is not a region that Keelson knows{suggestion(spec.region, regions)}",
        )
    if isinstance(zones, list):
        for index, zone in enumerate(zones):
            if not re.fullmatch(rf"{spec.region}[a-z]", zone):
                message = f"{zone} is not an availability zone of {spec.region}, such as {spec.region}a"
                is_key = zone in spec.network.subnets
                path = join("network.subnets", zone) if is_key else join("network.zones", index)
                report.error(path, message, ["aws:region"])
        if len(zones) > MAX_ZONES:
            report.error("network.subnets", f"must name 1 to {MAX_ZONES} zones, not {len(zones)}")
    elif zones > regions.get(spec.region, zones):
        message = f"asks for {zones} zones, and {spec.region} is known to have {regions[spec.region]}"
        report.warn("network.zones", message, ["aws:region"])


def _check_ranges(network: NetworkSpec, report: Report) -> None:
    ranges = {"cidr": network.cidr, "serviceCidr": network.service_cidr}
    if network.plugin != "vpc":
        ranges["podCidr"] = network.pod_cidr
    for key, cidr in ranges.items():
        if reserved := next((block for block in _UNUSABLE if block.overlaps(cidr)), None):
            report.error(
                f"network.{key}", f"{cidr} overlaps {reserved}, which is reserved; use a private range"
            )
        elif not is_private(cidr):
            report.warn(
                f"network.{key}",
                f"{cidr} is not a private range: it hides those internet hosts from the cluster",
            )
    for (first, one), (second, other) in combinations(ranges.items(), 2):
        if one.overlaps(other):
            is_chosen = not is_default(network, "pod_cidr" if second == "podCidr" else "service_cidr")
            report.error(
                f"network.{second if is_chosen else first}",
                f"{first} ({one}) and {second} ({other}) overlap; give each a range of its own",
                [f"network.{first}", f"network.{second}"],
            )
    if not 12 <= network.service_cidr.prefixlen <= 28:
        report.error("network.serviceCidr", f"must be from /12 to /28, not /{network.service_cidr.prefixlen}")


def _check_group_zones(spec: ClusterSpec, report: Report) -> None:
    zones, using = zone_names(spec.network), ["network.zones", "network.subnets", "network.additionalZones"]
    for key, group in spec.node_groups.items():
        if not group.zones:
            continue
        path = join("nodeGroups", key, "zones")
        if "" in zones and not set(group.zones) <= set(zones):
            fix = "list them in network.zones, in the order of the `subnetIds` output if the cluster runs"
            report.error(path, f"needs the cluster's zones by name; {fix}", using)
            continue
        for index, zone in enumerate(group.zones):
            if zone not in zones:
                message = f"{zone} is not one of the cluster's zones, {listed(zones, 'and')}"
                report.error(join(path, index), message, using)


def _check_elastic_ips(spec: ClusterSpec, report: Report) -> None:
    if spec.network.topology == "public":
        count, each = len(control_plane(spec)), "master, API server and etcd host"
    elif has_existing_subnets(spec.network) or spec.network.nat_gateways == "single":
        return
    else:
        count, each = len(zone_names(spec.network)), "zone's NAT gateway"
    if count > ELASTIC_IP_QUOTA:
        report.warn(
            "network.topology",
            f"needs {count} Elastic IPs, one for each {each}; an account has {ELASTIC_IP_QUOTA} "
            "in a region until its quota is raised",
            ["network.subnets", "network.natGateways"],
        )


def check_network(spec: ClusterSpec, groups: list[Group], report: Report) -> None:
    network = spec.network
    _check_zones(spec, report)
    _check_ranges(network, report)
    _check_elastic_ips(spec, report)
    _check_group_zones(spec, report)
    can_grow = check_growth(spec, report)
    if len(zone_names(network)) <= MAX_ZONES and check_subnets(spec, report) and can_grow:
        check_subnet_room(spec, groups, report)
    if network.plugin != "vpc":
        check_pod_range(network, groups, report)
    for key, field in (("podCidr", "pod_cidr"), ("nodeCidrMaskSize", "node_cidr_mask_size")):
        if field in network.model_fields_set and network.plugin == "vpc":
            message = "has no effect with the vpc plugin, which gives pods addresses from network.cidr"
            report.warn(f"network.{key}", message, ["network.plugin"])
