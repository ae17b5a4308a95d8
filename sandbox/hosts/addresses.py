"""Lists the fixed addresses of the sandbox's internet, and those that AWS reserves in each VPC."""

import hashlib
from ipaddress import ip_address, ip_network

from ..world import Interface, Subnet, Vpc

AWS_APIS = "198.19.0.1"
S3 = "198.19.0.2"
MIRROR = "198.19.0.3"
PUBLIC_RESOLVER = "198.19.0.53"
METADATA = "198.19.0.254"  # on every VPC's router
METADATA_URL = f"http://{METADATA}/"  # the AWS CLI appends its paths with no slash
OPERATOR = "203.0.113.10"

# No namespace can send to this range, where a real cloud's metadata service would be.
LINK_LOCAL = "169.254.0.0/16"


def router(index: int) -> str:
    """Return the address that a VPC's router has on the sandbox's internet."""
    return str(ip_address("198.19.1.0") + index)


def gateway(subnet: Subnet) -> str:
    return str(ip_network(subnet.cidr)[1])


def resolver(vpc: Vpc) -> str:
    return str(ip_network(vpc.cidr)[2])


def vpn_client(vpc: Vpc) -> str:
    """Return the address from which the operator enters a VPC. AWS reserves it, so no interface has it."""
    return str(ip_network(vpc.cidr)[3])


def owned_by(interface: Interface) -> list[str]:
    return [f"{interface.address}/32", *interface.prefixes]


def link_name(resource_id: str) -> str:
    """Derive a network device's name from a resource's id, within Linux's limit of 15 characters."""
    return "v" + hashlib.sha256(resource_id.encode()).hexdigest()[:12]
