"""Checks the zones and ranges that are added to a network, by AWS's rules for a VPC's secondary ranges."""

import re
from ipaddress import IPv4Network

from ..addresses import has_existing_subnets, zone_names
from ..findings import Report, join
from ..models.cluster import ClusterSpec
from ..models.fields import MAX_ZONES
from ..models.network import NetworkSpec

ZONES, CIDRS = "network.additionalZones", "network.additionalCidrs"
RANGE_QUOTA, MAX_RANGES = 5, 50  # of a VPC, with its first: by default, and at most
LARGEST, SMALLEST = 16, 24
_RFC_1918 = [IPv4Network(block) for block in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]
_SHARED = IPv4Network("100.64.0.0/10")


def _check_zones(spec: ClusterSpec, report: Report) -> None:
    network = spec.network
    for index, zone in enumerate(network.additional_zones):
        path = join(ZONES, index)
        if not re.fullmatch(rf"{spec.region}[a-z]", zone):
            message = f"{zone} is not an availability zone of {spec.region}, such as {spec.region}c"
            report.error(path, message, ["aws:region"])
        elif isinstance(network.zones, list) and zone in network.zones:
            report.error(path, f"{zone} is in network.zones already; remove it here")
        elif isinstance(network.zones, int) and ord(zone[-1]) - ord("a") < network.zones:
            message = f"{zone} is most likely among the first {network.zones}, which network.zones takes"
            report.warn(path, f"{message}, and the preview would refuse it", ["network.zones"])
    if network.additional_zones and (count := len(zone_names(network))) > MAX_ZONES:
        report.error(
            ZONES, f"with network.zones that makes {count} zones, and a cluster has up to {MAX_ZONES}"
        )


def _why_barred(first: IPv4Network, cidr: IPv4Network) -> str | None:
    """Return why AWS won't add the range to a VPC that began with `first`, or None if it will."""
    own = next((block for block in _RFC_1918 if first.subnet_of(block)), None)
    if other := next((block for block in _RFC_1918 if cidr.overlaps(block) and block != own), None):
        return f"AWS adds no range of {other} to a VPC that begins with {first}"
    barred = ["198.19.0.0/16", "172.31.0.0/16", *["10.0.0.0/16"] * first.overlaps(IPv4Network("10.0.0.0/15"))]
    hit = next((block for block in barred if cidr.overlaps(IPv4Network(block))), None)
    return hit and f"AWS adds no range of {hit} to this VPC"


def _fault(network: NetworkSpec, index: int, cidr: IPv4Network) -> str | None:
    others = {"network.cidr": network.cidr, "network.serviceCidr": network.service_cidr}
    others |= {} if network.plugin == "vpc" else {"network.podCidr": network.pod_cidr}
    others |= {join(CIDRS, place): earlier for place, earlier in enumerate(network.additional_cidrs[:index])}
    if clash := next((path for path, other in others.items() if other.overlaps(cidr)), None):
        return f"{cidr} overlaps {clash} ({others[clash]}); give each a range of its own"
    if not LARGEST <= cidr.prefixlen <= (28 if has_existing_subnets(network) else SMALLEST):
        return f"must be from /{LARGEST} to /{SMALLEST}, not /{cidr.prefixlen}"
    if (
        cidr.is_multicast
        or cidr.is_loopback
        or cidr.is_link_local
        or cidr.is_reserved
        or cidr[0].packed[0] == 0
    ):
        return f"{cidr} is reserved; use a part of {_SHARED}"
    why = None if network.vpc_id else _why_barred(network.cidr, cidr)
    return why and f"{why}; use a part of {_SHARED}, such as 100.72.0.0/16"


def check_growth(spec: ClusterSpec, report: Report) -> bool:
    """Check the additional zones and ranges. Return True if the ranges can be cut into subnets."""
    network, are_sound = spec.network, True
    _check_zones(spec, report)
    using = [f"network.{key}" for key in ("cidr", "serviceCidr", "podCidr", "plugin", "vpcId")]
    for index, cidr in enumerate(network.additional_cidrs[:MAX_RANGES]):
        if fault := _fault(network, index, cidr):
            report.error(join(CIDRS, index), fault, using)
            are_sound = False
        elif not any(map(cidr.subnet_of, [*_RFC_1918, _SHARED])):
            message = f"{cidr} is not a private range: it hides those internet hosts from the cluster"
            report.warn(join(CIDRS, index), message)
            if spec.egress_proxy.url and str(cidr) not in spec.egress_proxy.no_proxy:
                report.error(
                    "egressProxy.noProxy", f"must list {cidr}, or nodes would be dialled by the proxy"
                )
    if (count := len(network.additional_cidrs) + 1) > MAX_RANGES:
        report.error(
            CIDRS, f"with network.cidr that makes {count} ranges, and a VPC takes {MAX_RANGES} at most"
        )
    elif count > RANGE_QUOTA:
        message = f"with network.cidr that makes {count} ranges, and a VPC takes {RANGE_QUOTA}"
        report.warn(CIDRS, f"{message} until the account's quota is raised")
    return are_sound and count <= MAX_RANGES
