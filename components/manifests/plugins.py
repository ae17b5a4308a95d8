"""Builds Cilium and Calico as Helm releases. Both tunnel by VXLAN, and leave Services to kube-proxy."""

from dataclasses import dataclass, field
from typing import Any

from ..protocol import layout
from ..render.mirrors import mirrored
from ..spec.kubelet.settings import merged
from ..spec.models.cluster import ClusterSpec
from ..spec.versions import release
from .objects import NAMESPACE, Object
from .workloads import replicas, tolerations

# By Kubernetes' minor. Cilium must not skip a minor of its own.
CILIUM = {32: "1.19.6", 33: "1.19.6", 34: "1.19.6", 35: "1.19.6", 36: "1.20.0"}
CALICO, CALICO_OPERATOR = "v3.32.1", "v1.42.3"
CALICO_PROGRAMS = ("node", "cni", "typha", "kube-controllers", "apiserver")
CALICO_SMALLEST_PREFIX = 20  # of a block of addresses


@dataclass(frozen=True)
class Release:
    name: str
    namespace: str
    chart: str  # its upstream URL, not a mirror's
    values: dict[str, Any] = field(default_factory=dict)
    images: list[str] = field(default_factory=list)  # their upstream names


def releases(spec: ClusterSpec) -> list[Release]:
    """Return the network plugin's Helm releases, in the order in which they are installed."""
    if spec.network.plugin == "cilium":
        return [_cilium(spec)]
    return _calico(spec) if spec.network.plugin == "calico" else []


def _before_the_network(spec: ClusterSpec) -> list[Object]:
    """Return the tolerations of a pod that nodes need to be Ready. It still leaves a cordoned node."""
    conditions = ("node.kubernetes.io/not-ready", "node.kubernetes.io/network-unavailable")
    return [
        *tolerations(spec),
        *({"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in conditions),
    ]


def _cilium(spec: ClusterSpec) -> Release:
    version = spec.network.plugin_version or CILIUM[release(spec.kubernetes_version).minor]
    agent, operator = (f"quay.io/cilium/{name}:v{version}" for name in ("cilium", "operator-generic"))
    values: dict[str, Any] = {
        "ipam": {"mode": "kubernetes"},
        "k8s": {"requireIPv4PodCIDR": True},
        "routingMode": "tunnel",
        "tunnelProtocol": "vxlan",
        "kubeProxyReplacement": False,
        "cni": {"chainingMode": "portmap"},  # or hostPort would do nothing
        "k8sServiceHost": "127.0.0.1",
        "k8sServicePort": str(layout.API_PROXY_PORT),
        "rollOutCiliumPods": True,
        "envoy": {"enabled": False},  # as a pod of its own; the agent starts one when a policy needs it
        "hubble": {"enabled": False},
        "operator": {
            "replicas": replicas(spec),
            "rollOutPods": True,
            "tolerations": _before_the_network(spec),
        },
    }
    if spec.mirrors.images:  # else the chart's own names hold, which have digests
        values["image"] = {"override": mirrored(spec, agent)}
        values["operator"]["image"] = {"override": mirrored(spec, operator)}
    values = merged(values, spec.network.plugin_values)
    return Release(
        "cilium", NAMESPACE, f"https://helm.cilium.io/cilium-{version}.tgz", values, [agent, operator]
    )


def _calico(spec: ClusterSpec) -> list[Release]:
    """Return Calico's releases. It reaches the API by its Service, as some pods are off the host network."""
    registry, chosen = mirrored(spec, "quay.io/"), spec.network.plugin_version
    version = f"v{chosen}" if chosen else CALICO
    pool = {
        "cidr": str(spec.network.pod_cidr),
        "blockSize": max(spec.network.node_cidr_mask_size, CALICO_SMALLEST_PREFIX),
        "encapsulation": "VXLAN",
        "natOutgoing": "Enabled",
    }
    installation = {
        "registry": registry,
        "cni": {"type": "Calico"},
        "flexVolumePath": "None",
        "controlPlaneReplicas": replicas(spec),
        "controlPlaneTolerations": tolerations(spec),  # which alone would replace Typha's too
        "typhaDeployment": {"spec": {"template": {"spec": {"tolerations": _before_the_network(spec)}}}},
        "calicoNetwork": {
            "bgp": "Disabled",
            "linuxDataplane": "Nftables",  # it must match kube-proxy's mode
            "nodeAddressAutodetectionV4": {"kubernetes": "NodeInternalIP"},
            "ipPools": [pool],
        },
    }
    values: dict[str, Any] = {
        "installation": installation,
        "tigeraOperator": {"registry": registry},
        "priorityClassName": "system-cluster-critical",
        "tolerations": _before_the_network(spec),
        "manageCRDs": False,
        "goldmane": {"enabled": False},
        "whisker": {"enabled": False},
    }
    images = [f"quay.io/calico/{program}:{version}" for program in CALICO_PROGRAMS]
    if version == CALICO:  # only another version's chart knows its operator's
        images.append(f"quay.io/tigera/operator:{CALICO_OPERATOR}")
    values = merged(values, spec.network.plugin_values)
    return [
        Release("calico-crds", NAMESPACE, _calico_chart("crd.projectcalico.org.v1", version)),
        Release("calico", "tigera-operator", _calico_chart("tigera-operator", version), values, images),
    ]


def _calico_chart(name: str, version: str) -> str:
    return f"https://github.com/projectcalico/calico/releases/download/{version}/{name}-{version}.tgz"
