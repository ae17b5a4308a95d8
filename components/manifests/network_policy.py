"""Builds kube-network-policies, which judges the first packet of each connection that a policy covers."""

from .addon import Addon, Site
from .objects import Object, account, rule
from .workloads import container, daemon_set, field_variable

NAME = "kube-network-policies"
METRICS_PORT = 9080
# containerd tells it of a pod's address there, before the pod runs.
_SHARED = {"nri": "/var/run/nri", "netns": "/var/run/netns"}


def _objects(site: Site) -> list[Object]:
    flags = [
        "--hostname-override=$(NODE)",
        "--fail-open=false",  # or policies would lapse whenever its pod is down
        f"--metrics-bind-address=127.0.0.1:{METRICS_PORT}",
    ]
    metrics = {"host": "127.0.0.1", "port": METRICS_PORT, "path": "/metrics"}
    engine = container(
        NAME,
        site.image(NAME),
        flags,
        "50m",
        "50Mi",
        command=["/bin/netpol"],
        env=[field_variable("NODE", "spec.nodeName")],
        securityContext={"privileged": True},
        readinessProbe={"httpGet": metrics},
        volumeMounts=[
            {"name": name, "mountPath": path, "mountPropagation": "HostToContainer"}
            for name, path in _SHARED.items()
        ],
    )
    volumes = [
        {"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}
        for name, path in _SHARED.items()
    ]
    reads = [
        rule("", "namespaces pods", "list watch"),
        rule("networking.k8s.io", "networkpolicies", "list watch"),
    ]
    pod = {"hostNetwork": True, "containers": [engine], "volumes": volumes}
    return [*account(NAME, reads), daemon_set(NAME, pod)]


ADDON = Addon(NAME, (NAME,), _objects)
