"""Builds the KubeletConfiguration that a group's machines boot with."""

from typing import Any

from ..spec.addresses import cluster_dns
from ..spec.kubelet.settings import kubelet_settings, merged
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import Group
from .ciphers import STRONG_CIPHERS
from .documents import ordered


def kubelet_config(spec: ClusterSpec, group: Group) -> dict[str, Any]:
    """Return the stack's kubelet settings with those that Keelson controls merged over them, sorted."""
    chosen = kubelet_settings(spec, group)
    owned = {
        "authentication": {
            "anonymous": {"enabled": False},
            "webhook": {"enabled": True},
            "x509": {"clientCAFile": "/etc/kubernetes/pki/ca.crt"},
        },
        "authorization": {"mode": "Webhook"},
        "cgroupDriver": "systemd",
        "clusterDNS": chosen.get("clusterDNS") or [str(cluster_dns(spec.network))],
        "clusterDomain": spec.network.cluster_domain,
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "rotateCertificates": True,
        "serverTLSBootstrap": True,
        "staticPodPath": "/etc/kubernetes/manifests",
    }
    header = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    return header | ordered(merged({"tlsCipherSuites": STRONG_CIPHERS} | chosen, owned))
