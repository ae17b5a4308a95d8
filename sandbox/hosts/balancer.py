"""Runs a network load balancer as a network namespace, with one haproxy for each listener."""

import socket
import subprocess
import time
from dataclasses import replace
from ipaddress import ip_address, ip_network
from pathlib import Path

from ..errors import SandboxError
from ..mirror import tools
from ..paths import state_dir
from ..world import Interface, Listener, LoadBalancer, TargetHealth
from . import haproxy
from .addresses import link_name
from .haproxy import TargetRoute
from .namespace import Namespace
from .network import Network
from .system import wait_until
from .view import VpcView


def target_routes(balancer: LoadBalancer, listener: Listener, view: VpcView) -> set[TargetRoute]:
    """List the routes from the balancer's nodes to its targets. A target needs a node in its zone."""
    zones = {node.address: view.subnets[node.subnet_id].zone for node in balancer.interfaces}
    found = set()
    for address, port in listener.targets:
        homes = {each.zone for each in view.subnets.values() if ip_address(address) in ip_network(each.cidr)}
        if homes <= set(zones.values()):
            nodes = [node for node, zone in zones.items() if balancer.cross_zone or zone in homes]
            found |= {TargetRoute(node, address, port) for node in nodes}
    return found


def wiring(balancer: LoadBalancer) -> set[tuple[str, str]]:
    """Return the balancer's interfaces and addresses. If these change, the balancer must be rebuilt."""
    return {(each.id, each.address) for each in balancer.interfaces}


class Balancer:
    def __init__(self, balancer: LoadBalancer, network: Network) -> None:
        self.wiring = wiring(balancer)
        self._network = network
        self._namespace = Namespace()
        self._plugged: list[Interface] = []
        self._proxies: dict[int, _Proxy] = {}
        try:
            self._plug(balancer)
        except BaseException:
            self.close()
            raise

    def apply(self, balancer: LoadBalancer) -> None:
        settings = {listener.port: replace(listener, targets=()) for listener in balancer.listeners}
        for port, proxy in list(self._proxies.items()):
            if proxy.settings != settings.get(port) or proxy.has_ended():
                self._proxies.pop(port).close()
        for listener in balancer.listeners:
            if listener.port not in self._proxies:
                folder = state_dir() / "balancers" / link_name(balancer.arn) / str(listener.port)
                nodes = [node.address for node in balancer.interfaces]
                self._proxies[listener.port] = _Proxy(settings[listener.port], nodes, self._namespace, folder)
            view = self._network.view_around(balancer.interfaces[0])
            self._proxies[listener.port].register(target_routes(balancer, listener, view))

    def target_health(self) -> TargetHealth:
        return {key: value for proxy in self._proxies.values() for key, value in proxy.health().items()}

    def close(self) -> None:
        for proxy in self._proxies.values():
            proxy.close()
        for interface in self._plugged:
            self._network.unplug(interface)
        self._namespace.close()

    def _plug(self, balancer: LoadBalancer) -> None:
        # Each node sends through its own interface, or the source check would drop its packets.
        for table, interface in enumerate(balancer.interfaces, start=1):
            self._plugged.append(interface)
            self._network.plug(interface, self._namespace, f"eth{table}", str(table))
            self._namespace.ip([f"rule add from {interface.address} table {table}"])


class _Proxy:
    def __init__(self, settings: Listener, nodes: list[str], namespace: Namespace, folder: Path) -> None:
        self.settings = settings
        self._namespace = namespace
        self._known: set[TargetRoute] = set()
        self._registered: set[TargetRoute] = set()
        self._first_checks_end: dict[TargetRoute, float] = {}
        folder.mkdir(parents=True, exist_ok=True)
        config, certificate, log_file = folder / "haproxy.cfg", folder / "listener.pem", folder / "log"
        config.write_text(haproxy.config(settings, nodes, certificate))
        if settings.certificate_pem:
            certificate.write_text(settings.certificate_pem)
        with log_file.open("w") as log:
            command = [*namespace.enter, *tools.command("haproxy"), "-db", "-f", str(config)]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_until(lambda: self.has_ended() or self._listens(), "haproxy to listen", 20)
            if self.has_ended():
                raise SandboxError(f"haproxy failed: {log_file.read_text().strip()}")
        except SandboxError:
            self.close()
            raise

    def register(self, wanted: set[TargetRoute]) -> None:
        for route in sorted(wanted - self._known):
            self._tell(haproxy.add(route, self.settings))
            self._known.add(route)
        for route in sorted(wanted ^ self._registered):
            self._tell(haproxy.set_registered(route, route in wanted))
        check = self.settings.health_check
        seconds = check.interval_seconds * max(check.healthy_threshold, check.unhealthy_threshold)
        first_checks_end = time.monotonic() + seconds + check.timeout_seconds
        self._first_checks_end = {each: self._first_checks_end.get(each, first_checks_end) for each in wanted}
        self._registered = wanted

    def health(self) -> TargetHealth:
        """Ask haproxy for its targets' health. A target is healthy if any of the nodes finds it so."""
        passing = haproxy.passing_servers(self._ask(["show servers state"]))
        health: TargetHealth = {}
        for route in self._registered:
            key = (self.settings.target_group, route.address, route.port)
            if route.server("healthy") in passing:
                health[key] = True
                self._first_checks_end[route] = 0
            elif time.monotonic() > self._first_checks_end[route]:
                health.setdefault(key, False)
        return health

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _listens(self) -> bool:
        with self._namespace.new_socket(socket.SOCK_STREAM) as probe:
            return probe.connect_ex(("127.0.0.1", self.settings.port)) == 0

    def _tell(self, commands: list[str]) -> None:
        if complaint := self._ask(commands).replace("New server registered.", "").strip():
            raise SandboxError(f"haproxy refused a target: {complaint}")

    def _ask(self, commands: list[str]) -> str:
        with self._namespace.new_socket(socket.SOCK_STREAM) as connection:
            connection.settimeout(10)
            connection.connect(("127.0.0.1", self.settings.port))
            connection.sendall(";".join(commands).encode() + b"\n")
            with connection.makefile() as replies:
                return replies.read().strip()
