"""The VPC: a subnet for machines in each zone, and their way to the internet."""

from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Network

import pulumi
import pulumi_aws as aws

from .parts.component import Component
from .parts.existing_network import checked_vpc_id, internet_gateway_id
from .parts.outputs import as_input, when_known
from .parts.subnets import ANYWHERE, Subnet
from .render.names import Names
from .spec.addresses import (
    ZONES_WITHOUT_NITRO,
    additional_subnet,
    edge_subnet,
    has_existing_subnets,
    node_subnet,
)
from .spec.models.network import NetworkSpec
from .spec.readers.deferred import is_placeholder


@dataclass(frozen=True)
class NetworkArgs:
    spec: NetworkSpec
    names: Names


class Network(Component):
    """Makes the VPC and its subnets, or checks the ones that the spec names."""

    def __init__(self, name: str, args: NetworkArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Network", name, opts)
        self._names, self._spec = args.names, args.spec
        self.is_public = args.spec.topology == "public"
        self.zones = self._find_zones(args.spec.zones)
        self.routes: list[pulumi.Resource] = []
        self.node_subnets: list[Subnet] = []
        self.worker_subnets: list[list[Subnet]] = []
        self._ranges: list[pulumi.Resource] = []
        self.public_subnets = self.node_subnets if self.is_public else []
        self._tables: list[tuple[pulumi.Input[str], pulumi.Input[str]]] = []
        self.vpc_id: pulumi.Input[str]
        if args.spec.vpc_id:
            self._use_existing_vpc()
        else:
            tags, cidr = self._names.tagged("vpc"), str(args.spec.cidr)
            vpc = aws.ec2.Vpc(name, cidr_block=cidr, enable_dns_hostnames=True, tags=tags, opts=self.child())
            self.vpc_id = vpc.id
            gateway = aws.ec2.InternetGateway(name, vpc_id=vpc.id, tags=tags, opts=self.child())
            self.routes.append(gateway)
            self._ranges += [
                aws.ec2.VpcIpv4CidrBlockAssociation(
                    f"{name}-{more}", vpc_id=vpc.id, cidr_block=str(more), opts=self.child()
                )
                for more in args.spec.additional_cidrs
            ]
            self._make_subnets(gateway.id)
        edges = [] if self.is_public else self.public_subnets
        self.subnet_ids = _as_map([(subnet.zone, subnet.id) for subnet in self.node_subnets])
        self.edge_subnet_ids = _as_map([(subnet.zone, subnet.id) for subnet in edges])
        self.route_table_ids = _as_map(self._tables)  # "public", and each zone's private table
        self.register_outputs({"vpcId": self.vpc_id})

    def _use_existing_vpc(self) -> None:
        self.vpc_id = when_known(self._spec, partial(checked_vpc_id, self))
        if not has_existing_subnets(self._spec):
            # A gateway that the program makes is waited for through `depends_on`, which holds back the URN.
            vpc_id = str(self._spec.vpc_id)
            if is_placeholder(vpc_id):
                known = pulumi.Output.all(self.vpc_id, self.urn)
                self._make_subnets(known.apply(lambda got: internet_gateway_id(self, got[0])))
            else:
                self._make_subnets(internet_gateway_id(self, vpc_id))
            return
        for zone in self.zones:
            given = self._spec.subnets[zone]
            self.node_subnets.append(Subnet(as_input(given.id), zone))
            self.worker_subnets.append(
                [Subnet(as_input(one), zone) for one in given.worker_ids or [str(given.id)]]
            )
            if given.edge_id and not self.is_public:
                self.public_subnets.append(Subnet(as_input(given.edge_id), zone))

    def _make_subnets(self, gateway_id: pulumi.Input[str]) -> None:
        spec, gateway = self._spec, list(self.routes)
        public = self._route_table("public", gateway_id=gateway_id)
        self._tables.append(("public", public.id))
        private_tables: list[pulumi.Output[str]] = []
        nats: list[aws.ec2.NatGateway] = []
        for index, zone in enumerate(self.zones):
            table = public
            if not self.is_public:
                edge = self._subnet(f"edge-{index}", zone, edge_subnet(spec, index), public, is_public=True)
                self.public_subnets.append(edge)
                if not nats or spec.nat_gateways == "perZone":
                    nats.append(self._nat(index, edge, gateway))
                table = self._route_table(f"private-{index}", nat_gateway_id=nats[-1].id)
                private_tables.append(table.id)
                self._tables.append((edge.zone, table.id))
            self.node_subnets.append(
                self._subnet(
                    f"nodes-{index}", zone, node_subnet(spec, index), table, is_public=self.is_public
                )
            )
            self.worker_subnets.append(self._additional_subnets(index, table) or self.node_subnets[-1:])
        if private_tables:
            self._s3_endpoint(private_tables)

    def _additional_subnets(self, index: int, table: aws.ec2.RouteTable) -> list[Subnet]:
        zone = self.node_subnets[index].zone
        return [
            self._subnet(f"nodes-{index}-{cidr}", zone, additional_subnet(cidr, index), table, is_public=None)
            for cidr in self._spec.additional_cidrs
        ]

    def _find_zones(self, wanted: int | list[str]) -> list[str]:
        found = aws.get_availability_zones(
            filters=[{"name": "opt-in-status", "values": ["opt-in-not-required"]}],
            exclude_zone_ids=ZONES_WITHOUT_NITRO if isinstance(wanted, int) else [],
            opts=pulumi.InvokeOptions(parent=self),
        )
        offered = sorted(found.names)
        if not all(zone.startswith(self._names.region) for zone in offered):
            raise pulumi.RunError(
                f"region: the spec says {self._names.region}, but its AWS provider has the zones "
                f"{', '.join(offered)}. Give the Cluster a provider for that region"
            )
        enough = wanted <= len(offered) if isinstance(wanted, int) else set(wanted) <= set(offered)
        if not enough:
            raise pulumi.RunError(
                f"network.zones: asks for {wanted}, but this account has {', '.join(offered)} in "
                f"{self._names.region}. Choose among those"
            )
        first = offered[:wanted] if isinstance(wanted, int) else wanted
        if unfit := [zone for zone in self._spec.additional_zones if zone in first or zone not in offered]:
            free = ", ".join(zone for zone in offered if zone not in first) or "no other zone"
            raise pulumi.RunError(
                f"network.additionalZones: can't add {unfit[0]}. The cluster is in {', '.join(first)}, and "
                f"this account also has {free}"
            )
        return [*first, *self._spec.additional_zones]

    def _route_table(self, part: str, **default_route: pulumi.Input[str]) -> aws.ec2.RouteTable:
        name = f"{self.part_name}-{part}"
        table = aws.ec2.RouteTable(name, vpc_id=self.vpc_id, tags=self._names.tagged(part), opts=self.child())
        route = aws.ec2.Route(
            name,
            route_table_id=table.id,
            destination_cidr_block=ANYWHERE,
            gateway_id=default_route.get("gateway_id"),
            nat_gateway_id=default_route.get("nat_gateway_id"),
            opts=self.child(),
        )
        self.routes.append(route)
        return table

    def _subnet(
        self,
        part: str,
        zone: pulumi.Input[str],
        cidr: IPv4Network,
        table: aws.ec2.RouteTable,
        *,
        is_public: bool | None,
    ) -> Subnet:
        """Make a subnet. With `is_public` None it is for no load balancer, as each takes one in a zone."""
        name = f"{self.part_name}-{part}"
        balancers = "kubernetes.io/role/elb" if is_public else "kubernetes.io/role/internal-elb"
        for_balancers = {} if is_public is None else {self._names.kubernetes_tag: "owned", balancers: "1"}
        subnet = aws.ec2.Subnet(
            name,
            vpc_id=self.vpc_id,
            availability_zone=zone,
            cidr_block=str(cidr),
            tags=self._names.tagged(part) | for_balancers,
            # A zone that AWS adds later may sort before this one, and must not move it.
            opts=self.child(
                ignore_changes=["availabilityZone"], depends_on=self._ranges if is_public is None else None
            ),
        )
        link = aws.ec2.RouteTableAssociation(
            name, subnet_id=subnet.id, route_table_id=table.id, opts=self.child()
        )
        self.routes.append(link)
        if isinstance(self._spec.zones, int) or not isinstance(zone, str):
            return Subnet(subnet.id, subnet.availability_zone)
        actual = subnet.availability_zone.apply(partial(_as_named, zone))
        return Subnet(pulumi.Output.all(subnet.id, actual).apply(lambda known: str(known[0])), actual)

    def _nat(self, index: int, subnet: Subnet, gateway: list[pulumi.Resource]) -> aws.ec2.NatGateway:
        name, tags = f"{self.part_name}-nat-{index}", self._names.tagged(f"nat-{index}")
        address = aws.ec2.Eip(name, domain="vpc", tags=tags, opts=self.child())
        return aws.ec2.NatGateway(
            name,
            allocation_id=address.id,
            subnet_id=subnet.id,
            tags=tags,
            opts=self.child(depends_on=gateway),
        )

    def _s3_endpoint(self, tables: list[pulumi.Output[str]]) -> None:
        endpoint = aws.ec2.VpcEndpoint(
            f"{self.part_name}-s3",
            vpc_id=self.vpc_id,
            service_name=f"com.amazonaws.{self._names.region}.s3",
            route_table_ids=tables,
            tags=self._names.tagged("s3"),
            opts=self.child(),
        )
        self.routes.append(endpoint)


def _as_named(named: str, actual: str) -> str:
    """Refuse names that have taken the place of a count, unless they are those of the subnets' zones."""
    if actual != named:
        raise pulumi.RunError(
            f"network.zones: names {named} where the cluster has {actual}. List the zones of the `subnetIds` "
            "output, or set the count again"
        )
    return actual


def _as_map(pairs: list[tuple[pulumi.Input[str], pulumi.Input[str]]]) -> pulumi.Output[dict[str, str]]:
    return pulumi.Output.all(*map(list, pairs)).apply(dict)
