"""Builds CoreDNS and its Service."""

from ..render.mirrors import mirrored
from ..spec.addresses import cluster_dns
from ..spec.models.cluster import ClusterSpec
from ..spec.versions import release
from .objects import Object, account, config_map, manifest, rule
from .workloads import CONFINED, UNPRIVILEGED, deployment, resources

NAME, APP = "coredns", "kube-dns"
RESOURCES = {"requests": {"cpu": "100m", "memory": "70Mi"}, "limits": {"memory": "340Mi"}}
PORTS = [("dns", 53, "UDP"), ("dns-tcp", 53, "TCP"), ("metrics", 9153, "TCP")]


def image(spec: ClusterSpec) -> str:
    return release(spec.kubernetes_version).coredns_image


def objects(spec: ClusterSpec) -> list[Object]:
    files = config_map("coredns", {"Corefile": _corefile(spec)})
    pod = {
        "dnsPolicy": "Default",
        "securityContext": UNPRIVILEGED
        | {"sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "53"}]},
        "containers": [_container(spec)],
        "volumes": [{"name": "config", "configMap": {"name": files["metadata"]["name"]}}],
    }
    reads = [
        rule("", "endpoints services pods namespaces", "list watch"),
        rule("discovery.k8s.io", "endpointslices", "list watch"),
    ]
    service = {
        "clusterIP": str(cluster_dns(spec.network)),
        "selector": {"k8s-app": APP},
        "ports": [{"name": name, "port": port, "protocol": protocol} for name, port, protocol in PORTS],
    }
    return [
        *account("coredns", reads),
        files,
        *deployment(spec, NAME, pod, spec.core_dns.replicas or 2, app=APP),
        manifest("v1", "Service", APP, spec=service),
    ]


def _container(spec: ClusterSpec) -> Object:
    return {
        "name": "coredns",
        "image": mirrored(spec, image(spec)),
        "args": ["-conf", "/etc/coredns/Corefile"],
        "ports": [
            {"name": name, "containerPort": port, "protocol": protocol} for name, port, protocol in PORTS
        ],
        "resources": resources(RESOURCES, spec.core_dns.resources),
        "livenessProbe": {
            "httpGet": {"path": "/health", "port": 8080},
            "failureThreshold": 5,
            "timeoutSeconds": 5,
        },
        "readinessProbe": {
            "httpGet": {"path": "/ready", "port": 8181},
            "periodSeconds": 2,
            "timeoutSeconds": 2,
        },
        # The program's file has this capability, and won't start if it is dropped.
        "securityContext": CONFINED | {"capabilities": {"add": ["NET_BIND_SERVICE"], "drop": ["ALL"]}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns", "readOnly": True}],
    }


def _corefile(spec: ClusterSpec) -> str:
    """Write the Corefile, for whose format there is no library. Its names and addresses have been checked."""
    domain, dns = spec.network.cluster_domain, spec.core_dns
    plugins = [
        "errors",
        "health {\n        lameduck 5s\n    }",
        "ready",
        f"kubernetes {domain} in-addr.arpa ip6.arpa {{\n        pods insecure\n"
        "        fallthrough in-addr.arpa ip6.arpa\n    }",
        "prometheus :9153",
        f"forward . {' '.join(dns.upstreams) or '/etc/resolv.conf'}",
        "cache 30",
        "loop",
        "loadbalance",
    ]
    zones = {".": plugins} | {
        zone: ["errors", "prometheus :9153", f"forward . {' '.join(servers)}", "cache 30"]
        for zone, servers in sorted(dns.stub_domains.items())
    }
    return "".join(
        f"{zone}:53 {{\n" + "".join(f"    {line}\n" for line in lines) + "}\n"
        for zone, lines in zones.items()
    )
