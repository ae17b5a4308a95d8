"""Builds the common kinds of Kubernetes object: RBAC rules, bindings, service accounts and ConfigMaps."""

import hashlib
from typing import Any

from ..render.documents import to_yaml

Object = dict[str, Any]

NAMESPACE = "kube-system"
RBAC = "rbac.authorization.k8s.io"
ACCOUNT_FILES = "/var/run/secrets/kubernetes.io/serviceaccount"
CLUSTER_WIDE = {"APIService", "ClusterRole", "ClusterRoleBinding", "CSIDriver", "StorageClass"}
READ = "get list watch"


def manifest(api: str, kind: str, name: str, **body: object) -> Object:
    namespace = {} if kind in CLUSTER_WIDE else {"namespace": NAMESPACE}
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **namespace}, **body}


def path_of(found: Object) -> str:
    """Return where the API serves one of Keelson's objects."""
    api, kind, metadata = found["apiVersion"], found["kind"].lower(), found["metadata"]
    namespace = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    plural = f"{kind}es" if kind.endswith("s") else f"{kind}s"
    return f"/{'apis' if '/' in api else 'api'}/{api}{namespace}/{plural}/{metadata['name']}"


def rule(group: str, resources: str, verbs: str, only: str = "") -> Object:
    """Return an RBAC rule. `resources`, `verbs` and the resource names in `only` are separated by spaces."""
    limit = {"resourceNames": only.split()} if only else {}
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split(), **limit}


def binding(name: str, role: str, kind: str, *subjects: str, role_kind: str = "ClusterRole") -> Object:
    where = {"namespace": NAMESPACE} if kind == "ServiceAccount" else {"apiGroup": RBAC}
    return manifest(
        f"{RBAC}/v1",
        f"{role_kind}Binding",
        name,
        roleRef={"apiGroup": RBAC, "kind": role_kind, "name": role},
        subjects=[{"kind": kind, "name": subject, **where} for subject in subjects],
    )


def account(
    name: str, cluster_rules: list[Object], namespace_rules: list[Object] | None = None
) -> list[Object]:
    """Return a service account with its RBAC objects, for cluster-wide rules and those of its namespace."""
    found, role = [manifest("v1", "ServiceAccount", name)], f"keelson:{name}"
    for kind, rules in (("ClusterRole", cluster_rules), ("Role", namespace_rules)):
        if rules:
            found.append(manifest(f"{RBAC}/v1", kind, role, rules=rules))
            found.append(binding(role, role, "ServiceAccount", name, role_kind=kind))
    return found


def leader_election_rules(*leases: str) -> list[Object]:
    """Return the RBAC rules for leader election on these leases. RBAC can't limit `create` to a name."""
    group = "coordination.k8s.io"
    return [rule(group, "leases", "create"), rule(group, "leases", "get update", only=" ".join(leases))]


def auth_delegation(name: str) -> list[Object]:
    """Return the bindings that let a server ask the API server to authenticate and authorise its callers."""
    reader = "extension-apiserver-authentication-reader"
    return [
        binding(f"keelson:{name}:auth-delegator", "system:auth-delegator", "ServiceAccount", name),
        binding(f"keelson:{name}:auth-reader", reader, "ServiceAccount", name, role_kind="Role"),
    ]


def config_map(name: str, files: dict[str, str]) -> Object:
    """Return a ConfigMap whose name ends in a hash of its content.

    Pods therefore restart when the content changes, and keep the old ConfigMap until they do.
    """
    digest = hashlib.sha256(to_yaml(files).encode()).hexdigest()[:8]
    return manifest("v1", "ConfigMap", f"{name}-{digest}", data=files)
