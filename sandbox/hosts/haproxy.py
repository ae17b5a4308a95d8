"""Builds haproxy's configuration and runtime commands for one listener of a network load balancer.

Each of the balancer's nodes has backends of its own, since each checks and dials from its own address.
Targets come and go by command: a reload would forget their health.
"""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..world import Listener

IDLE_SECONDS = 350  # an NLB's default
_RUNNING = "2"  # haproxy's number for the state of a server that is up


class TargetRoute(NamedTuple):
    """The path from one of the balancer's nodes to one target."""

    node: str
    address: str
    port: int

    def server(self, backend: str) -> str:
        return f"{backend}-{self.node}/{self.address}:{self.port}"


def config(listener: Listener, nodes: Iterable[str], certificate: Path) -> str:
    """Build the configuration file. haproxy takes commands on the listener's port, at 127.0.0.1."""
    check = listener.health_check
    tls = f" ssl crt {shlex.quote(str(certificate))}" if listener.certificate_pem else ""
    http_check = [f"option httpchk GET {shlex.quote(check.path or '/')}", "http-check expect status 200-399"]
    sections = {
        "global": ["maxconn 2000", "nbthread 1", f"stats socket ipv4@127.0.0.1:{listener.port} level admin"],
        "defaults": [
            "mode tcp",
            "retries 0",
            f"timeout connect {check.timeout_seconds}s",
            f"timeout check {check.timeout_seconds}s",
            f"timeout client {IDLE_SECONDS}s",
            f"timeout server {IDLE_SECONDS}s",
        ],
    }
    for node in nodes:
        sections[f"frontend {node}"] = [
            f"bind {node}:{listener.port}{tls}",
            # With no healthy target, an NLB uses them all.
            f"use_backend all-{node} if {{ nbsrv(healthy-{node}) eq 0 }}",
            f"default_backend healthy-{node}",
        ]
        sections[f"backend healthy-{node}"] = [
            "balance roundrobin",
            *([] if check.protocol == "TCP" else http_check),
        ]
        sections[f"backend all-{node}"] = ["balance roundrobin"]
    return "".join("\n    ".join([title, *lines]) + "\n" for title, lines in sections.items())


def add(route: TargetRoute, listener: Listener) -> list[str]:
    check = listener.health_check
    dial = f"{route.address}:{route.port} source {route.node} verify none"
    dial += " ssl" if listener.targets_use_tls else ""
    checking = (
        f"check port {check.port or route.port} inter {check.interval_seconds}s "
        f"rise {check.healthy_threshold} fall {check.unhealthy_threshold} on-marked-down shutdown-sessions"
    )
    checking += " check-ssl" if check.protocol == "HTTPS" else ""
    return [
        f"add server {route.server('all')} {dial}",
        f"add server {route.server('healthy')} {dial} {checking}",
        f"enable health {route.server('healthy')}",
        # haproxy presumes a new server healthy, whereas an NLB waits for its checks.
        f"set server {route.server('healthy')} state drain",
        f"set server {route.server('healthy')} health down",
    ]


def passing_servers(states: str) -> set[str]:
    """Read the answer to `show servers state`, and return the servers that are up, as `backend/name`."""
    _version, header, *lines = states.splitlines()
    rows = (dict(zip(header.split()[1:], line.split(), strict=True)) for line in lines)
    return {f"{row['be_name']}/{row['srv_name']}" for row in rows if row["srv_op_state"] == _RUNNING}


def set_registered(route: TargetRoute, registered: bool) -> list[str]:
    """Build the commands that register or deregister a target. Deregistering keeps open connections."""
    state = "ready" if registered else "drain"
    return [f"set server {route.server(backend)} state {state}" for backend in ("healthy", "all")]
