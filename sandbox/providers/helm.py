"""Stands in for Helm releases. They are kept in the state but not installed, as the sandbox has no charts."""

import re
from importlib import resources

from ..mirror.containers import BUSYBOXES
from .kube_client import Manifest
from .values import UNKNOWN, Properties

RELEASE = "kubernetes:helm.sh/v3:Release"
NETWORK_CHART = re.compile(r"(^|/)(cilium|tigera-operator|flannel)(-v?[\d.]+\.tgz)?$")
SUBSTITUTE = "sandbox-pod-network"
NAMESPACE = "kube-system"
RBAC = "rbac.authorization.k8s.io"


def brings_pod_network(release: Properties) -> bool:
    return release["chart"] is not UNKNOWN and bool(NETWORK_CHART.search(release["chart"]))


def notice(release: Properties) -> str:
    text = "NOT REHEARSED: the sandbox has no charts, so it does not install this Helm release."
    if brings_pod_network(release):
        text += " SUBSTITUTED: pods get a plain VXLAN network instead, which enforces no NetworkPolicy."
    return text


def substitute_network() -> list[Manifest]:
    """Return the manifests that run pod_network.py on each node, with the node's own Python and tools."""
    named = {"name": SUBSTITUTE, "namespace": NAMESPACE}
    labels = {"app": SUBSTITUTE}
    rules = [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]
    grant = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": SUBSTITUTE},
        "subjects": [{"kind": "ServiceAccount", **named}],
    }
    daemons = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": _pod()},
    }
    cluster_wide = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": SUBSTITUTE}}
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": named},
        {**cluster_wide, "kind": "ClusterRole", "rules": rules},
        {**cluster_wide, "kind": "ClusterRoleBinding", **grant},
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": named, "spec": daemons},
    ]


def _pod() -> Manifest:
    program = resources.files(__package__).joinpath("pod_network.py").read_text()
    container = {
        "name": "network",
        "image": f"{BUSYBOXES[0]}:1",
        "command": ["chroot", "/host", "/usr/bin/python3", "-u", "-c", program],
        "env": [
            {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            {"name": "PATH", "value": "/usr/sbin:/usr/bin:/bin"},
        ],
        "securityContext": {"privileged": True},
        "volumeMounts": [
            {"name": "host", "mountPath": "/host"},
            {"name": "account", "mountPath": "/host/mnt"},
        ],
    }
    account = [{"serviceAccountToken": {"path": "token"}}, {"configMap": {"name": "kube-root-ca.crt"}}]
    return {
        "serviceAccountName": SUBSTITUTE,
        "priorityClassName": "system-node-critical",
        "hostNetwork": True,
        "terminationGracePeriodSeconds": 1,
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
        "volumes": [
            {"name": "host", "hostPath": {"path": "/"}},
            {"name": "account", "projected": {"sources": account}},
        ],
    }
