"""Builds Keelson's Deployments and DaemonSets: where their pods run, their confinement and AWS roles."""

from ..render.bucket_config import ROLE_LABELS
from ..render.names import Names
from ..render.proxy import proxy_variables
from ..spec.kubelet.settings import merged
from ..spec.models.cluster import ClusterSpec
from ..spec.readers.units import amount
from ..spec.topology import Role
from .identity import AUDIENCE, role_arn
from .objects import NAMESPACE, Object, manifest

TOKEN_FOLDER = "/var/run/secrets/aws"
CONFINED = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}
UNPRIVILEGED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "runAsGroup": 1000,
    "fsGroup": 1000,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def tolerations(spec: ClusterSpec) -> list[Object]:
    """Return tolerations that leave a pod somewhere to run, and to move to, even if all nodes are tainted."""
    workers = [group for group in spec.node_groups.values() if group.min_size]
    hosts = [spec.masters, *(workers if all(group.taints for group in workers) else [])]
    keys = [*ROLE_LABELS.values(), *(taint.key for host in hosts for taint in host.taints)]
    return [{"key": key, "operator": "Exists"} for key in dict.fromkeys(keys)]


def replicas(spec: ClusterSpec) -> int:
    """Return how many pods a controller gets: two if there are several masters, or else one."""
    return min(spec.masters.count, 2)


def container(name: str, image: str, args: list[str], cpu: str, memory: str, **more: object) -> Object:
    """Return a container with requests but no limits, since a controller's needs grow with the cluster."""
    requests = {"requests": {"cpu": cpu, "memory": memory}}
    fixed = {"resources": requests, "securityContext": CONFINED}
    return {"name": name, "image": image, "args": args, **fixed, **more}


def resources(own: Object, chosen: Object) -> Object:
    """Merge the stack's requests and limits over Keelson's, which give way where the two would clash."""
    found = merged(own, chosen)
    for kind, limit in found.get("limits", {}).items():
        if amount(request := found["requests"].get(kind, "0")) > amount(limit):
            is_limit_chosen = kind in chosen.get("limits", {})
            found = merged(
                found, {"requests": {kind: limit}} if is_limit_chosen else {"limits": {kind: request}}
            )
    return found


def probe(path: str, port: int, scheme: str = "HTTP", failures: int = 6) -> Object:
    request = {"path": path, "port": port, "scheme": scheme}
    return {"httpGet": request, "timeoutSeconds": 10, "failureThreshold": failures}


def field_variable(name: str, path: str) -> Object:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def deployment(
    spec: ClusterSpec, name: str, pod: Object, count: int, app: str = "", annotations: Object | None = None
) -> list[Object]:
    """Return a Deployment and its disruption budget.

    The budget lets a drain move one pod at a time, and never makes it wait for a broken pod.
    """
    labels = {"k8s-app": app or name}
    selector = {"matchLabels": labels}
    apart = {
        "weight": 100,
        "podAffinityTerm": {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"},
    }
    spread = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [apart]}}
    placed = pod | {
        "priorityClassName": "system-cluster-critical",
        "serviceAccountName": name,
        "affinity": spread | pod.get("affinity", {}),
        "tolerations": tolerations(spec),
    }
    annotations = dict(annotations or {})
    if any("emptyDir" in volume for volume in pod["volumes"]):  # which would keep the autoscaler off its node
        annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "true"
    template = {
        "metadata": {"labels": labels, **({"annotations": annotations} if annotations else {})},
        "spec": placed,
    }
    pods = {"replicas": count, "selector": selector, "template": template}
    budget = {"maxUnavailable": 1, "selector": selector, "unhealthyPodEvictionPolicy": "AlwaysAllow"}
    return [
        manifest("apps/v1", "Deployment", name, spec=pods),
        manifest("policy/v1", "PodDisruptionBudget", name, spec=budget),
    ]


def daemon_set(name: str, pod: Object) -> Object:
    labels = {"k8s-app": name}
    cluster_rules = {
        "priorityClassName": "system-node-critical",
        "serviceAccountName": name,
        "tolerations": [{"operator": "Exists"}],
    }
    daemons = {
        "selector": {"matchLabels": labels},
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "25%"}},
        "template": {"metadata": {"labels": labels}, "spec": cluster_rules | pod},
    }
    return manifest("apps/v1", "DaemonSet", name, spec=daemons)


def aws_pod(
    spec: ClusterSpec, names: Names, account: str, containers: list[Object], volumes: list[Object]
) -> Object:
    """Return a pod spec whose first container assumes the service account's IAM role.

    The pod prefers masters, where fewer workloads could reach its token.
    """
    variables = {
        "AWS_ROLE_ARN": role_arn(names, NAMESPACE, account),
        "AWS_WEB_IDENTITY_TOKEN_FILE": f"{TOKEN_FOLDER}/token",
        "AWS_REGION": names.region,
        "AWS_STS_REGIONAL_ENDPOINTS": "regional",
        "AWS_EC2_METADATA_DISABLED": "true",  # out of a pod's reach: each try would have to time out
        **proxy_variables(spec),
    }
    first, *others = containers
    mount = {"name": "aws-token", "mountPath": TOKEN_FOLDER, "readOnly": True}
    first = first | {
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "volumeMounts": [*first.get("volumeMounts", []), mount],
    }
    token = {"serviceAccountToken": {"audience": AUDIENCE, "expirationSeconds": 3600, "path": "token"}}
    on_masters = {"matchExpressions": [{"key": ROLE_LABELS[Role.MASTER], "operator": "Exists"}]}
    preferred = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": on_masters}]
    }
    return {
        "affinity": {"nodeAffinity": preferred},
        "securityContext": UNPRIVILEGED,
        "containers": [first, *others],
        "volumes": [*volumes, {"name": "aws-token", "projected": {"sources": [token]}}],
    }
