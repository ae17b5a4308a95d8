"""Turns moto's state into a `World`."""

import base64
from functools import cache
from typing import Any, Literal

from moto.ec2.models.instance_types import INSTANCE_TYPES

from .. import authority, world
from . import instances, interfaces, target_groups
from .backends import Ledger, backend, in_use
from .dns import ELSEWHERE_VPC, bare
from .images import ROOT_DEVICE

_MAX_ALIAS_DEPTH = 8


def take(ledger: Ledger) -> world.World:
    regions = in_use("ec2")
    occupied = {interface.vpc_id for ec2 in regions for interface in ec2.enis.values()}
    vpcs = [vpc for ec2 in regions for vpc in ec2.vpcs.values() if vpc.id in occupied]
    balancers = [balancer for elb in in_use("elbv2") for balancer in elb.load_balancers.values()]
    return world.World(
        vpcs=tuple(map(_vpc, vpcs)),
        subnets=tuple(
            _subnet(subnet)
            for ec2 in regions
            for subnet in ec2.describe_subnets()
            if subnet.vpc_id in occupied
        ),
        security_groups=tuple(
            world.SecurityGroup(group.id, _rules(group.ingress_rules), _rules(group.egress_rules))
            for vpc in vpcs
            for group in vpc.ec2_backend.groups[vpc.id].values()
        ),
        instances=tuple(
            _instance(instance)
            for ec2 in regions
            for instance in instances.everything(ec2)
            if instance.is_running()
        ),
        volumes=tuple(
            _volume(volume)
            for ec2 in regions
            for volume in ec2.volumes.values()
            if not (volume.attachment and volume.attachment.device == ROOT_DEVICE)
        ),
        load_balancers=tuple(_load_balancer(balancer, ledger) for balancer in balancers),
        records=_records(balancers),
    )


def _vpc(vpc: Any) -> world.Vpc:
    resolves = all(str(flag).lower() == "true" for flag in (vpc.enable_dns_support, vpc.enable_dns_hostnames))
    return world.Vpc(vpc.id, vpc.ec2_backend.region_name, vpc.cidr_block, resolves)


def _route_table(subnet: Any) -> Any:
    tables = [table for table in subnet.ec2_backend.route_tables.values() if table.vpc_id == subnet.vpc_id]
    own = [table for table in tables if subnet.id in table._associations.values()]
    return (own or [table for table in tables if table.main_association_id])[0]


def _default_route(subnet: Any) -> Any:
    routes = _route_table(subnet).routes
    return next((route for route in routes if route.destination_cidr_block == "0.0.0.0/0"), None)


def _is_public(subnet: Any) -> bool:
    route = _default_route(subnet)
    gateway = subnet.ec2_backend.internet_gateways.get(route.gateway_id) if route else None
    return bool(gateway and gateway.vpc and gateway.vpc.id == subnet.vpc_id)


def _subnet(subnet: Any) -> world.Subnet:
    ec2, route = subnet.ec2_backend, _default_route(subnet)
    nat = route.nat_gateway if route else None
    nat_works = nat and nat.state == "available" and _is_public(ec2.get_subnet(nat.subnet_id))
    nat_address = nat._eni.public_ip if nat and nat_works else None
    way_out: Literal["internet", "nat"] | None = "nat" if nat_address else None
    return world.Subnet(
        id=subnet.id,
        vpc_id=subnet.vpc_id,
        cidr=subnet.cidr_block,
        zone=subnet.availability_zone,
        default_route="internet" if _is_public(subnet) else way_out,
        nat_address=nat_address or getattr(subnet, "made_up_nat_address", None),
        has_s3_endpoint=any(
            endpoint.service_name == f"com.amazonaws.{ec2.region_name}.s3"
            and endpoint.state != "deleted"
            and _route_table(subnet).id in (endpoint.route_table_ids or [])
            for endpoint in ec2.vpc_end_points.values()
        ),
    )


def _rules(rules: list[Any]) -> tuple[world.Rule, ...]:
    return tuple(
        world.Rule(
            protocol=rule.ip_protocol,
            ports=(int(rule.from_port), int(rule.to_port)) if rule.ip_protocol in ("tcp", "udp") else None,
            cidrs=(rule.cidr_ipv4,) if rule.cidr_ipv4 else (),
            groups=(rule.source_group["GroupId"],) if rule.source_group else (),
        )
        for rule in rules
        if rule.cidr_ipv4 or rule.source_group
    )


def _interface(interface: Any) -> world.Interface:
    return world.Interface(
        id=interface.id,
        subnet_id=interface.subnet_id,
        mac=interface.mac_address,
        address=interface.private_ip_address,
        prefixes=tuple(interfaces.prefixes(interface)),
        public_address=interface.public_ip,
        security_groups=tuple(sorted(group.id for group in interface.group_set)),
        checks_source=interface.source_dest_check,
    )


def _instance(instance: Any) -> world.Instance:
    return world.Instance(
        id=instance.id,
        name=instance.ec2_backend.tags.get(instance.id, {}).get("Name", ""),
        region=instance.region_name,
        machine_type=instance.instance_type,
        image_id=instance.image_id,
        private_dns_name=instance.private_dns_name,
        interface=_interface(instance.nics[0]),
        user_data=base64.b64decode(str(instance.user_data or "")),
        role_name=instance.role.name if instance.role else None,
        requires_metadata_token=instance.metadata_options.http_tokens == "required",
        metadata_hop_limit=instance.metadata_options.http_put_response_hop_limit,
        reboots=instance.reboots,
        architecture=INSTANCE_TYPES[instance.instance_type]["ProcessorInfo"]["SupportedArchitectures"][-1],
        public_key=instance.public_key,
        is_spot=instance.lifecycle == "spot",
        interrupted_at=instance.interrupted_at,
        target_lifecycle_state=instance.target_lifecycle_state,
    )


def _volume(volume: Any) -> world.Volume:
    attachment = volume.attachment
    holder = (attachment.instance.id, attachment.device) if attachment else (None, None)
    return world.Volume(volume.id, int(volume.size), volume.snapshot_id or None, *holder)


def _load_balancer(balancer: Any, ledger: Ledger) -> world.LoadBalancer:
    return world.LoadBalancer(
        arn=balancer.arn,
        dns_name=balancer.dns_name,
        interfaces=tuple(map(_interface, balancer.interfaces)),
        cross_zone=balancer.attrs["load_balancing.cross_zone.enabled"] == "true",
        listeners=tuple(_listener(listener, balancer, ledger) for listener in balancer.listeners.values()),
    )


def _listener(listener: Any, balancer: Any, ledger: Ledger) -> world.Listener:
    region = balancer.arn.split(":")[3]
    group = target_groups.of_listener(listener, region)
    certificate_pem = None
    if listener.protocol == "TLS" and listener.certificate in ledger.made_up:
        certificate_pem = _issue((*_names_pointing_at(balancer), balancer.dns_name))
    elif listener.protocol == "TLS":
        certificate = backend("acm", region).get_certificate(listener.certificate)
        certificate_pem = _issue(tuple(sorted(certificate.sans)))
    protocol, port = group.health_check_protocol, group.health_check_port
    return world.Listener(
        port=int(listener.port),
        certificate_pem=certificate_pem,
        targets=tuple(
            (address, target_port)
            for target_id, target_port in group.targets
            if (address := target_groups.address_of(group, target_id))
        ),
        target_group=group.arn,
        preserves_client_address=group.attributes["preserve_client_ip.enabled"] == "true",
        targets_use_tls=group.protocol == "TLS",
        health_check=world.HealthCheck(
            protocol=protocol if protocol in ("HTTP", "HTTPS") else "TCP",
            port=None if port == "traffic-port" else int(port),
            path=(group.health_check_path or "/") if protocol in ("HTTP", "HTTPS") else None,
            interval_seconds=int(group.health_check_interval_seconds),
            timeout_seconds=int(group.health_check_timeout_seconds),
            healthy_threshold=int(group.healthy_threshold_count),
            unhealthy_threshold=int(group.unhealthy_threshold_count),
        ),
    )


@cache  # or no two snapshots would be equal
def _issue(names: tuple[str, ...]) -> str:
    return authority.issue(list(names))


def _address_records() -> list[tuple[Any, Any]]:
    zones = backend("route53").zones.values()
    return [(zone, record) for zone in zones for record in zone.rrsets if record.type in ("A", "CNAME")]


def _target(record: Any) -> str | None:
    """Return the name that an alias or a CNAME points at, or None for any other record."""
    if record.alias_target:
        return bare(record.alias_target["DNSName"]).removeprefix("dualstack.")
    return bare(record.records[0]) if record.type == "CNAME" else None


def _names_pointing_at(balancer: Any) -> list[str]:
    name = bare(balancer.dns_name)
    return sorted({bare(record.name) for _, record in _address_records() if _target(record) == name})


def _records(balancers: list[Any]) -> tuple[world.Record, ...]:
    records = _address_records()
    balancer_addresses = {
        bare(balancer.dns_name): tuple(
            item.public_ip or item.private_ip_address for item in balancer.interfaces
        )
        for balancer in balancers
    }

    def follow(zone: Any, record: Any, depth: int) -> tuple[str, ...]:
        target = _target(record)
        if target is None:
            return tuple(record.records)
        named = [pair for pair in records if bare(pair[1].name) == target]
        visible = [pair for pair in named if pair[0] is zone] or [p for p in named if not p[0].private_zone]
        if visible and depth < _MAX_ALIAS_DEPTH:
            return follow(*visible[0], depth + 1)
        return balancer_addresses.get(target, ())

    def audience(zone: Any) -> tuple[str, ...] | None:
        vpc_ids = tuple(vpc["vpc_id"] for vpc in zone.vpcs if vpc["vpc_id"] != ELSEWHERE_VPC)
        return vpc_ids if zone.private_zone else None

    return tuple(
        world.Record(bare(record.name), addresses, audience(zone))
        for zone, record in records
        if (addresses := follow(zone, record, 0))
    )
