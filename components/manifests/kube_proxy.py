"""Builds kube-proxy. It reaches the API through the node's local proxy, as no Service works before it."""

from ..protocol import kubeconfig, layout
from ..render.documents import ordered, to_yaml
from ..render.mirrors import mirrored
from ..spec.kubelet.settings import merged
from ..spec.models.cluster import ClusterSpec
from ..spec.versions import component_gates
from .objects import ACCOUNT_FILES, Object, binding, config_map, manifest
from .workloads import daemon_set, field_variable, resources

FOLDER = "/var/lib/kube-proxy"


def image(spec: ClusterSpec) -> str:
    return f"registry.k8s.io/kube-proxy:v{spec.kubernetes_version}"


def objects(spec: ClusterSpec) -> list[Object]:
    files = config_map("kube-proxy", _files(spec))
    container = {
        "name": "kube-proxy",
        "image": mirrored(spec, image(spec)),
        "command": [
            "/usr/local/bin/kube-proxy",
            f"--config={FOLDER}/config.yaml",
            "--hostname-override=$(NODE)",
        ],
        "env": [field_variable("NODE", "spec.nodeName")],
        "securityContext": {"privileged": True},
        "resources": resources({"requests": {"cpu": "50m"}}, spec.kube_proxy.resources),
        "readinessProbe": {"httpGet": {"path": "/livez", "port": 10256}, "periodSeconds": 3},
        "volumeMounts": [{"name": "config", "mountPath": FOLDER, "readOnly": True}],
    }
    pod = {
        "hostNetwork": True,
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": files["metadata"]["name"]}}],
    }
    return [
        manifest("v1", "ServiceAccount", "kube-proxy"),
        binding("keelson:kube-proxy", "system:node-proxier", "ServiceAccount", "kube-proxy"),
        files,
        daemon_set("kube-proxy", pod),
    ]


def _files(spec: ClusterSpec) -> dict[str, str]:
    config: Object = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": "nftables",
        "clientConnection": {"kubeconfig": f"{FOLDER}/kubeconfig"},
        "conntrack": {"maxPerCore": 0},  # leaves the table at the size that the kernel chose for the memory
        "featureGates": component_gates(spec, "kube-proxy"),
    }
    if spec.kube_proxy.metrics.enabled:
        config["metricsBindAddress"] = "0.0.0.0:10249"
    # VPC pods have no range of their own, and need none: every node can route to them. Telling them by
    # their interface's name instead breaks the nftables mode of 1.33.
    if spec.network.plugin != "vpc":
        config["clusterCIDR"] = str(spec.network.pod_cidr)
    server = {
        "server": f"https://127.0.0.1:{layout.API_PROXY_PORT}",
        "certificate-authority": f"{ACCOUNT_FILES}/ca.crt",
    }
    access = kubeconfig.document("here", server, {"tokenFile": f"{ACCOUNT_FILES}/token"})
    return {
        "config.yaml": to_yaml(merged(config, ordered(spec.kube_proxy.config))),
        "kubeconfig": to_yaml(access),
    }
