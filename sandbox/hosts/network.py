"""Builds the sandbox's internet, the operator's host and each VPC's router. None can reach the real host."""

import itertools
from collections.abc import Callable, Collection
from ipaddress import ip_network
from typing import Any

from ..world import Interface, World
from . import addresses, firewall, names
from .addresses import link_name
from .firewall import UPLINK
from .metadata import MetadataServer
from .namespace import Namespace, Routes
from .resolver import Resolver
from .view import VpcView

Credentials = Callable[[str], dict[str, Any]]


class Router:
    """A VPC's router. Each interface has its own link to it, so no packet avoids the security groups."""

    def __init__(self, network: "Network", view: VpcView, address: str) -> None:
        self.view = view
        self.address = address
        self._network = network
        self._namespace = Namespace(forwards=True)
        self._routes = Routes(self._namespace)
        self._plugged: set[str] = set()
        vpc = view.vpc
        self._namespace.ip(
            [
                f"link add {UPLINK} type veth peer name {link_name(vpc.id)} netns {network.internet.path}",
                f"link set {UPLINK} up",
                f"address add {address}/32 dev {UPLINK}",
                f"address add {addresses.resolver(vpc)}/32 dev lo",
                f"address add {addresses.METADATA}/32 dev lo",
                f"route add default via {addresses.AWS_APIS} dev {UPLINK} onlink",
                f"route add blackhole {vpc.cidr}",
            ]
        )
        network.internet.ip([f"link set {link_name(vpc.id)} up"])
        self._resolver = Resolver(
            self._namespace,
            addresses.resolver(vpc),
            lambda name: names.look_up(name, network.world, [self.view.vpc], network.mirror_hosts),
        )
        self._metadata = MetadataServer(
            self._namespace.listen(addresses.METADATA, 80), lambda: self.view, network.credentials
        )

    def apply(self, view: VpcView, cut_zones: Collection[str]) -> None:
        self.view = view
        self._namespace.load_ruleset(firewall.router_ruleset(view, cut_zones, self._network.vpn))
        self._route()

    def plug(self, interface: Interface, host: Namespace, device: str, table: str) -> None:
        subnet = self.view.subnets[interface.subnet_id]
        link, gateway = link_name(interface.id), addresses.gateway(subnet)
        self._namespace.ip(
            [
                f"address replace {gateway}/32 dev lo",
                f"link add {link} type veth peer name {device} address {interface.mac} netns {host.path}",
                f"link set {link} up",
            ]
        )
        self._plugged.add(interface.id)
        self._namespace.sysctl({f"conf/{link}/proxy_arp": 1, f"neigh/{link}/proxy_delay": 0})
        host.ip(
            [
                f"address add {interface.address}/{ip_network(subnet.cidr).prefixlen} dev {device}",
                f"link set {device} up",
                f"route replace default via {gateway} dev {device} table {table}",
            ]
        )
        self._route()

    def unplug(self, interface_id: str) -> None:
        if interface_id in self._plugged:
            self._plugged.remove(interface_id)
            self._route()
            self._namespace.ip([f"link delete {link_name(interface_id)}"])

    def close(self) -> None:
        self._resolver.close()
        self._metadata.close()
        self._namespace.ip([f"link delete {UPLINK}"])
        self._namespace.close()

    def _route(self) -> None:
        routes = {}
        if self._network.vpn:
            routes[addresses.vpn_client(self.view.vpc)] = f"via {addresses.AWS_APIS} dev {UPLINK} onlink"
        for interface in self.view.interfaces:
            if interface.id in self._plugged:
                device = f"dev {link_name(interface.id)}"
                routes[interface.address] = device
                routes |= dict.fromkeys(interface.prefixes, f"via {interface.address} {device} onlink")
        self._routes.set(routes)


class Network:
    def __init__(self, vpn: bool, mirror_hosts: Collection[str], credentials: Credentials) -> None:
        self.vpn = vpn
        self.mirror_hosts = mirror_hosts
        self.credentials = credentials
        self.world = World()
        self._is_closed = False
        self.internet = Namespace(forwards=True)
        self.operator = Namespace()
        self._routers: dict[str, Router] = {}
        self._routes = Routes(self.internet)
        self._router_addresses = map(addresses.router, itertools.count(1))
        services = (addresses.AWS_APIS, addresses.S3, addresses.MIRROR, addresses.PUBLIC_RESOLVER)
        self.internet.ip(
            [
                *(f"address add {service}/32 dev lo" for service in services),
                f"link add operator type veth peer name eth0 netns {self.operator.path}",
                "link set operator up",
                f"route add {addresses.OPERATOR} dev operator",
            ]
        )
        self.operator.ip(
            [
                f"address add {addresses.OPERATOR}/32 dev eth0",
                "link set eth0 up",
                f"route add default via {addresses.AWS_APIS} dev eth0 onlink",
            ]
        )
        Resolver(
            self.internet,
            addresses.PUBLIC_RESOLVER,
            lambda name: names.look_up(name, self.world, self.world.vpcs if vpn else (), mirror_hosts),
        )

    def apply(self, world: World, cut_zones: Collection[str]) -> None:
        self.world = world
        for vpc_id in self._routers.keys() - {vpc.id for vpc in world.vpcs}:
            self._routers.pop(vpc_id).close()
        for vpc in world.vpcs:
            view = VpcView.of(world, vpc)
            if vpc.id not in self._routers:
                self._routers[vpc.id] = Router(self, view, next(self._router_addresses))
            self._routers[vpc.id].apply(view, cut_zones)
        self._routes.set(self._internet_routes())
        self._filter()

    def serve_only_the_operator(self, is_closed: bool) -> None:
        self._is_closed = is_closed
        self._filter()

    def _filter(self) -> None:
        vpcs = self.world.vpcs if self.vpn else ()
        self.internet.load_ruleset(firewall.internet_ruleset(vpcs, self._is_closed))

    def view_around(self, interface: Interface) -> VpcView:
        return self._router_of(interface).view

    def plug(self, interface: Interface, host: Namespace, device: str, table: str = "main") -> None:
        """Create the interface in the namespace `host`, with a default route in the given routing table."""
        self._router_of(interface).plug(interface, host, device, table)

    def unplug(self, interface: Interface) -> None:
        for router in self._routers.values():
            router.unplug(interface.id)

    def _router_of(self, interface: Interface) -> Router:
        return next(each for each in self._routers.values() if interface.subnet_id in each.view.subnets)

    def _internet_routes(self) -> dict[str, str]:
        routes = {}
        for vpc_id, router in self._routers.items():
            view, device = router.view, f"dev {link_name(vpc_id)}"
            behind = [each.public_address for each in view.interfaces]
            behind += [subnet.nat_address for subnet in view.subnets.values()]
            if self.vpn:
                # Address by address, so that the operator can reach two VPCs that share a range.
                behind += [cidr for each in view.interfaces for cidr in addresses.owned_by(each)]
            routes[router.address] = device
            routes |= dict.fromkeys(filter(None, behind), f"via {router.address} {device} onlink")
        return routes
