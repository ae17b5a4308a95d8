"""Imports the settings of CoreDNS, kube-proxy and the add-ons."""

import re

from .components import flag_value
from .draft import Draft
from .ledger import Field, Location
from .manifest import Manifest

_RESOURCES = {
    "cpuRequest": ("requests", "cpu"),
    "cpuLimit": ("limits", "cpu"),
    "memoryRequest": ("requests", "memory"),
    "memoryLimit": ("limits", "memory"),
}
_KUBE_PROXY = {
    "conntrackMaxPerCore": "conntrack.maxPerCore",
    "conntrackMin": "conntrack.min",
    "logLevel": "logging.verbosity",
}
# kOps names these after their flags.
_FLAGS = {
    "clusterAutoscaler": (
        "balanceSimilarNodeGroups expander ignoreDaemonsetsUtilization maxNodeProvisionTime "
        "newPodScaleUpDelay scaleDownDelayAfterAdd scaleDownUnneededTime scaleDownUnreadyTime "
        "scaleDownUtilizationThreshold "
        "skipNodesWithCustomControllerPods skipNodesWithLocalStorage skipNodesWithSystemPods"
    ),
    "cloudControllerManager": "concurrentNodeSyncs",
}
_ADDONS = {
    "cloudControllerManager": "cloudController",
    "clusterAutoscaler": "clusterAutoscaler",
    "metricsServer": "metricsServer",
}


def _carry_resources(settings: Field, target: Location, draft: Draft) -> None:
    for key, steps in _RESOURCES.items():
        draft.copy((*target, "resources", *steps), settings[key])


def _carry_dns(dns: Field, draft: Draft) -> None:
    if dns["provider"].text() == "CoreDNS":
        dns["provider"].needs_no_setting("the cluster's DNS is always CoreDNS")
    for domain, servers in dns["stubDomains"].entries().items():
        draft.copy_texts(("coreDns", "stubDomains", domain), servers)
    draft.copy_texts("coreDns.upstreams", dns["upstreamNameservers"])
    draft.copy("coreDns.replicas", dns["replicas"])
    _carry_resources(dns, ("coreDns",), draft)


def _carry_kube_proxy(proxy: Field, draft: Draft) -> None:
    if proxy["enabled"].boolean():
        proxy["enabled"].needs_no_setting("kube-proxy always runs")
    for key, target in _KUBE_PROXY.items():
        draft.copy(f"kubeProxy.config.{target}", proxy[key])
    if proxy["metricsBindAddress"].text() in ("0.0.0.0", "0.0.0.0:10249"):
        draft.put("kubeProxy.metrics.enabled", True, proxy["metricsBindAddress"])
    _carry_resources(proxy, ("kubeProxy",), draft)


def _carry_addon(key: str, settings: Field, target: Location, draft: Draft) -> None:
    _carry_resources(settings, target, draft)
    for name, field in settings.entries().items():
        if name.lower() in _FLAGS.get(key, "").lower().split():
            spelling = next(known for known in _FLAGS[key].split() if known.lower() == name.lower())
            flag = re.sub("[A-Z]", lambda capital: f"-{capital[0].lower()}", spelling)
            if flag == "expander" and "priority" in field.text():
                field.omit("needs the ConfigMap that kOps made; make it, and set the flag in extraArgs")
            else:
                draft.put((*target, "extraArgs", flag), flag_value(field), field)
    if tag := re.fullmatch(r"registry\.k8s\.io/[\w/-]+:v(\d+\.\d+\.\d+)", settings["image"].text()):
        draft.put((*target, "version"), tag[1], settings["image"])


def carry_programs(manifest: Manifest, draft: Draft) -> None:
    """Run this after the add-ons have been turned on."""
    _carry_dns(manifest.spec["kubeDNS"], draft)
    _carry_kube_proxy(manifest.spec["kubeProxy"], draft)
    for key, name in _ADDONS.items():
        if draft.get(("addons", name, "enabled")):
            _carry_addon(key, manifest.spec[key], ("addons", name), draft)
