"""Divides the VPC's range into subnets, and picks the fixed addresses in the service range.

The VPC is split into eight equal blocks. Blocks 1 to 6 each hold one zone's machines. Block 0 is split into
eight again, for the private topology's edge subnets: public ones, for NAT gateways and the load balancer.
Ranges in network.subnets override these.
"""

from ipaddress import IPv4Address, IPv4Network

from .models.cluster import ClusterSpec
from .models.network import NetworkSpec, ZoneSpec

PREFIX_SIZE = 16  # addresses in the /28 that EC2 delegates to an interface
ZONES_WITHOUT_NITRO = ["use1-az3"]


def _eighth(whole: IPv4Network, index: int) -> IPv4Network:
    return IPv4Network((whole[index * whole.num_addresses // 8], whole.prefixlen + 3))


def zone_settings(network: NetworkSpec, zone_index: int) -> ZoneSpec:
    """Return the zone's entry in network.subnets, or an empty one."""
    if isinstance(network.zones, int):
        return ZoneSpec()
    return network.subnets.get(network.zones[zone_index]) or ZoneSpec()


def has_existing_subnets(network: NetworkSpec) -> bool:
    return any(zone.id for zone in network.subnets.values())


def has_edge_subnets(spec: ClusterSpec) -> bool:
    """Whether the cluster uses a second, public subnet in each zone."""
    is_needed = spec.api.load_balancer == "public" or not has_existing_subnets(spec.network)
    return spec.network.topology == "private" and is_needed


def node_subnet(network: NetworkSpec, zone_index: int) -> IPv4Network:
    """Return the range of a zone's machines. For an existing subnet it is right only if `cidr` is set."""
    return zone_settings(network, zone_index).cidr or _eighth(network.cidr, zone_index + 1)


def edge_subnet(network: NetworkSpec, zone_index: int) -> IPv4Network:
    return zone_settings(network, zone_index).edge_cidr or _eighth(_eighth(network.cidr, 0), zone_index)


def api_service_address(network: NetworkSpec) -> IPv4Address:
    return network.service_cidr[1]


def cluster_dns(network: NetworkSpec) -> IPv4Address:
    return network.service_cidr[10]
