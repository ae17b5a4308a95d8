"""Checks that the VPC's size and network.subnets describe one consistent layout that AWS would accept."""

from ipaddress import IPv4Network
from itertools import combinations

from ..addresses import edge_subnet, has_edge_subnets, has_existing_subnets, node_subnet, zone_names
from ..findings import Report, join, listed
from ..models.cluster import ClusterSpec
from ..models.network import NetworkSpec

PATH = "network.subnets"
LARGEST, SMALLEST = 16, 28  # the prefix lengths that AWS allows a VPC or a subnet
SMALLEST_FOR_BALANCER = 27
_FIELDS = {
    "id": "id",
    "cidr": "cidr",
    "edgeId": "edge_id",
    "edgeCidr": "edge_cidr",
    "workerIds": "worker_ids",
}
_LAYOUT = [PATH, "network.vpcId", "network.topology", "api.loadBalancer"]


def _zones_with(network: NetworkSpec, key: str) -> list[str]:
    """Return the zones whose entry in network.subnets sets this key."""
    return [zone for zone, subnets in network.subnets.items() if getattr(subnets, _FIELDS[key])]


def _require(network: NetworkSpec, key: str, why: str, report: Report) -> None:
    having = _zones_with(network, key)
    for zone in network.subnets:
        if zone not in having:
            report.error(join(PATH, zone, key), f"is required: {why}", _LAYOUT)


def _check_existing(spec: ClusterSpec, report: Report) -> None:
    network = spec.network
    if not network.vpc_id:
        report.error("network.vpcId", "is required with existing subnets; name their VPC")
    _require(network, "id", "either every zone names an existing subnet, or none does", report)
    if has_edge_subnets(spec):
        why = "a public load balancer needs a public subnet in each zone; or set api.loadBalancer to internal"
        _require(network, "edgeId", why, report)
    seen: dict[str, str] = {}
    for key in ("id", "edgeId") if has_edge_subnets(spec) else ("id",):
        for zone in _zones_with(network, key):
            path, subnet = join(PATH, zone, key), getattr(network.subnets[zone], _FIELDS[key])
            if seen.setdefault(subnet, path) != path:
                report.error(path, f"{subnet} is also {seen[subnet]}; each needs a subnet of its own")


def _check_new(spec: ClusterSpec, report: Report) -> None:
    network = spec.network
    for zone in _zones_with(network, "workerIds"):
        message = "is for existing subnets; for Keelson's own, set network.additionalCidrs"
        report.error(join(PATH, zone, "workerIds"), message, _LAYOUT)
    if network.vpc_id and not network.subnets:
        message = "is required with vpcId: give each zone the id of an existing subnet, or a free cidr"
        report.error(PATH, message)
    for key in ("cidr", "edgeCidr") if has_edge_subnets(spec) else ("cidr",):
        if network.vpc_id:
            _require(network, key, "Keelson can't tell which ranges of an existing VPC are free", report)
        elif _zones_with(network, key):
            _require(network, key, f"either every zone has its {key}, or none does", report)
    for zone in _zones_with(network, "edgeId") if has_edge_subnets(spec) else []:
        message = "needs id as well: Keelson either uses only existing subnets, or makes them all"
        report.error(join(PATH, zone, "edgeId"), message, _LAYOUT)


def _warn_unused(spec: ClusterSpec, report: Report) -> None:
    network = spec.network
    is_public = network.topology == "public"
    if not has_edge_subnets(spec):
        why = "in the public topology" if is_public else "without a public load balancer"
        for key in ("edgeId", "edgeCidr"):
            for zone in _zones_with(network, key):
                report.warn(join(PATH, zone, key), f"has no effect {why}", _LAYOUT)
    if "nat_gateways" in network.model_fields_set and (is_public or has_existing_subnets(network)):
        why = "in the public topology" if is_public else "with existing subnets, whose routes are yours"
        report.warn("network.natGateways", f"has no effect {why}", _LAYOUT)
    if network.vpc_id and "cidr" not in network.model_fields_set:
        report.warn("network.cidr", f"is unset, so the VPC's range is taken to be {network.cidr}; state it")


def _is_derived(spec: ClusterSpec, key: str) -> bool:
    """True if Keelson derives these subnets' ranges from the VPC's range. See addresses.py."""
    network = spec.network
    is_stated = network.vpc_id or has_existing_subnets(network) or _zones_with(network, key)
    return not is_stated and (key == "cidr" or has_edge_subnets(spec))


def _check_vpc_size(spec: ClusterSpec, report: Report) -> bool:
    smallest, why = SMALLEST, "AWS allows no smaller VPC"
    if _is_derived(spec, "edgeCidr"):
        smallest = (SMALLEST_FOR_BALANCER if spec.api.load_balancer == "public" else SMALLEST) - 6
        why = "the subnets for NAT gateways and a public load balancer are each a 64th of it"
    elif _is_derived(spec, "cidr"):
        smallest, why = SMALLEST_FOR_BALANCER - 3, "a zone's subnet is an eighth of it"
    length = spec.network.cidr.prefixlen
    if length < LARGEST:
        report.error("network.cidr", f"AWS allows a VPC no more than a /{LARGEST}, not /{length}")
    elif length > smallest:
        report.error("network.cidr", f"must be a /{smallest} or larger, not /{length}: {why}", _LAYOUT)
    return LARGEST <= length <= smallest


def _check_range(spec: ClusterSpec, path: str, cidr: IPv4Network, is_edge: bool, report: Report) -> bool:
    balancer = spec.api.load_balancer
    at_edge = balancer == "public" and spec.network.topology == "private"
    smallest, why = SMALLEST, "AWS allows no smaller subnet"
    if balancer != "none" and is_edge == at_edge:
        smallest, why = SMALLEST_FOR_BALANCER, "the load balancer needs that"
    others = spec.network.additional_cidrs if has_existing_subnets(spec.network) else []
    if not any(map(cidr.subnet_of, [spec.network.cidr, *others])):
        report.error(path, f"{cidr} is not within network.cidr {spec.network.cidr}", ["network.cidr"])
    elif cidr.prefixlen > smallest:
        message = f"must be a /{smallest} or larger, not /{cidr.prefixlen}: {why}"
        report.error(path, message, ["network.topology", "api.loadBalancer"])
    return cidr.prefixlen <= smallest


def _check_ranges(spec: ClusterSpec, zones: list[str], report: Report) -> bool:
    network = spec.network
    cut: dict[str, IPv4Network] = {}
    stated: dict[str, IPv4Network] = {}
    are_sized = True
    for key, subnet in [("cidr", node_subnet), ("edgeCidr", edge_subnet)][: 1 + has_edge_subnets(spec)]:
        for index, zone in enumerate(zones):
            path = join(PATH, zone, key)
            if zone in _zones_with(network, key):
                stated[path] = subnet(network, index)
                are_sized &= _check_range(spec, path, stated[path], key == "edgeCidr", report)
            elif _is_derived(spec, key):
                cut[f"the default {key} of {zone}"] = subnet(network, index)
    clashes: dict[str, str] = {}
    for (first, one), (second, other) in combinations((cut | stated).items(), 2):
        if one.overlaps(other):
            clashes.setdefault(second, f"{other} overlaps {first} ({one}); give each a range of its own")
    for path, message in clashes.items():
        report.error(path, message, [*_LAYOUT, "network.cidr"])
    return are_sized


def check_subnets(spec: ClusterSpec, report: Report) -> bool:
    """Check the subnets. Return True if they are valid enough for their addresses to be counted."""
    network = spec.network
    (_check_existing if has_existing_subnets(network) else _check_new)(spec, report)
    _warn_unused(spec, report)
    is_sized = _check_vpc_size(spec, report)
    if not network.subnets:
        return is_sized and not network.vpc_id
    if isinstance(network.zones, int) or set(zone_names(network)) != set(network.subnets):
        if missing := [zone for zone in network.additional_zones if zone not in network.subnets]:
            report.error(join(PATH, missing[0]), "is required, since the other zones have their entries")
            return False
        first = sorted(network.subnets.keys() - set(network.additional_zones))
        message = f"must name the zones of {PATH}, {listed(first or ['one at least'], 'and')}; remove it"
        report.error("network.zones", message, [PATH])
        return False
    return is_sized and _check_ranges(spec, zone_names(network), report)
