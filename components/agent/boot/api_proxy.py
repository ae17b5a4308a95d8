"""Configures haproxy on the node's loopback, which spreads requests over the API servers."""

from collections.abc import Iterable
from ipaddress import IPv4Address
from pathlib import Path

from ...protocol import layout
from ..machine import Machine
from ..services import Service
from ..system import write


def haproxy_config(addresses: Iterable[str], own_address: str) -> str:
    """Return haproxy's config. A machine with an API server prefers it, since others may be older."""
    servers = sorted(map(IPv4Address, addresses))
    own = IPv4Address(own_address)
    sections = {
        "global": ["user haproxy", "group haproxy", "maxconn 2000", "nbthread 1"],
        "defaults": [
            "mode tcp",
            "timeout connect 2s",
            "timeout client 1h",
            "timeout server 1h",
            "timeout check 5s",
            "retries 3",
            "option redispatch 1",
        ],
        "listen api": [
            f"bind 127.0.0.1:{layout.API_PROXY_PORT}",
            "balance random",
            "option httpchk GET /readyz",
            # Every node checks every API server, so healthy ones are asked seldom.
            "default-server check check-ssl verify none inter 10s fastinter 1s downinter 1s fall 3 rise 1"
            " observe layer4 error-limit 1 on-marked-down shutdown-sessions",
            *(
                f"server {address} {address}:{layout.API_PORT}"
                + (" backup" if own in servers and address != own else "")
                for address in servers
            ),
        ],
    }
    return "".join(
        f"{name}\n" + "".join(f"    {line}\n" for line in lines) for name, lines in sections.items()
    )


def configure(machine: Machine) -> None:
    addresses = [server["address"] for server in machine.cluster["apiServers"].values()]
    config = haproxy_config(addresses, machine.identity.address)
    write(Path("/etc/haproxy/haproxy.cfg"), config)
    service = Service("haproxy", config)
    if service.is_outdated or not machine.is_ready:
        service.start("reload-or-restart")
