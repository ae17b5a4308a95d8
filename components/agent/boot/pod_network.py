"""Sets up the pod network, in which pods get addresses from the prefixes of the node's interface."""

import json
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from ...protocol.bucket import error_code
from ...protocol.errors import Failure, PermanentFailure
from .. import metadata
from ..machine import Machine
from ..system import RUNTIME, STATE, run, wait_for, write

ASKED = STATE / "asked-for-prefixes"
MASQUERADED = RUNTIME / "masqueraded"
FINAL_REFUSALS = ("InsufficientCidrBlocks", "PrivateIpAddressLimitExceeded")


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


def masquerade_rules(address: str, subnet: str, *vpc_cidrs: str) -> dict[str, Any]:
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
    conditions = [match("saddr", "==", subnet), *(match("daddr", "!=", cidr) for cidr in vpc_cidrs)]
    rule = {**place, "chain": "leaving", "expr": [*conditions, {"snat": {"addr": address}}]}
    return {
        "nftables": [
            {"add": {"table": table}},
            {"flush": {"table": table}},
            {"add": {"chain": chain}},
            {"add": {"rule": rule}},
        ]
    }


def configure(machine: Machine) -> None:
    run("sysctl", "--write", "net.ipv4.ip_forward=1")
    # When it restarts, systemd-networkd deletes routes that it didn't make: the pods' among them.
    keep_routes = "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n"
    write(Path("/etc/systemd/networkd.conf.d/keelson.conf"), keep_routes, 0o644)  # networkd is not root
    wanted = machine.node.prefix_count
    if not wanted:
        return
    interface = f"network/interfaces/macs/{machine.identity.mac}"
    # A machine whose maxPods was lowered in place has more than it uses.
    prefixes = sorted(_prefixes(machine, interface, wanted), key=IPv4Network)[:wanted]
    address, subnet = machine.identity.address, metadata.require(f"{interface}/subnet-ipv4-cidr-block")
    _masquerade(machine, subnet)
    write(Path("/etc/cni/net.d/10-keelson.conflist"), json.dumps(cni_config(address, subnet, prefixes)))


def follow_ranges(machine: Machine) -> None:
    """Let pods keep their own addresses towards a range that the VPC has gained."""
    if MASQUERADED.exists():
        subnet, *ranges = MASQUERADED.read_text().split()
        if ranges != machine.cluster.get("additionalCidrs", []):
            _masquerade(machine, subnet)


def _masquerade(machine: Machine, subnet: str) -> None:
    ranges = machine.cluster.get("additionalCidrs", [])
    rules = masquerade_rules(machine.identity.address, subnet, machine.node.vpc_cidr, *ranges)
    run("nft", "--json", "--file", "-", stdin=json.dumps(rules))
    write(MASQUERADED, " ".join([subnet, *ranges]))


def _prefixes(machine: Machine, interface: str, wanted: int) -> list[str]:
    """Return the interface's prefixes, once it has enough. A roll adds those of a fixed interface."""

    def listed() -> list[str]:
        return (metadata.read(f"{interface}/ipv4-prefix") or "").split()

    def enough() -> list[str]:
        if len(found := listed()) < wanted:
            raise Failure(f"the network interface has {len(found)} IPv4 prefixes, and its pods need {wanted}")
        return found

    # No page of AWS's says that a group honours its template's count of prefixes.
    if machine.settings.role == "worker" and not ASKED.exists() and (lacking := wanted - len(listed())) > 0:
        _ask_for_prefixes(machine, metadata.require(f"{interface}/interface-id"), lacking)
    return wait_for("the pods' addresses", enough)


def _ask_for_prefixes(machine: Machine, interface_id: str, count: int) -> None:
    try:
        machine.ec2.assign_private_ip_addresses(NetworkInterfaceId=interface_id, Ipv4PrefixCount=count)
    except Exception as error:
        failure = PermanentFailure if error_code(error) in FINAL_REFUSALS else Failure
        raise failure(f"the network interface lacks {count} IPv4 prefixes for its pods: {error}") from None
    write(ASKED, "")  # instance metadata shows them only later
