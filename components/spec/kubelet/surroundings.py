"""Checks the kubelet's settings against the cluster's DNS, swap and the nodes' grace period."""

import re
from ipaddress import ip_address

from ..addresses import cluster_dns
from ..findings import join
from ..readers.names import is_address
from ..readers.units import seconds
from .sources import Kubelet

_GRACE_FLAG = "node-monitor-grace-period"


def _dns(kubelet: Kubelet) -> None:
    network = kubelet.spec.network
    domain = kubelet.get("clusterDomain")
    if domain and domain.rstrip(".") != network.cluster_domain and kubelet.report.was_read("network"):
        kubelet.error(
            f"is set by Keelson to {network.cluster_domain}: set network.clusterDomain", "clusterDomain"
        )
    if not (
        kubelet.get("clusterDNS")
        and kubelet.report.was_read("network")
        and network.service_cidr.prefixlen < 29
    ):
        return
    own = cluster_dns(network)
    for server in kubelet.get("clusterDNS"):
        address = ip_address(server) if is_address(server) else None
        if address is None or address.version != 4 or address.is_loopback:
            kubelet.error(f"{server} is not an IPv4 address that a pod can reach", "clusterDNS")
        elif address == own:
            continue
        elif address.is_link_local or address in network.service_cidr:
            kubelet.warn(f"pods look up names at {server}, so you must run a DNS server there", "clusterDNS")
        else:
            message = f"{server} is outside network.serviceCidr, and the cluster's DNS is at {own}"
            kubelet.error(
                f"{message}; remove it, or name a node-local cache's link-local address", "clusterDNS"
            )


def _swap(kubelet: Kubelet) -> None:
    group = kubelet.group
    if group.node.swap_size and kubelet.get("failSwapOn"):
        kubelet.error(f"would make the kubelet exit, since {group.path}.swapSize is set", "failSwapOn")
    key = _swap_key(group.machine.cloud_config)
    if key and kubelet.get("failSwapOn") is not False:
        message = "turns swap on, so the kubelet would exit; use swapSize, or set kubelet.failSwapOn to false"
        using = kubelet.possible_paths(["failSwapOn"])
        kubelet.report.error(join(group.path, "cloudConfig", key), message, using)
    has_swap = group.node.swap_size or key
    if kubelet.get("memorySwap/swapBehavior") == "LimitedSwap" and not has_swap:
        kubelet.warn("has no effect: the machines have no swap; set swapSize", "memorySwap/swapBehavior")


def _swap_key(config: dict[str, list[object]]) -> str | None:
    """Return the key of a cloud-config that turns swap on, if one does."""
    if any(
        isinstance(entry, list) and entry[2:3] == ["swap"] and entry[1] for entry in config.get("mounts", [])
    ):
        return "mounts"
    for key in ("bootcmd", "runcmd"):
        for command in config.get(key, []):
            words = " ".join(command) if isinstance(command, list) else str(command)
            if re.search(r"\bswapon +(?!-s\b|--show|--summary)\S", words):
                return key
    for file in config.get("write_files", []):
        path, content = (
            str(file.get(key, "")) if isinstance(file, dict) else "" for key in ("path", "content")
        )
        if path == "/etc/fstab" and re.search(r"(?m)^[^#\s]\S*\s+\S+\s+swap\b", content):
            return "write_files"
    packages = {"systemd-zram-generator", "zram-tools", "dphys-swapfile"}
    return "packages" if packages & set(map(str, config.get("packages", []))) else None


def _heartbeat(kubelet: Kubelet) -> None:
    grace = seconds(kubelet.spec.kube_controller_manager.extra_args.get(_GRACE_FLAG, "")) or 50
    field, flag = "nodeLeaseDurationSeconds", join("kubeControllerManager.extraArgs", _GRACE_FLAG)
    if (heartbeat := kubelet.get(field, 40) / 4) < grace:
        return
    if kubelet.path_of(field):
        message = f"the lease is renewed after a quarter of this, and a node is NotReady after {grace:g}s"
        kubelet.error(f"{message}; keep it under {grace * 4:g}", field)
    else:
        message = f"nodes report every {heartbeat:g}s, so all would turn NotReady; give it several times that"
        kubelet.report.error(flag, message, kubelet.possible_paths([field]))


def check_surroundings(kubelet: Kubelet) -> None:
    _dns(kubelet)
    _swap(kubelet)
    _heartbeat(kubelet)
