"""Corrects moto's network load balancers."""

import re
from typing import Any

from moto.core.exceptions import ServiceException

from . import certificates, interfaces
from .backends import backend
from .network import has_internet_gateway
from .refusal import Refusal
from .target_groups import TargetGroups

_NAME = re.compile(r"(?!-|internal-)[a-zA-Z0-9-]{1,32}(?<!-)")


def _no_certificate() -> ServiceException:
    return ServiceException("ValidationError", "A certificate must be specified for TLS listeners")


class LoadBalancing(TargetGroups):
    def create_load_balancer(self) -> Any:
        """Create a load balancer with an interface in each subnet, and its id in its DNS name."""
        name, ec2 = self._checked_name(), backend("ec2", self.region)
        if self._get_param("Type") != "network":
            raise ServiceException("NotEmulated", "The sandbox has only network load balancers.")
        if any(balancer.name == name for balancer in self._balancers.values()):
            message = f"A load balancer with the same name '{name}' exists"
            raise ServiceException("DuplicateLoadBalancerName", message)
        mappings = self._get_param("SubnetMappings", [])
        mappings = mappings + [{"SubnetId": subnet_id} for subnet_id in self._get_param("Subnets", [])]
        subnets = [ec2.get_subnet(mapping["SubnetId"]) for mapping in mappings]
        is_public = self.params.setdefault("Scheme", "internet-facing") == "internet-facing"
        self._check_subnets(subnets, is_public)

        result = super().create_load_balancer()
        balancer = list(self._balancers.values())[-1]
        balancer_id = balancer.arn.rpartition("/")[2]
        balancer.arn = balancer.arn.replace(":loadbalancer/app/", ":loadbalancer/net/")
        balancer.dns_name = f"{name}-{balancer_id}.elb.{self.region}.amazonaws.com"
        self._file_under_new_arn(balancer)
        balancer.interfaces = []
        for subnet, mapping in zip(subnets, mappings, strict=True):
            interface = interfaces.create(subnet, {"PrivateIpAddress": mapping.get("PrivateIPv4Address")})
            interfaces.mark_as_managed_by_aws(
                interface, "network_load_balancer", f"ELB net/{name}/{balancer_id}"
            )
            if allocation := mapping.get("AllocationId"):
                ec2.associate_address(eni=interface, allocation_id=allocation)
            elif is_public:
                interface.public_ip = interfaces.pick_public_address()
            balancer.interfaces.append(interface)
        self._apply_groups(balancer)
        return result

    def set_security_groups(self) -> Any:
        """Refuse security groups for a load balancer that was created without any, as AWS does."""
        balancer = self._balancers.get(self._get_param("LoadBalancerArn"))
        if balancer and not balancer.security_groups:
            message = "You can't set security groups on a load balancer that was created without any"
            raise ServiceException("InvalidConfigurationRequest", message)
        result = super().set_security_groups()
        self._apply_groups(balancer)
        return result

    def set_subnets(self) -> Any:
        raise ServiceException("NotEmulated", "The sandbox can't change a load balancer's subnets.")

    def delete_load_balancer(self) -> Any:
        """Delete a load balancer and its interfaces, unless it has deletion protection."""
        if balancer := self._balancers.get(self._get_param("LoadBalancerArn")):
            if balancer.attrs["deletion_protection.enabled"] == "true":
                message = f"Load balancer '{balancer.arn}' cannot be deleted: deletion protection is enabled"
                raise ServiceException("OperationNotPermitted", message)
            for interface in balancer.interfaces:
                interfaces.delete(interface)
        return super().delete_load_balancer()

    def create_target_group(self) -> Any:
        self._checked_name()
        return super().create_target_group()

    def create_listener(self) -> Any:
        """Refuse a second listener on a port, and a TLS listener without an issued certificate."""
        balancer = self._balancers.get(self._get_param("LoadBalancerArn"))
        if balancer and self._get_param("Port") in [int(item.port) for item in balancer.listeners.values()]:
            raise ServiceException("DuplicateListener", "A listener already exists on this port")
        if self._get_param("Protocol") == "TLS" and not self._get_param("Certificates"):
            raise _no_certificate()
        self._check_listener()
        return super().create_listener()

    def modify_listener(self) -> Any:
        """Change a listener, also a TLS one. moto refuses that protocol and ignores the certificate."""
        self._check_listener()
        (listener,) = backend("elbv2", self.region).describe_listeners(None, [self._get_param("ListenerArn")])
        protocol = self.params.pop("Protocol", listener.protocol)
        arns = [
            item["CertificateArn"] for item in self._get_param("Certificates", [])
        ] or listener.certificates
        if protocol == "TLS" and not arns:
            raise _no_certificate()
        listener.protocol = protocol
        listener.certificate, listener.certificates = (arns[0], arns) if protocol == "TLS" else (None, [])
        if protocol != "TLS":
            listener.ssl_policy = None
        return super().modify_listener()

    @property
    def _balancers(self) -> Any:
        return backend("elbv2", self.region).load_balancers

    def _checked_name(self) -> str:
        name: str = self._get_param("Name")
        if not _NAME.fullmatch(name):
            raise ServiceException(
                "ValidationError",
                f"The name '{name}' must be at most 32 alphanumeric characters or hyphens, "
                "with no hyphen at either end and no 'internal-' in front",
            )
        return name

    def _check_subnets(self, subnets: list[Any], is_public: bool) -> None:
        if len({subnet.availability_zone for subnet in subnets}) < len(subnets):
            message = "A load balancer cannot be attached to multiple subnets in the same Availability Zone"
            raise ServiceException("InvalidConfigurationRequest", message)
        for subnet in subnets:
            interfaces.check_groups(subnet, self._get_param("SecurityGroups", []))
            if is_public and not has_internet_gateway(subnet.ec2_backend, subnet.vpc_id):
                raise ServiceException("InvalidSubnet", f"VPC {subnet.vpc_id} has no internet gateway")
            if len(interfaces.free_addresses(subnet)) < 8:
                message = f"Not enough IP space available in {subnet.id}. ELB requires at least 8 addresses."
                raise ServiceException("InvalidSubnet", message)

    def _file_under_new_arn(self, balancer: Any) -> None:
        """Store the load balancer under its corrected ARN, which says `net` where moto's says `app`."""
        self._balancers[balancer.arn] = self._balancers.popitem()[1]
        backend("elbv2", self.region).tagging_service.tag_resource(balancer.arn, self._get_param("Tags"))

    def _apply_groups(self, balancer: Any) -> None:
        ec2 = backend("ec2", self.region)
        for interface in balancer.interfaces:
            interface._group_set = [ec2.get_security_group_from_id(item) for item in balancer.security_groups]

    def _check_listener(self) -> None:
        if any(action["Type"] != "forward" for action in self._get_param("DefaultActions", [])):
            message = "A network load balancer's listener can only forward"
            raise ServiceException("InvalidLoadBalancerAction", message)
        for item in self._get_param("Certificates", []):
            arn = item["CertificateArn"]
            certificate = certificates.find(self.ledger, self.region, arn)
            if certificate is None:
                raise ServiceException("CertificateNotFound", f"Certificate '{arn}' not found")
            if certificate.status != "ISSUED":
                raise Refusal(400, "UnsupportedCertificate", f"The certificate '{arn}' is not issued")
