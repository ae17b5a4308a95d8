"""Builds the API server's audit policy, and the flags and volumes that go with it."""

from typing import Any

from ..protocol.layout import AUDIT_LOG_FOLDER as LOG_FOLDER
from ..protocol.machine_files import AUDIT_POLICY
from ..spec.models.trust import AuditLogSpec

POLICY_FOLDER = AUDIT_POLICY.rpartition("/")[0]
LOG_FILE = f"{LOG_FOLDER}/audit.log"

_WRITES = ["create", "update", "patch", "delete", "deletecollection"]
_CREDENTIALS = [
    {"group": "", "resources": ["secrets", "configmaps", "serviceaccounts/token"]},
    {"group": "authentication.k8s.io", "resources": ["tokenreviews"]},
]


def audit_policy(audit: AuditLogSpec) -> dict[str, Any]:
    """Return the audit Policy. The first rule that matches decides, so the stack's rules come first."""
    leases = [{"group": "coordination.k8s.io", "resources": ["leases"]}]
    controllers = ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"]
    own = [
        {"level": "None", "nonResourceURLs": ["/healthz*", "/livez*", "/readyz*", "/version"]},
        {"level": "None", "userGroups": ["system:nodes"], "resources": leases},
        {"level": "None", "users": controllers, "resources": leases},
        {"level": "Metadata", "resources": _CREDENTIALS},  # their bodies would put secrets in the log
        {"level": "RequestResponse", "verbs": _WRITES, "resources": [{"group": "rbac.authorization.k8s.io"}]},
        {"level": "Metadata"},
    ]
    return {
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [*audit.rules, *own],
    }


def audit_flags(audit: AuditLogSpec) -> dict[str, str]:
    return {
        "audit-policy-file": AUDIT_POLICY,
        "audit-log-path": LOG_FILE,
        "audit-log-maxage": str(audit.max_age_days),
        "audit-log-maxbackup": str(audit.max_files),
        "audit-log-maxsize": str(audit.max_size_mb),
    }


def audit_volumes() -> list[dict[str, Any]]:
    return [
        {"name": "audit-policy", "hostPath": POLICY_FOLDER, "mountPath": POLICY_FOLDER, "readOnly": True},
        {
            "name": "audit-log",
            "hostPath": LOG_FOLDER,
            "mountPath": LOG_FOLDER,
            "pathType": "DirectoryOrCreate",
        },
    ]
