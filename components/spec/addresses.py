"""Divides the VPC's range into subnets, and picks the fixed addresses in the service range.

The VPC is split into eight equal blocks. Blocks 1 to 6 each hold one zone's machines. Block 0 is split into
eight again, for the private topology's edge subnets: public ones, for NAT gateways and the load balancer.
Ranges in network.subnets override these.

Each additional range is for workers. The first three zones get a quarter of it each, the fourth an eighth,
and the last two a sixteenth, so that no subnet moves when a zone is added.
"""

from ipaddress import IPv4Address, IPv4Network

from .models.cluster import ClusterSpec
from .models.network import NetworkSpec, ZoneSpec

PREFIX_SIZE = 16  # addresses in the /28 that EC2 delegates to an interface
ZONES_WITHOUT_NITRO = ["use1-az3"]
# For each zone: the sixteenth of an additional range at which its subnet begins, and the bits that it adds.
_SHARES = ((0, 2), (4, 2), (8, 2), (12, 3), (14, 4), (15, 4))


def _eighth(whole: IPv4Network, index: int) -> IPv4Network:
    return IPv4Network((whole[index * whole.num_addresses // 8], whole.prefixlen + 3))


def zone_names(network: NetworkSpec) -> list[str]:
    """Return every zone in its order, the additional ones last. One that only AWS can name is ""."""
    first = [""] * network.zones if isinstance(network.zones, int) else network.zones
    return [*first, *network.additional_zones]


def zone_settings(network: NetworkSpec, zone_index: int) -> ZoneSpec:
    """Return the zone's entry in network.subnets, or an empty one."""
    return network.subnets.get(zone_names(network)[zone_index]) or ZoneSpec()


def has_existing_subnets(network: NetworkSpec) -> bool:
    return any(zone.id for zone in network.subnets.values())


def has_edge_subnets(spec: ClusterSpec) -> bool:
    """Whether the cluster uses a second, public subnet in each zone."""
    is_needed = spec.api.load_balancer == "public" or not has_existing_subnets(spec.network)
    return spec.network.topology == "private" and is_needed


def node_subnet(network: NetworkSpec, zone_index: int) -> IPv4Network:
    """Return the range of a zone's machines. For an existing subnet it is right only if `cidr` is set."""
    return zone_settings(network, zone_index).cidr or _eighth(network.cidr, zone_index + 1)


def additional_subnet(cidr: IPv4Network, zone_index: int) -> IPv4Network:
    sixteenth, bits = _SHARES[zone_index]
    return IPv4Network((cidr[sixteenth * cidr.num_addresses // 16], cidr.prefixlen + bits))


def worker_subnets(network: NetworkSpec, zone_index: int) -> list[IPv4Network]:
    """Return the ranges in which a zone's new workers launch."""
    cut = [] if has_existing_subnets(network) else network.additional_cidrs
    return [additional_subnet(cidr, zone_index) for cidr in cut] or [node_subnet(network, zone_index)]


def edge_subnet(network: NetworkSpec, zone_index: int) -> IPv4Network:
    return zone_settings(network, zone_index).edge_cidr or _eighth(_eighth(network.cidr, 0), zone_index)


def api_service_address(network: NetworkSpec) -> IPv4Address:
    return network.service_cidr[1]


def cluster_dns(network: NetworkSpec) -> IPv4Address:
    return network.service_cidr[10]
