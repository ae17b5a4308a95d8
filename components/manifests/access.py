"""Builds a new cluster's RBAC bindings, except nodes' right to join, which the masters grant."""

from ..protocol import layout
from ..spec.models.cluster import ClusterSpec
from .objects import Object, binding

ADMIN_GROUP = "keelson:admins"


def objects(spec: ClusterSpec) -> list[Object]:
    found = [
        binding("keelson:admins", "cluster-admin", "Group", ADMIN_GROUP),
        binding("keelson:kubelet-api", "system:kubelet-api-admin", "User", layout.KUBELET_CLIENT_USER),
    ]
    oidc = spec.access.oidc
    if groups := [oidc.group_name(group) for group in oidc.admin_groups]:
        found.append(oidc_admins(*groups))
    return found


def oidc_admins(*groups: str) -> Object:
    return binding("keelson:oidc-admins", "cluster-admin", "Group", *groups)
