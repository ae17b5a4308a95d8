"""Configures containerd and the pod network."""

import json
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from ...protocol.errors import Failure, PermanentFailure
from .. import metadata
from ..machine import Machine
from ..system import run, write

CNI_BIN = Path("/opt/cni/bin")  # where network plugins' own installers expect it
DEBIAN_CNI_BIN = Path("/usr/lib/cni")
CRI = 'plugins."io.containerd.grpc.v1.cri"'


def containerd_config(pause_image: str) -> str:
    tables: dict[str, dict[str, object]] = {
        CRI: {"sandbox_image": pause_image},
        f"{CRI}.cni": {"bin_dir": str(CNI_BIN), "conf_dir": "/etc/cni/net.d"},
        f"{CRI}.containerd.runtimes.runc": {"runtime_type": "io.containerd.runc.v2"},
        f"{CRI}.containerd.runtimes.runc.options": {"SystemdCgroup": True},
    }
    lines = ["version = 2"]
    for table, values in tables.items():
        lines += [f"[{table}]", *(f"{key} = {json.dumps(value)}" for key, value in values.items())]
    return "\n".join(lines) + "\n"


def start_containerd(machine: Machine) -> None:
    CNI_BIN.mkdir(parents=True, exist_ok=True)
    for plugin in DEBIAN_CNI_BIN.iterdir():
        if not (CNI_BIN / plugin.name).exists():
            (CNI_BIN / plugin.name).symlink_to(plugin)
    changed = write(Path("/etc/containerd/config.toml"), containerd_config(machine.node.pause_image))
    run("systemctl", "restart" if changed else "start", "containerd")


def cni_config(address: str, subnet: str, prefixes: list[str]) -> dict[str, Any]:
    """Return the CNI config: pods get addresses from the interface's prefixes, and route through the node."""
    ranges = [
        {"subnet": subnet, "rangeStart": str(prefix[0]), "rangeEnd": str(prefix[-1]), "gateway": address}
        for prefix in sorted(map(IPv4Network, prefixes))
    ]
    # Under /run, so that a reboot frees the addresses of the pods that it ended.
    ipam = {"type": "host-local", "ranges": [ranges], "routes": [{"dst": "0.0.0.0/0"}], "dataDir": "/run/cni"}
    return {
        "cniVersion": "1.0.0",
        "name": "keelson",
        "plugins": [
            {"type": "ptp", "ipam": ipam},
            {"type": "portmap", "capabilities": {"portMappings": True}},
        ],
    }


def masquerade_rules(address: str, subnet: str, vpc_cidr: str) -> dict[str, Any]:
    """Return nftables rules that give traffic leaving the VPC the node's address, which has a public one."""

    def match(field: str, operator: str, cidr: str) -> dict[str, Any]:
        network = IPv4Network(cidr)
        prefix = {"prefix": {"addr": str(network.network_address), "len": network.prefixlen}}
        left = {"payload": {"protocol": "ip", "field": field}}
        return {"match": {"op": operator, "left": left, "right": prefix}}

    table = {"family": "ip", "name": "keelson"}
    place = {"family": "ip", "table": "keelson"}
    # After kube-proxy's own rules, at priority 100.
    chain = {**place, "name": "leaving", "type": "nat", "hook": "postrouting", "prio": 110}
    conditions = [match("saddr", "==", subnet), match("daddr", "!=", vpc_cidr)]
    rule = {**place, "chain": "leaving", "expr": [*conditions, {"snat": {"addr": address}}]}
    return {
        "nftables": [
            {"add": {"table": table}},
            {"flush": {"table": table}},
            {"add": {"chain": chain}},
            {"add": {"rule": rule}},
        ]
    }


def configure_pod_network(machine: Machine) -> None:
    run("sysctl", "--write", "net.ipv4.ip_forward=1")
    # When it restarts, systemd-networkd deletes routes that it didn't make: the pods' among them.
    keep_routes = "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n"
    write(Path("/etc/systemd/networkd.conf.d/keelson.conf"), keep_routes, 0o644)  # networkd is not root
    wanted = machine.node.prefix_count
    if not wanted:
        return
    interface = f"network/interfaces/macs/{machine.identity.mac}"
    prefixes = (metadata.read(f"{interface}/ipv4-prefix") or "").split()
    if len(prefixes) < wanted:
        # A roll adds prefixes to a fixed interface after the launch; a worker's come with the launch.
        failure = PermanentFailure if machine.settings.role == "worker" else Failure
        raise failure(f"the network interface has {len(prefixes)} IPv4 prefixes, and its pods need {wanted}")
    address, subnet = machine.identity.address, metadata.require(f"{interface}/subnet-ipv4-cidr-block")
    rules = masquerade_rules(address, subnet, machine.node.vpc_cidr)
    run("nft", "--json", "--file", "-", stdin=json.dumps(rules))
    write(Path("/etc/cni/net.d/10-keelson.conflist"), json.dumps(cni_config(address, subnet, prefixes)))
