"""Imports the settings of the kubelet and the control plane, which kOps mostly names after their flags."""

import re
from typing import Any

from ..spec.checks.flags import names_a_file, unavailable
from ..spec.findings import join
from ..spec.readers.secrets import holds_credential, how_to_set
from ..spec.tables import table
from ..spec.versions import release
from .cloud_config import asset_at, asset_text, use_asset
from .draft import Draft
from .ledger import Field, Kind, Location
from .manifest import Manifest

_KUBELET_RENAMES = {
    "logLevel": "logging.verbosity",
    "logFormat": "logging.format",
    "volumePluginDirectory": "volumePluginDir",
    "experimentalAllowedUnsafeSysctls": "allowedUnsafeSysctls",
    "authenticationTokenWebhookCacheTtl": "authentication.webhook.cacheTTL",
    "eventQPS": "eventRecordQPS",
    "memorySwapBehavior": "memorySwap.swapBehavior",
    "crashLoopBackOffMaxContainerRestartPeriod": "crashLoopBackOff.maxContainerRestartPeriod",
}
_KUBELET_FIXED_VALUES = {
    "anonymousAuth": False,
    "authenticationTokenWebhook": True,
    "authorizationMode": "Webhook",
}
_KUBELET_PAIRS = ("evictionHard", "evictionSoft", "evictionSoftGracePeriod", "evictionMinimumReclaim")
_FLAG_RENAMES = {
    "logLevel": "v",
    "logFormat": "logging-format",
    "enableProfiling": "profiling",
    "enableContentionProfiling": "contention-profiling",
    "compactionInterval": "etcd-compaction-interval",
    "requestheaderExtraHeaderPrefixes": "requestheader-extra-headers-prefix",
    "concurrentHorizontalPodAustoscalerSyncs": "concurrent-horizontal-pod-autoscaler-syncs",
    "experimentalClusterSigningDuration": "cluster-signing-duration",
    "leaderElectRenewDeadlineDuration": "leader-elect-renew-deadline",
    "authenticationConfigFile": "authentication-config",
    "qps": "kube-api-qps",
    "burst": "kube-api-burst",
    **dict.fromkeys(("admissionControl", "appendAdmissionPlugins"), "enable-admission-plugins"),
}
_COMPONENTS = (
    ("kubeAPIServer", "kubeApiServer", "kube-apiserver"),
    ("kubeControllerManager", "kubeControllerManager", "kube-controller-manager"),
    ("kubeScheduler", "kubeScheduler", "kube-scheduler"),
)


def _carry_gates(gates: Field, target: Location, draft: Draft) -> None:
    for name, gate in gates.entries().items():
        draft.put((*target, "featureGates", name), gate.choice("false", "true") == "true", gate)


def _kubelet_value(name: str, field: Field) -> Any:
    if name in _KUBELET_PAIRS and isinstance(field.value, str):
        pairs = (
            re.split("[<=]", pair.strip(), maxsplit=1) for pair in field.value.split(",") if pair.strip()
        )
        return {pair[0]: pair[-1] for pair in pairs}
    if name in ("enforceNodeAllocatable", "clusterDNS") and isinstance(field.value, str):
        return field.value.split(",")
    return field.value


def carry_kubelet(kubelet: Field, target: Location, draft: Draft) -> None:
    names = {name.lower(): name for known in table("kubelet").values() for name in known}
    for key, field in kubelet.entries().items():
        name = _KUBELET_RENAMES.get(key) or names.get(key.lower())
        if key in _KUBELET_FIXED_VALUES and field.value == _KUBELET_FIXED_VALUES[key]:
            field.needs_no_setting("kubelets always authenticate and authorise their callers")
        elif key in _KUBELET_FIXED_VALUES:
            field.omit("kubelets always authenticate and authorise their callers")
        elif key in ("taints", "nodeLabels"):
            continue  # they become the groups'
        elif key == "featureGates":
            _carry_gates(field, target, draft)
        elif name and field and key not in ("logging", "authentication", "memorySwap", "crashLoopBackOff"):
            draft.put((*target, *name.split(".")), _kubelet_value(name, field), field)
            field.use_all()


def flag_value(field: Field) -> str:
    if isinstance(field.value, dict):
        return ",".join(f"{key}={item.text()}" for key, item in field.entries().items())
    return ",".join(item.text() for item in field.each()) if isinstance(field.value, list) else field.text()


def _carry_file(manifest: Manifest, path: Field, target: Location, draft: Draft) -> None:
    """Import the file that a flag names. The new cluster's secrets are its owner's to set."""
    if not (asset := asset_at(manifest, path)):
        path.omit(f"names a file that is not among fileAssets; give its content in {join('', *target)}")
        return
    use_asset(asset, path)
    if holds_credential(asset_text(asset)) or target[-1] == "token-auth-file":
        fix = f"store it with {how_to_set()}, and set {join('', *target)} to {{secret: NAME}}"
        path.note(f"its file holds a credential, so it is left out; {fix}", Kind.CHECK)
    else:
        draft.put(target, asset_text(asset), path)


def _carry_flags(manifest: Manifest, settings: Field, target: str, component: str, draft: Draft) -> None:
    flags = {flag for known in table("flags").values() for flag in known[component]}
    by_letters = {flag.replace("-", ""): flag for flag in flags}
    admission = []
    for key, field in (settings.entries() | settings["leaderElection"].entries()).items():
        flag = _FLAG_RENAMES.get(key) or by_letters.get(key.lower(), "")
        if flag not in flags or key == "featureGates" or field.location in field.ledger.fully_used:
            continue
        if not flag_value(field):
            continue
        if flag == "enable-admission-plugins":
            admission.append(field)
        elif names_a_file(flag) and not unavailable(
            flag, component, release(draft.get("kubernetesVersion") or "1.34.0")
        ):
            _carry_file(manifest, field, (target, "configFiles", flag), draft)
        else:
            draft.put((target, "extraArgs", flag), flag_value(field), field)
        field.use_all()
    if admission:
        plugins = dict.fromkeys(",".join(map(flag_value, admission)).split(","))
        draft.put((target, "extraArgs", "enable-admission-plugins"), ",".join(plugins), *admission)


def carry_components(manifest: Manifest, draft: Draft) -> None:
    """Import flags and feature gates. Run it after the steps that map some flags to dedicated settings."""
    spec = manifest.spec
    for key, target, component in _COMPONENTS:
        _carry_flags(manifest, spec[key], target, component, draft)
        _carry_gates(spec[key]["featureGates"], (target,), draft)
    for document in manifest.of_kind("KubeSchedulerConfiguration"):
        draft.put("kubeScheduler.configFiles.config", document.value, document)
        document.use_all()
    _carry_gates(spec["kubeProxy"]["featureGates"], ("kubeProxy",), draft)
    carry_kubelet(spec["kubelet"], ("kubelet",), draft)
