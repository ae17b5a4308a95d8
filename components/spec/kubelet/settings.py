"""Merges a group's kubelet settings: its own override the cluster's, which override Keelson's defaults."""

import math
from collections.abc import Mapping
from typing import Any

from ..addresses import PREFIX_SIZE
from ..machines import MachineType, smallest
from ..models.cluster import ClusterSpec
from ..topology import NODE_ROLES, Group

DEFAULT_MAX_PODS = 110

# Upstream's own defaults, which the kubelet drops as soon as one threshold is set.
EVICTION_HARD = {
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
    "imagefs.available": "15%",
    "imagefs.inodesFree": "5%",
}


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `over` merged in. Maps merge key by key; lists and other values are replaced."""
    result = dict(base)
    for key, value in over.items():
        below = result.get(key)
        result[key] = merged(below, value) if isinstance(below, dict) and isinstance(value, dict) else value
    return result


def pod_capacity(spec: ClusterSpec, group: Group) -> int:
    """Return how many pod addresses a node of this group can have."""
    if spec.network.plugin == "vpc":
        # A prefix takes the place of one of the interface's addresses; the first is the node's own.
        return (smallest(group.machine_types).addresses_per_interface - 1) * PREFIX_SIZE
    return (1 << (32 - spec.network.node_cidr_mask_size)) - 2


def max_pods(spec: ClusterSpec, group: Group) -> int:
    chosen = group.node.kubelet.get("maxPods", spec.kubelet.get("maxPods"))
    return int(chosen or min(DEFAULT_MAX_PODS, pod_capacity(spec, group)))


def prefix_count(spec: ClusterSpec, group: Group) -> int:
    """Return how many /28 prefixes each of the group's machines takes."""
    if spec.network.plugin != "vpc" or group.role not in NODE_ROLES:
        return 0
    return math.ceil(min(max_pods(spec, group), pod_capacity(spec, group)) / PREFIX_SIZE)


def _kube_reserved(machine: MachineType, chosen: Mapping[str, Any]) -> dict[str, str]:
    """Return the default CPU and memory to reserve for the kubelet and containerd.

    Each is left out if the stack pins its reservation to particular CPUs or NUMA nodes.
    """
    reserved = {}
    if not chosen.get("reservedSystemCPUs"):
        reserved["cpu"] = f"{min(50 + 10 * machine.vcpus, 400)}m"
    if not chosen.get("reservedMemory"):
        reserved["memory"] = f"{min(256 + machine.memory_mib // 32, 2048)}Mi"
    return reserved


def kubelet_settings(spec: ClusterSpec, group: Group) -> dict[str, Any]:
    """Return the merged values of the KubeletConfiguration fields that a stack may change."""
    chosen = merged(spec.kubelet, group.node.kubelet)
    defaults = {
        "evictionHard": EVICTION_HARD,
        "featureGates": spec.feature_gates,
        "kubeReserved": _kube_reserved(smallest(group.machine_types), chosen),
        "maxPods": max_pods(spec, group),
        # /etc/resolv.conf names systemd-resolved's stub, which pods can't reach.
        "resolvConf": "/run/systemd/resolve/resolv.conf",
    }
    swap = (
        {"failSwapOn": False, "memorySwap": {"swapBehavior": "LimitedSwap"}} if group.node.swap_size else {}
    )
    return merged({key: value for key, value in defaults.items() if value} | swap, chosen)


def kubelet_disk_size(group: Group) -> int:
    """Return the size in GiB of the volume that holds the kubelet's folder, less any swap file on it."""
    own = [volume.size for volume in group.machine.volumes.values() if volume.path == "/var/lib/kubelet"]
    return own[0] if own else max(group.machine.root_volume_size - group.node.swap_size, 1)
