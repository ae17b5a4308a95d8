"""Checks the settings of etcd, CoreDNS, the add-ons and the network plugin against each other."""

from collections.abc import Iterator
from typing import Any

from ..addresses import cluster_dns
from ..findings import Report, join
from ..models.cluster import ClusterSpec
from ..readers.component_fields import MAX_NAME_SERVERS
from ..readers.names import is_within
from ..readers.units import amount, seconds
from ..topology import etcd_clusters
from .unused import warn_unused

# The charts' values that the rest of the cluster relies on, with what to do instead.
_OWNED_VALUES = {
    "cilium": {
        "ipam.mode": "pods get addresses from network.podCidr",
        "routingMode": "the VPC has no routes for pods",
        "kubeProxyReplacement": "kube-proxy always runs",
        "k8sServiceHost": "nodes reach the API through their own proxy",
        "k8sServicePort": "nodes reach the API through their own proxy",
    },
    "calico": {
        "installation.cni.type": "pods get addresses from network.podCidr",
        "installation.calicoNetwork.ipPools": "set network.podCidr and network.nodeCidrMaskSize",
        "installation.calicoNetwork.linuxDataplane": "it must match kube-proxy's mode",
        "installation.registry": "set mirrors.images",
        "manageCRDs": "they are a release of their own",
    },
}
_PLUGIN_MAJORS = {"cilium": "1", "calico": "3"}
# Flags by which an add-on finds its cluster, its role's resources or its peers.
_OWNED_FLAGS = (
    "cloud-config cloud-provider cluster-name endpoint hostname-override k8s-tag-cluster-id secure-port"
)


def _check_etcd(spec: ClusterSpec, report: Report) -> None:
    options = spec.etcd.options
    beat, election = options.get("heartbeat-interval", 100), options.get("election-timeout", 1000)
    if 5 * beat > election:
        key = "election-timeout" if "election-timeout" in options else "heartbeat-interval"
        message = f"etcd exits unless election-timeout ({election}) is five times heartbeat-interval ({beat})"
        report.error(join("etcd.options", key), message, ["etcd.options"])
    for name, cluster in etcd_clusters(spec).items():
        if 2 * options.get("quota-backend-bytes", 0) > cluster.volume_size << 30:
            message = f"needs twice that on the volume, to defragment; raise etcd.{name}.volumeSize"
            report.error("etcd.options.quota-backend-bytes", message, [f"etcd.{name}.volumeSize"])


def _check_dns(spec: ClusterSpec, report: Report) -> None:
    dns, network = spec.core_dns, spec.network
    lists = {join("coreDns.stubDomains", domain): servers for domain, servers in dns.stub_domains.items()}
    for domain in dns.stub_domains:
        if domain == network.cluster_domain or is_within(domain, f"svc.{network.cluster_domain}"):
            report.error(join("coreDns.stubDomains", domain), "would take Services' names away from CoreDNS")
    for path, servers in (lists | {"coreDns.upstreams": dns.upstreams}).items():
        own = servers and network.service_cidr.prefixlen < 29 and str(cluster_dns(network))
        if any(server.partition(":")[0] == own for server in servers):
            report.error(path, f"{own} is CoreDNS itself, so a query would go round in a circle")
    if len(dns.upstreams) > MAX_NAME_SERVERS:
        report.error(
            "coreDns.upstreams", f"must list up to {MAX_NAME_SERVERS} servers, not {len(dns.upstreams)}"
        )
    if dns.replicas == 1:
        report.warn("coreDns.replicas", "is 1, so no name resolves while its node is drained or down")


def _check_resources(path: str, resources: dict[str, Any], report: Report) -> None:
    for kind, limit in resources.get("limits", {}).items():
        if amount(resources.get("requests", {}).get(kind, "0")) > amount(limit):
            report.error(
                f"{path}.limits.{kind}", f"must be at least the request, {resources['requests'][kind]}"
            )
        elif kind == "memory" and amount(limit) < 16 << 20:
            report.error(
                f"{path}.limits.memory", f"{limit} is too little for any pod; did you mean {limit}Mi?"
            )


def _paths_in(values: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        yield prefix + key
        yield from _paths_in(value, f"{prefix}{key}.") if isinstance(value, dict) else ()


def _check_plugin(spec: ClusterSpec, report: Report) -> None:
    network, using = spec.network, ["network.plugin"]
    if network.plugin not in _OWNED_VALUES:
        for key, value in (
            ("pluginVersion", network.plugin_version),
            ("pluginValues", network.plugin_values),
        ):
            if value:
                report.warn(f"network.{key}", f"has no effect while the plugin is {network.plugin}", using)
        return
    if network.plugin_version and network.plugin_version.split(".")[0] != _PLUGIN_MAJORS[network.plugin]:
        report.error("network.pluginVersion", f"is no version of {network.plugin}", using)
    for path in _paths_in(network.plugin_values):
        if why := _OWNED_VALUES[network.plugin].get(path):
            report.error(f"network.pluginValues.{path}", f"is set by Keelson: {why}", using)


def _check_addons(spec: ClusterSpec, report: Report) -> None:
    for name, addon in spec.addons:
        path = f"addons.{type(spec.addons).model_fields[name].alias}"
        if not addon.enabled:
            warn_unused(path, addon, f"{path}.enabled is false", f"{path}.enabled", report)
        _check_resources(f"{path}.resources", addon.resources, report)
        for flag in addon.extra_args.keys() & _OWNED_FLAGS.split():
            report.error(join(path, "extraArgs", flag), "is set by Keelson: the add-on's pods rely on it")
        follows_kubernetes = name in ("cloud_controller", "cluster_autoscaler")
        minor = spec.kubernetes_version.rpartition(".")[0]
        if follows_kubernetes and addon.version and not addon.version.startswith(f"{minor}."):
            report.warn(
                f"{path}.version", f"is made for another Kubernetes than {minor}", ["kubernetesVersion"]
            )
    if spec.addons.network_policy.enabled and spec.network.plugin in _OWNED_VALUES:
        message = f"{spec.network.plugin} enforces NetworkPolicy itself; remove it"
        report.error("addons.networkPolicy.enabled", message, ["network.plugin"])


def check_components(spec: ClusterSpec, report: Report) -> None:
    _check_etcd(spec, report)
    _check_dns(spec, report)
    _check_plugin(spec, report)
    _check_addons(spec, report)
    _check_resources("coreDns.resources", spec.core_dns.resources, report)
    _check_resources("kubeProxy.resources", spec.kube_proxy.resources, report)
    periods = spec.kube_proxy.config.get("nftables", {})
    if seconds(periods.get("minSyncPeriod", "1s")) > seconds(periods.get("syncPeriod", "30s")):
        report.error(
            "kubeProxy.config.nftables", "kube-proxy exits if minSyncPeriod is longer than syncPeriod"
        )
    addresses = spec.kube_proxy.config.get("nodePortAddresses", [])
    if "primary" in addresses and len(addresses) > 1:
        report.error("kubeProxy.config.nodePortAddresses", "takes either primary or ranges")
