"""How people reach the API: a load balancer, a DNS name and a certificate for it, each optional."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pulumi
import pulumi_aws as aws

from .parts.component import Component
from .parts.outputs import as_input, when_known
from .parts.shared import FixedAddress, SharedResources
from .protocol import layout
from .render import firewall
from .spec.topology import zone_count

RECORD_TTL = 60
TLS_POLICY = "ELBSecurityPolicy-TLS13-1-2-2021-06"


@dataclass(frozen=True)
class ApiEndpointArgs:
    base: SharedResources
    servers: Mapping[str, FixedAddress]


class ApiEndpoint(Component):
    def __init__(self, name: str, args: ApiEndpointArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("ApiEndpoint", name, opts)
        self._shared, self._servers = args.base, args.servers
        spec = args.base.spec
        self._api, self._port = spec.api, firewall.passthrough_port(spec)
        # What a client needs. To depend on the whole component is to wait for the record too.
        self.paths: list[pulumi.Resource] = []
        self._balancer = None if spec.api.load_balancer == "none" else self._load_balancer()
        self._addresses = [server.reachable_ip for server in args.servers.values()]
        hosts = [self._balancer.dns_name] if self._balancer else self._addresses
        # Keelson's own clients dial these, so that nothing waits for the public name to resolve.
        self.direct_urls = [_url(host, self._port) for host in hosts]
        host = spec.api.public_name or hosts[0]
        self.admin_url = _url(host, self._port)  # where a client certificate gets through
        self.url = _url(host, firewall.HTTPS_PORT if self._balancer else self._port)

    def publish(self, after: pulumi.Resource) -> Mapping[str, object] | None:
        """Point the public name at the API. If Keelson doesn't manage it, return the record to create."""
        name, balancer, unmanaged = self._api.public_name, self._balancer, None
        if name and self._api.dns == "none":
            values = [balancer.dns_name] if balancer else self._addresses
            unmanaged = {"name": name, "type": "CNAME" if balancer else "A", "values": values}
        elif name:
            self._record(name, after)
        self.register_outputs({"url": self.url})
        return unmanaged

    @cached_property
    def _zone_id(self) -> pulumi.Input[str]:
        vpc_id = self._shared.spec.network.vpc_id if self._api.dns == "private" else None
        return when_known(vpc_id, self._find_zone)

    def _find_zone(self, vpc_id: str | None) -> str:
        is_private = self._api.dns == "private"
        try:
            options = pulumi.InvokeOptions(parent=self)
            return aws.route53.get_zone(
                name=self._api.zone, private_zone=is_private, vpc_id=vpc_id, opts=options
            ).zone_id
        except Exception as error:  # the SDK raises nothing more specific
            raise pulumi.RunError(
                f"api.zone: the account has not exactly one {self._api.dns} hosted zone {self._api.zone}"
                f"{f' that is associated with {vpc_id}' if vpc_id else ''}. "
                f"Create it, or set api.dns to none ({error})"
            ) from None

    def _record(self, name: str, after: pulumi.Resource) -> None:
        balancer, is_private = self._balancer, self._api.dns == "private"
        if is_private and not self._shared.spec.network.vpc_id:  # an existing VPC has its zone already
            aws.route53.ZoneAssociation(
                f"{self.part_name}-{self._api.zone}",
                zone_id=self._zone_id,
                vpc_id=self._shared.network.vpc_id,
                opts=self.child(),
            )
        addresses = (
            [server.private_ip for server in self._servers.values()] if is_private else self._addresses
        )
        # Named after its name, so that a new name is a new record, and the old one goes last.
        aws.route53.Record(
            f"{self.part_name}-{name}",
            zone_id=self._zone_id,
            name=name,
            type="A",
            aliases=[
                {"name": balancer.dns_name, "zone_id": balancer.zone_id, "evaluate_target_health": False}
            ]
            if balancer
            else None,
            records=None if balancer else addresses,
            ttl=None if balancer else RECORD_TTL,
            opts=self.child(depends_on=[after]),
        )

    def _load_balancer(self) -> aws.lb.LoadBalancer:
        shared, scheme = self._shared, self._api.load_balancer
        subnets = shared.network.public_subnets if scheme == "public" else shared.network.node_subnets
        # A change of scheme makes a second load balancer with its own targets, and then removes the first.
        balancer = aws.lb.LoadBalancer(
            f"{self.part_name}-{scheme}",
            name=shared.names.of_balancer(scheme[:3]),
            load_balancer_type="network",
            internal=scheme == "internal",
            subnets=[subnet.id for subnet in subnets[: zone_count(shared.spec)]],  # where its targets are
            security_groups=[shared.firewall.groups[firewall.BALANCER].id],
            enable_cross_zone_load_balancing=True,
            tags=shared.names.tags,
            opts=self.child(
                depends_on=[*shared.network.routes, shared.outlives_machines],
                protect=shared.spec.deletion_protection,
            ),
        )
        passthrough = self._targets("TCP")
        if firewall.ends_tls(shared.spec):
            certificate = as_input(self._api.certificate_arn) or self._requested_certificate()
            self._listen(balancer, firewall.HTTPS_PORT, self._targets("TLS"), certificate)
        self._listen(balancer, self._port, passthrough, None)
        return balancer

    def _targets(self, protocol: str) -> aws.lb.TargetGroup:
        """Make a target group of the fixed addresses, since registering a new machine takes minutes."""
        scheme, names = self._api.load_balancer, self._shared.names
        name = f"{self.part_name}-{scheme}-{protocol.lower()}"
        targets = aws.lb.TargetGroup(
            name,
            name=names.of_balancer(f"{scheme[:3]}-{protocol.lower()}"),
            vpc_id=self._shared.network.vpc_id,
            target_type="ip",
            protocol=protocol,
            port=layout.API_PORT,
            preserve_client_ip="false",
            deregistration_delay=30,
            connection_termination=True,
            health_check={
                "protocol": "HTTPS",
                "path": "/readyz",
                "matcher": "200",
                "interval": 5,
                "timeout": 4,
                "healthy_threshold": 2,
                "unhealthy_threshold": 2,
            },
            tags=names.tags,
            opts=self.child(),
        )
        for server, address in self._servers.items():
            attachment = aws.lb.TargetGroupAttachment(
                f"{name}-{server}",
                target_group_arn=targets.arn,
                target_id=address.private_ip,
                port=layout.API_PORT,
                opts=self.child(),
            )
            self.paths.append(attachment)
        return targets

    def _listen(
        self,
        balancer: aws.lb.LoadBalancer,
        port: int,
        targets: aws.lb.TargetGroup,
        certificate: pulumi.Input[str] | None,
    ) -> None:
        listener = aws.lb.Listener(
            f"{self.part_name}-{self._api.load_balancer}-{port}",
            load_balancer_arn=balancer.arn,
            port=port,
            protocol="TCP" if certificate is None else "TLS",
            certificate_arn=certificate,
            ssl_policy=None if certificate is None else TLS_POLICY,
            default_actions=[{"type": "forward", "target_group_arn": targets.arn}],
            # In place, the provider would send a TLS policy along with the change to TCP, which AWS refuses.
            opts=self.child(replace_on_changes=["protocol"], delete_before_replace=True),
        )
        self.paths.append(listener)

    def _requested_certificate(self) -> pulumi.Output[str]:
        name = f"{self.part_name}-{self._api.public_name}"
        certificate = aws.acm.Certificate(
            name,
            domain_name=self._api.public_name,
            validation_method="DNS",
            tags=self._shared.names.tags,
            opts=self.child(),
        )
        challenge = certificate.domain_validation_options[0]
        proof = aws.route53.Record(
            f"{name}-validation",
            zone_id=self._zone_id,
            name=challenge.resource_record_name.apply(str),
            type="CNAME",
            records=[challenge.resource_record_value.apply(str)],
            ttl=RECORD_TTL,
            allow_overwrite=True,  # it is the same for every certificate of this name in the account
            opts=self.child(),
        )
        return aws.acm.CertificateValidation(
            name, certificate_arn=certificate.arn, validation_record_fqdns=[proof.fqdn], opts=self.child()
        ).certificate_arn


def _url(host: pulumi.Input[str], port: int) -> pulumi.Output[str]:
    return pulumi.Output.concat("https://", host, "" if port == firewall.HTTPS_PORT else f":{port}")
