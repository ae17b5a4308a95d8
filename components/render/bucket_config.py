"""Builds the settings that machines read from the bucket, which can change without replacing a machine."""

from typing import Any

from ..protocol import layout
from ..spec.addresses import api_service_address
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import NODE_ROLES, Group, Role
from .names import Names

ROLE_LABELS = {
    Role.MASTER: "node-role.kubernetes.io/control-plane",
    Role.API_SERVER: "node-role.kubernetes.io/api-server",
}
NO_SERVICE_TRAFFIC = "node.kubernetes.io/exclude-from-external-load-balancers"
GROUP_LABEL = f"{layout.DOMAIN}/group"


def node_config(group: Group) -> dict[str, Any]:
    """Return the labels and taints of the group's Nodes. An etcd host has no Node, so it has none."""
    if group.role not in NODE_ROLES:
        return {}
    role = {ROLE_LABELS[group.role]: ""} if group.role in ROLE_LABELS else {}
    if role and group.node.taints:  # else it runs users' pods, and may be the only node
        role[NO_SERVICE_TRAFFIC] = ""
    return {
        "labels": {GROUP_LABEL: group.pool, **role, **group.node.labels},
        "taints": [{"key": t.key, "value": t.value, "effect": t.effect} for t in group.node.taints],
    }


def api_names(spec: ClusterSpec, names: Names) -> list[str]:
    """Return the names in every API server's certificate, apart from the server's own addresses."""
    service = f"{layout.API_NAME}.default.svc"
    found = [
        layout.API_NAME,
        f"{layout.API_NAME}.default",
        service,
        f"{service}.{spec.network.cluster_domain}",
    ]
    found += [str(api_service_address(spec.network)), *spec.api.additional_names]
    if spec.api.public_name:
        found.append(spec.api.public_name)
    if spec.api.load_balancer != "none":
        found.append(names.load_balancer_hosts)
    return sorted(set(found))
