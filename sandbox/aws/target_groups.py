"""Corrects moto's target groups: which targets they accept, and the health that they report.

moto calls every target healthy, and keeps only one port for each. Here `targets` is keyed by id and port.
"""

from ipaddress import IPv4Address, IPv4Network
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, EmptyResult
from moto.elbv2.responses import ELBV2Response

from .backends import Ledger, backend, in_use

_PRIVATE_RANGES = [
    IPv4Network(cidr) for cidr in ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")
]
# By reason code: the state that goes with it, and its description.
_REASONS = {
    "Target.NotRegistered": ("unused", "Target is not registered to the target group"),
    "Target.NotInUse": ("unused", "No load balancer in the target's Availability Zone uses the target group"),
    "Target.InvalidState": ("unused", "Target is in the terminated state"),
    "Elb.InitialHealthChecking": ("initial", "Initial health checks in progress"),
    "Target.FailedHealthChecks": ("unhealthy", "Health checks failed"),
}


def register(group: Any, target_id: str, port: int) -> None:
    group.targets[target_id, port] = {"Id": target_id, "Port": port}


def deregister(group: Any, target_id: str, port: int) -> None:
    group.targets.pop((target_id, port), None)


def deregister_everywhere(instance_id: str) -> None:
    """Remove a terminated instance from every target group, on every port."""
    for group in (group for elb in in_use("elbv2") for group in elb.target_groups.values()):
        group.targets = {key: target for key, target in group.targets.items() if key[0] != instance_id}


def address_of(group: Any, target_id: str) -> str | None:
    """Return the address that a target's traffic goes to, or None for an instance that isn't running."""
    if group.target_type == "ip":
        return target_id
    instance = backend("ec2", group.region_name).get_instance_by_id(target_id)
    return instance.private_ip if instance and instance.is_running() else None


def of_listener(listener: Any, region: str) -> Any:
    """Return the target group that a listener forwards to."""
    elb = backend("elbv2", region)
    return elb.target_groups[elb._get_target_group_arns_from(listener.default_actions[0].data)[0]]


class TargetGroups(ELBV2Response):
    ledger: Ledger

    def create_target_group(self) -> Any:
        kind, protocol = self._get_param("TargetType", "instance"), self._get_param("Protocol")
        if kind not in ("instance", "ip") or protocol not in ("TCP", "TLS"):
            message = "The sandbox's target groups have the type instance or ip, and the protocol TCP or TLS."
            raise ServiceException("NotEmulated", message)
        result = super().create_target_group()
        group = list(backend("elbv2", self.region).target_groups.values())[-1]
        group.attributes["preserve_client_ip.enabled"] = "true" if kind == "instance" else "false"
        return result

    def register_targets(self) -> Any:
        """Register all the targets or, if one of them is not valid, none."""
        group = self._target_group()
        for target in self._get_param("Targets", []):
            if group.target_type == "instance":
                _check_instance(group, target)
            else:
                _check_address(group, target)
        for target in self._named_targets(group):
            register(group, *target)
        return EmptyResult()

    def deregister_targets(self) -> Any:
        """Deregister targets. One that is not registered is no error, as on AWS."""
        group = self._target_group()
        for target in self._named_targets(group):
            deregister(group, *target)
        return EmptyResult()

    def describe_target_health(self) -> Any:
        group = self._target_group()
        check_port = group.health_check_port
        descriptions = [
            {
                "Target": {"Id": target_id, "Port": port},
                "HealthCheckPort": str(port if check_port == "traffic-port" else check_port),
                "TargetHealth": self._health(group, target_id, port),
            }
            for target_id, port in self._named_targets(group) or group.targets
        ]
        return ActionResult({"TargetHealthDescriptions": descriptions})

    def _target_group(self) -> Any:
        group = backend("elbv2", self.region).target_groups.get(self._get_param("TargetGroupArn"))
        if group is None:
            raise ServiceException("TargetGroupNotFound", "One or more target groups not found")
        return group

    def _named_targets(self, group: Any) -> list[tuple[str, int]]:
        return [(each["Id"], int(each.get("Port", group.port))) for each in self._get_param("Targets", [])]

    def _health(self, group: Any, target_id: str, port: int) -> dict[str, str]:
        address = address_of(group, target_id)
        if (target_id, port) not in group.targets:
            reason = "Target.NotRegistered"
        elif address is None:
            reason = "Target.InvalidState"
        elif not _is_in_use(group, address):
            reason = "Target.NotInUse"
        elif (is_healthy := self.ledger.target_health.get((group.arn, address, port))) is None:
            reason = "Elb.InitialHealthChecking"
        elif is_healthy:
            return {"State": "healthy"}
        else:
            reason = "Target.FailedHealthChecks"
        state, description = _REASONS[reason]
        return {"State": state, "Reason": reason, "Description": description}


def _subnets(group: Any) -> Any:
    return backend("ec2", group.region_name).describe_subnets(filters={"vpc-id": [group.vpc_id]})


def _is_in_use(group: Any, address: str) -> bool:
    """True if a load balancer forwards to the group and has a subnet in the address's zone."""
    zones = {each.availability_zone for each in _subnets(group) if IPv4Address(address) in each.cidr}
    return any(
        of_listener(listener, group.region_name) is group
        and zones <= {interface.availability_zone for interface in balancer.interfaces}
        for balancer in backend("elbv2", group.region_name).load_balancers.values()
        for listener in balancer.listeners.values()
    )


def _check_instance(group: Any, target: dict[str, Any]) -> None:
    instance = backend("ec2", group.region_name).get_instance_by_id(target["Id"])
    if instance is None:
        problem = "are not valid instances"
    elif not instance.is_running():
        problem = "are not in a running state and cannot be registered"
    elif instance.nics[0].vpc_id != group.vpc_id:
        problem = f"are not in the target group VPC '{group.vpc_id}'"
    else:
        return
    raise ServiceException("InvalidTarget", f"The following targets {problem}: '{target['Id']}'")


def _check_address(group: Any, target: dict[str, Any]) -> None:
    """Refuse an address outside the VPC's subnets, unless it is private and registered for all zones."""
    try:
        address = IPv4Address(target["Id"])
    except ValueError:
        message = f"The IP address '{target['Id']}' is not a valid IPv4 address"
        raise ServiceException("ValidationError", message) from None
    anywhere = target.get("AvailabilityZone") == "all"
    ranges = _PRIVATE_RANGES if anywhere else [subnet.cidr for subnet in _subnets(group)]
    if not any(address in cidr for cidr in ranges):
        message = f"The IP address '{address}' is not within a subnet of the VPC"
        raise ServiceException("ValidationError", message)
