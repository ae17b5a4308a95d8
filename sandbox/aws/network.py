"""Corrects moto's EC2 networking: addresses, limits, and what can't be deleted while it is in use."""

from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, EmptyResult
from moto.ec2.exceptions import DependencyViolationError, InvalidAvailabilityZoneError
from moto.ec2.models.availability_zones_and_regions import Zone
from moto.ec2.models.subnets import Subnet
from moto.ec2.models.vpcs import VPCEndPoint
from moto.ec2.responses import EC2Response
from moto.ec2.utils import add_tag_specification

from . import interfaces, quotas
from .backends import replace


@replace(Subnet, "available_ip_address_count")
def _available_addresses(subnet: Any) -> int:
    return len(interfaces.free_addresses(subnet))


_filter_endpoints = VPCEndPoint.get_filter_value


@replace(VPCEndPoint, "get_filter_value")
def _filter_also_by_service(endpoint: Any, name: str, method_name: str | None = None) -> Any:
    return endpoint.service_name if name == "service-name" else _filter_endpoints(endpoint, name, method_name)


def has_internet_gateway(ec2: Any, vpc_id: str) -> bool:
    return any(gateway.vpc and gateway.vpc.id == vpc_id for gateway in ec2.internet_gateways.values())


def _describe_zone(zone: Zone) -> dict[str, Any]:
    return vars(zone) | {
        "zone_name": zone.name,
        "opt_in_status": "opt-in-not-required",
        "group_name": f"{zone.region_name}-zg-1",
        "network_border_group": zone.region_name,
    }


class Network(EC2Response):
    def describe_availability_zones(self) -> Any:
        """Describe zones with their opt-in status and group, and filter them by any field."""
        zones = self.ec2_backend.describe_availability_zones(
            zone_names=self._get_param("ZoneNames"), zone_ids=self._get_param("ZoneIds")
        )
        found = [_describe_zone(zone) for zone in zones]
        filters: Any = self._filters_from_querystring()
        for name, values in filters.items():
            found = [zone for zone in found if zone.get(name.replace("-", "_")) in values]
        return ActionResult({"AvailabilityZones": found})

    def create_subnet(self) -> Any:
        """Refuse a subnet in another region's zone, or one smaller than /28."""
        zones = [zone.name for zone in self.ec2_backend.describe_availability_zones()]
        if not self._get_param("AvailabilityZoneId"):
            wanted = self.params.setdefault("AvailabilityZone", zones[0])
            if wanted not in zones:
                raise InvalidAvailabilityZoneError(wanted, ", ".join(zones))
        cidr = self._get_param("CidrBlock", "")
        if cidr.endswith(("/29", "/30", "/31", "/32")):
            raise ServiceException("InvalidSubnet.Range", f"The CIDR '{cidr}' is invalid.")
        return super().create_subnet()

    def delete_subnet(self) -> Any:
        """Delete a subnet and its route table association, unless it still has an interface."""
        subnet = self.ec2_backend.get_subnet(self._get_param("SubnetId"))
        if interfaces.in_subnet(subnet):
            message = f"The subnet '{subnet.id}' has dependencies and cannot be deleted."
            raise DependencyViolationError(message)
        for table in self.ec2_backend.route_tables.values():
            table._associations = {key: to for key, to in table._associations.items() if to != subnet.id}
        return super().delete_subnet()

    def create_vpc(self) -> Any:
        if len(self.ec2_backend.vpcs) >= quotas.limit(quotas.VPCS):
            raise ServiceException("VpcLimitExceeded", "The maximum number of VPCs has been reached.")
        return super().create_vpc()

    def delete_vpc(self) -> Any:
        """Refuse while the VPC has a security group, gateway or endpoint. moto overlooks these three."""
        ec2, vpc_id = self.ec2_backend, self._get_param("VpcId")
        if (
            has_internet_gateway(ec2, vpc_id)
            or any(not group.is_default for group in ec2.groups[vpc_id].values())
            or any(
                point.vpc_id == vpc_id and point.state != "deleted" for point in ec2.vpc_end_points.values()
            )
        ):
            raise DependencyViolationError(f"The vpc '{vpc_id}' has dependencies and cannot be deleted.")
        return super().delete_vpc()

    def detach_internet_gateway(self) -> Any:
        """Refuse to detach the gateway while anything in the VPC has a public address."""
        vpc_id = self._get_param("VpcId")
        if any(item.public_ip and item.vpc_id == vpc_id for item in self.ec2_backend.enis.values()):
            raise DependencyViolationError(
                f"Network {vpc_id} has some mapped public address(es). "
                "Please unmap those public address(es) before detaching the gateway."
            )
        return super().detach_internet_gateway()

    def create_network_interface(self) -> Any:
        self.error_on_dryrun()
        interface = interfaces.create(self.ec2_backend.get_subnet(self._get_param("SubnetId")), self.params)
        interface.add_tags(add_tag_specification(self._get_param("TagSpecifications", [])))
        return ActionResult({"NetworkInterface": interface})

    def delete_network_interface(self) -> Any:
        """Refuse to delete an interface that is attached."""
        self.error_on_dryrun()
        interface = self._interface()
        if interface.status == "in-use":
            message = f"Network interface '{interface.id}' is currently in use."
            raise ServiceException("InvalidNetworkInterface.InUse", message)
        interfaces.delete(interface)
        return EmptyResult()

    def modify_network_interface_attribute(self) -> Any:
        interfaces.check_groups(self._interface().subnet, self._get_param("Groups", []))
        return super().modify_network_interface_attribute()

    def assign_private_ip_addresses(self) -> Any:
        """Assign addresses and prefixes, within the limits of the attached instance's type."""
        interface = self._interface()
        addresses = self._get_param("PrivateIpAddresses", [])
        addresses += [None] * self._get_param("SecondaryPrivateIpAddressCount", 0)
        count, wanted = self._get_param("Ipv4PrefixCount", 0), self._get_param("Ipv4Prefixes", [])
        if interface.instance:
            interfaces.check_fit(
                interface.instance.instance_type,
                len(interface.private_ip_addresses) + len(addresses),
                len(interfaces.prefixes(interface)) + (len(wanted) or count),
            )
        blocks = interfaces.add_prefixes(interface, count, wanted)
        return ActionResult(
            {
                "NetworkInterfaceId": interface.id,
                "AssignedIpv4Prefixes": [{"Ipv4Prefix": block} for block in blocks],
                "AssignedPrivateIpAddresses": interfaces.add_addresses(interface, addresses),
            }
        )

    def unassign_private_ip_addresses(self) -> Any:
        interface, unwanted = self._interface(), self._get_param("Ipv4Prefixes", [])
        held = interfaces.prefixes(interface)
        if not set(unwanted) <= set(held):
            message = f"Some of the specified prefixes are not assigned to interface {interface.id}"
            raise ServiceException("InvalidParameterValue", message)
        interfaces.set_prefixes(interface, [block for block in held if block not in unwanted])
        return super().unassign_private_ip_addresses()

    def allocate_address(self) -> Any:
        """Allocate an Elastic IP, up to the account's quota for a region."""
        if len(self.ec2_backend.addresses) >= quotas.limit(quotas.ELASTIC_IPS):
            message = "The maximum number of addresses has been reached."
            raise ServiceException("AddressLimitExceeded", message)
        self.params.update(Address=interfaces.pick_public_address(), Domain="vpc")
        return super().allocate_address()

    def associate_address(self) -> Any:
        if self._get_param("NetworkInterfaceId"):
            self._require_internet_gateway(self._interface().vpc_id)
        return super().associate_address()

    def release_address(self) -> Any:
        """Refuse to release an Elastic IP that is still associated."""
        for address in self.ec2_backend.addresses:
            if address.allocation_id == self._get_param("AllocationId") and address.eni:
                raise ServiceException("InvalidIPAddress.InUse", f"Address {address.public_ip} is in use.")
        return super().release_address()

    def create_nat_gateway(self) -> Any:
        """Create a NAT gateway with an address in its subnet. A public one needs an internet gateway."""
        subnet = self.ec2_backend.get_subnet(self._get_param("SubnetId"))
        if allocation := self._get_param("AllocationId"):
            self._require_internet_gateway(subnet.vpc_id)
            if self.ec2_backend.address_by_allocation([allocation])[0].eni:
                message = f"Elastic IP address [{allocation}] is already associated"
                raise ServiceException("Resource.AlreadyAssociated", message)
        address = interfaces.pick_address(subnet)
        result = super().create_nat_gateway()
        gateway = list(self.ec2_backend.nat_gateways.values())[-1]
        interface = gateway._eni
        interface.private_ip_address, interface._group_set = address, []
        interface.private_ip_addresses = [{"Primary": True, "PrivateIpAddress": address}]
        interfaces.mark_as_managed_by_aws(interface, "nat_gateway", f"Interface for NAT Gateway {gateway.id}")
        gateway.address_set[0].update(privateIp=address, IsPrimary=True, Status="succeeded")
        return result

    def delete_nat_gateway(self) -> Any:
        """Delete a NAT gateway and its interface, which frees its Elastic IP."""
        gateway = self.ec2_backend.nat_gateways.get(self._get_param("NatGatewayId"))
        if gateway is None:
            raise ServiceException("NatGatewayNotFound", "The NAT gateway was not found")
        if gateway.state != "deleted":
            interfaces.delete(gateway._eni)
        return super().delete_nat_gateway()

    def create_vpc_endpoint(self) -> Any:
        """Create an endpoint, of type Gateway unless the request names another."""
        self.params.setdefault("VpcEndpointType", "Gateway")
        return super().create_vpc_endpoint()

    def modify_vpc_endpoint(self) -> Any:
        """Have the endpoint's routes follow its route tables, and its interfaces leave with its subnets."""
        ec2 = self.ec2_backend
        (endpoint,) = ec2.describe_vpc_endpoints([self._get_param("VpcEndpointId")])
        before = set(endpoint.route_table_ids)
        result = super().modify_vpc_endpoint()
        destination = {"destination_prefix_list_id": endpoint.destination_prefix_list_id}
        for table_id in set(endpoint.route_table_ids) - before:
            ec2.create_route(table_id, None, gateway_id=endpoint.id, **destination)
        for table_id in before - set(endpoint.route_table_ids):
            ec2.delete_route(table_id, None, **destination)
        for interface in [ec2.enis[key] for key in endpoint.network_interface_ids]:
            if interface.subnet.id not in endpoint.subnet_ids:
                endpoint.network_interface_ids.remove(interface.id)
                interfaces.delete(interface)
        return result

    def delete_route_table(self) -> Any:
        """Delete a route table, and remove it from the endpoints that list it."""
        result, table_id = super().delete_route_table(), self._get_param("RouteTableId")
        for endpoint in self.ec2_backend.vpc_end_points.values():
            endpoint.route_table_ids = [item for item in endpoint.route_table_ids if item != table_id]
        return result

    def _interface(self) -> Any:
        return self.ec2_backend.get_network_interface(self._get_param("NetworkInterfaceId"))

    def _require_internet_gateway(self, vpc_id: str) -> None:
        """Refuse to map a public address in a VPC that has no internet gateway."""
        if not has_internet_gateway(self.ec2_backend, vpc_id):
            message = f"Network {vpc_id} is not attached to any internet gateway"
            raise ServiceException("Gateway.NotAttached", message)
