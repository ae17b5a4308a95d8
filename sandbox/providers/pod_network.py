"""The substitute pod network, as it runs on a node: a VXLAN route to each other node's range of pods.

Its text is sent in a DaemonSet, so it imports only the standard library.
"""

import json
import os
import ssl
import subprocess
import time
import urllib.request
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Any, NamedTuple

DEVICE = "pods"
PORT = 4789
MTU = 1400
ACCOUNT = Path("/mnt")
CNI_CONFIG = Path("/etc/cni/net.d/10-sandbox.conflist")
POLL_SECONDS = 2


class Node(NamedTuple):
    address: IPv4Address
    pods: IPv4Network

    @property
    def mac(self) -> str:
        """Derive the tunnel's MAC address from the node's IP address, so no node has to publish it."""
        return f"02:00:{self.address.packed.hex(':')}"


def _run(command: str, stdin: str | None = None) -> None:
    subprocess.run(command.split(), input=stdin, text=True, check=True)


def nodes_in(listing: dict[str, Any]) -> dict[str, Node]:
    """Return the listed nodes that have been given a range of pod addresses."""
    return {
        node["metadata"]["name"]: Node(IPv4Address(found["address"]), IPv4Network(node["spec"]["podCIDR"]))
        for node in listing["items"]
        for found in node["status"].get("addresses", [])
        if found["type"] == "InternalIP" and "podCIDR" in node["spec"]
    }


def open_tunnel(own: Node) -> None:
    if subprocess.run(["ip", "link", "show", DEVICE], capture_output=True).returncode:
        tunnel = f"vxlan id 1 local {own.address} dstport {PORT} nolearning"
        _run(f"ip link add {DEVICE} address {own.mac} mtu {MTU} type {tunnel}")
    _run(f"ip address replace {own.pods[0]}/32 dev {DEVICE}")
    _run(f"ip link set {DEVICE} up")
    # The VPC drops what has a pod's address as its source.
    leaving = f"ip saddr {own.pods} ip daddr != {own.pods} oifname != {DEVICE} masquerade"
    rules = [
        "add table ip sandbox",
        "flush table ip sandbox",
        "add chain ip sandbox leaving { type nat hook postrouting priority 110; }",
        f"add rule ip sandbox leaving {leaving}",
    ]
    _run("nft --file -", "\n".join(rules))


def route_to(peer: Node) -> None:
    _run(f"bridge fdb replace {peer.mac} dev {DEVICE} dst {peer.address}")
    _run(f"ip neighbour replace {peer.pods[0]} lladdr {peer.mac} dev {DEVICE} nud permanent")
    _run(f"ip route replace {peer.pods} via {peer.pods[0]} dev {DEVICE} onlink")


def cni_config(own: Node) -> dict[str, Any]:
    ipam = {
        "type": "host-local",
        "subnet": str(own.pods),
        "routes": [{"dst": "0.0.0.0/0"}],
        "dataDir": "/run/cni",
    }
    plugins = [
        {"type": "ptp", "mtu": MTU, "ipam": ipam},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ]
    return {"cniVersion": "1.0.0", "name": "sandbox", "plugins": plugins}


def _list_nodes() -> dict[str, Node]:
    server = f"{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"
    token = {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}"}
    request = urllib.request.Request(f"https://{server}/api/v1/nodes?resourceVersion=0", headers=token)
    trust = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which Kubernetes' own clients don't ask for
    with urllib.request.urlopen(request, context=trust, timeout=5) as response:
        return nodes_in(json.load(response))


def main() -> None:
    known: set[Node] = set()
    while True:
        try:
            nodes = _list_nodes()
        except OSError as error:  # as until kube-proxy runs
            print(f"waiting for the API: {error}")
            nodes = {}
        if own := nodes.get(os.environ["NODE"]):
            if own not in known:
                open_tunnel(own)
                CNI_CONFIG.parent.mkdir(parents=True, exist_ok=True)
                CNI_CONFIG.write_text(json.dumps(cni_config(own)))
            for peer in set(nodes.values()) - known - {own}:
                route_to(peer)
            known = set(nodes.values())
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    main()
