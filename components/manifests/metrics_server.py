"""Builds metrics-server, which verifies each kubelet's certificate against the cluster's CA."""

from .addon import Addon, Site
from .objects import ACCOUNT_FILES, NAMESPACE, RBAC, READ, Object, account, auth_delegation, manifest, rule
from .workloads import UNPRIVILEGED, container, deployment, probe, replicas

NAME = "metrics-server"
GROUP, VERSION = "metrics.k8s.io", "v1beta1"
PORT = 10250


def _objects(site: Site) -> list[Object]:
    flags = [
        "--cert-dir=/tmp",
        f"--secure-port={PORT}",
        f"--kubelet-certificate-authority={ACCOUNT_FILES}/ca.crt",
        "--kubelet-preferred-address-types=InternalIP",
        "--kubelet-use-node-status-port",
        "--metric-resolution=15s",
    ]
    server = container(
        NAME,
        site.image(NAME),
        flags,
        "50m",
        "200Mi",
        livenessProbe=probe("/livez", PORT, "HTTPS"),
        readinessProbe=probe("/readyz", PORT, "HTTPS", failures=3),
        volumeMounts=[{"name": "tmp", "mountPath": "/tmp"}],
    )
    pod = {
        "securityContext": UNPRIVILEGED,
        "containers": [server],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    service = {"selector": {"k8s-app": NAME}, "ports": [{"name": "https", "port": 443, "targetPort": PORT}]}
    return [
        *account(NAME, [rule("", "nodes/metrics", "get"), rule("", "nodes pods", READ)]),
        *auth_delegation(NAME),
        *deployment(site.spec, NAME, pod, replicas(site.spec)),
        manifest("v1", "Service", NAME, spec=service),
        *_api(),
    ]


def _api() -> list[Object]:
    registration = {
        "group": GROUP,
        "version": VERSION,
        "service": {"name": NAME, "namespace": NAMESPACE},
        "insecureSkipTLSVerify": True,  # each pod signs a certificate for itself as it starts
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    rules = [rule(GROUP, "nodes pods", READ)]
    readers = manifest(f"{RBAC}/v1", "ClusterRole", "keelson:metrics-reader", rules=rules)
    readers["metadata"]["labels"] = {f"{RBAC}/aggregate-to-view": "true"}
    return [
        readers,
        manifest("apiregistration.k8s.io/v1", "APIService", f"{VERSION}.{GROUP}", spec=registration),
    ]


ADDON = Addon(NAME, (NAME,), _objects)
