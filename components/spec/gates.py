"""Works out which feature gates are on, and checks that each component can run with them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .findings import Report, join, suggestion
from .models.cluster import ClusterSpec
from .tables import table
from .versions import Release, release, releases, why_missing

CONTAINERD = "1.7"  # Debian 13's
_NEEDS_CONTAINERD = {
    "ImageVolume": "2.1",
    "KubeletCgroupDriverFromCRI": "2.0",
    "RecursiveReadOnlyMounts": "2.0",
    "SupplementalGroupsPolicy": "2.0",
    "UserNamespacesHostNetworkSupport": "2.0",
    "UserNamespacesSupport": "2.0",
}
_KEELSON_NEEDS = {
    "kubelet": {"RotateKubeletServerCertificate": "kubelets get their serving certificates that way"},
    "kube-proxy": {"NFTablesProxyMode": "kube-proxy runs in that mode"},
}
# From 1.35 the generated table has the dependencies. Before, each component checked a few of its own.
_EARLY_DEPENDENCIES = {
    "kube-apiserver": {
        "AuthorizeNodeWithSelectors": ["AuthorizeWithSelectors"],
        "PodCertificateRequest": ["AuthorizeNodeWithSelectors"],
        "ServiceAccountTokenNodeBinding": ["ServiceAccountTokenNodeBindingValidation"],
    },
}
# Gates whose API is off by default, with its version in each minor release where that is so.
_NEEDS_API = {
    "DynamicResourceAllocation": ("resource.k8s.io", {32: "v1beta1", 33: "v1beta1"}),
    "MultiCIDRServiceAllocator": ("networking.k8s.io", {32: "v1beta1"}),
    "MutatingAdmissionPolicy": (
        "admissionregistration.k8s.io",
        {32: "v1alpha1", 33: "v1alpha1", 34: "v1beta1", 35: "v1beta1"},
    ),
    "ClusterTrustBundle": (
        "certificates.k8s.io",
        {32: "v1alpha1", 33: "v1beta1", 34: "v1beta1", 35: "v1beta1"},
    ),
    "CoordinatedLeaderElection": (
        "coordination.k8s.io",
        {32: "v1alpha2", 33: "v1beta1", 34: "v1beta1", 35: "v1beta1"},
    ),
    "PodCertificateRequest": ("certificates.k8s.io", {34: "v1alpha1", 35: "v1beta1"}),
    "VolumeAttributesClass": ("storage.k8s.io", {32: "v1beta1", 33: "v1beta1"}),
}
# With these, the API server or the scheduler waits for the API before it serves anything.
_WAITS_FOR_API = ("DynamicResourceAllocation", "MultiCIDRServiceAllocator", "MutatingAdmissionPolicy")
_WHOLE_STAGES = {"AllAlpha": "alpha", "AllBeta": "beta"}


@dataclass(frozen=True)
class Gates:
    """One component's feature gates. `layers` has each map by its config path, and a later one wins."""

    release: Release
    layers: Mapping[str, Mapping[str, bool]]

    def _setting(self, name: str) -> tuple[str, bool] | None:
        stage = self.release.facts("gates").get(name, {}).get("stage", "")
        for key in (name, f"All{stage.title()}"):
            for path in reversed(list(self.layers)):
                if key in self.layers[path]:
                    return join(path, key), self.layers[path][key]
        return None

    def path(self, name: str) -> str | None:
        """Return the config path of the setting that decides this gate, or None if the stack has none."""
        setting = self._setting(name)
        return setting[0] if setting else None

    def paths(self, name: str) -> list[str]:
        """Return every config path at which this gate could be set."""
        return [join(path, name) for path in self.layers]

    def enabled(self, name: str) -> bool:
        gate = self.release.facts("gates").get(name)
        if gate is None:  # it has graduated and gone, or has yet to come
            return not any(name in later.facts("gates") for later in releases() if later > self.release)
        setting = self._setting(name)
        return setting[1] if setting and not gate.get("locked") else bool(gate["default"])


def _unknown(name: str, current: Release) -> str:
    if having := [other for other in releases() if name in other.facts("gates")]:
        return f"the gate {name} {why_missing(having, current)}"
    if last := table("gates")["removed"].get(name):
        return f"the gate {name} was removed after Kubernetes 1.{last}; delete it"
    hint = suggestion(name, current.facts("gates")) or "; remove it"
    return f"{name} is not a feature gate of {current}{hint}"


def _check_setting(
    path: str, name: str, on: bool, gate: dict[str, Any], component: str, report: Report
) -> None:
    if gate.get("locked"):
        state = f"{name} is locked to {str(gate['default']).lower()} in this release"
        if on != gate["default"]:
            report.error(path, f"{state}; remove it")
        else:
            report.warn(path, f"has no effect: {state}, and a later one will refuse the name")
    elif gate.get("only", component) != component:
        report.error(path, f"only {gate['only']} knows {name}; set it in that component's featureGates")


def check_runtime(spec: ClusterSpec, path: str, chosen: Mapping[str, bool], report: Report) -> None:
    """Check that the nodes' containerd and runc can do what each gate that is turned on needs."""
    for name in (name for name, on in chosen.items() if on and name in _NEEDS_CONTAINERD):
        gate = release(spec.kubernetes_version).facts("gates").get(name)
        if not gate or gate.get("locked"):
            continue
        if name.startswith("UserNamespaces"):
            lack = "needs containerd 2.0 and runc 1.2, and Debian 13 has runc 1.1; remove it"
        elif spec.containerd_version is None:
            fix = "set containerdVersion, or remove it"
            lack = f"needs containerd {_NEEDS_CONTAINERD[name]}, and Debian 13 has {CONTAINERD}; {fix}"
        else:
            continue
        (report.warn if gate["default"] else report.error)(
            join(path, name), f"{name} {lack}", ["containerdVersion"]
        )


def check_names(
    path: str, chosen: Mapping[str, bool], component: str, current: Release, report: Report
) -> None:
    """Check that the release has each of these gates, and that the component accepts its value."""
    for name, on in chosen.items():
        if gate := current.facts("gates").get(name):
            _check_setting(join(path, name), name, on, gate, component, report)
        elif name in _WHOLE_STAGES:
            report.warn(
                join(path, name), "sets many gates at once, and others with each release; name those you need"
            )
        else:
            report.error(join(path, name), _unknown(name, current))


def check_dependencies(gates: Gates, component: str, report: Report) -> None:
    """Check that no gate is off while another gate, or Keelson, needs it."""
    if not any(gates.layers.values()):
        return
    early = _EARLY_DEPENDENCIES.get(component, {}) if gates.release.minor < 35 else {}
    if (component, gates.release.minor) == ("kube-apiserver", 32):
        early = early | {"UnknownVersionInteroperabilityProxy": ["StorageVersionAPI"]}
    for name, gate in gates.release.facts("gates").items():
        for needed in gate.get("needs", early.get(name, ())):
            if gates.enabled(name) and not gates.enabled(needed):
                report.error(
                    gates.path(needed) or gates.path(name) or "featureGates",
                    f"{name} is on but needs {needed}, which is off; turn {needed} on or {name} off",
                    [*gates.paths(name), *gates.paths(needed)],
                )
    for name, why in _KEELSON_NEEDS.get(component, {}).items():
        if (path := gates.path(name)) and not gates.enabled(name):
            report.error(path, f"{name} must stay on: {why}")


def _check_apis(spec: ClusterSpec, gates: Gates, report: Report) -> None:
    served = spec.kube_api_server.extra_args.get("runtime-config", "").replace(" ", "").split(",")
    switched_on = {entry.partition("=")[0] for entry in served if not entry.endswith("=false")}
    for name, (group, versions) in _NEEDS_API.items():
        version = versions.get(gates.release.minor)
        if not (version and (path := gates.path(name)) and gates.enabled(name)):
            continue
        stage = "alpha" if "alpha" in version else "beta"
        if switched_on.isdisjoint((f"{group}/{version}", f"api/{stage}", "api/all")):
            (report.error if name in _WAITS_FOR_API else report.warn)(
                path,
                f"{name} needs an API that is off in {gates.release}; "
                f"add {group}/{version}=true to kubeApiServer.extraArgs.runtime-config",
                ["kubeApiServer.extraArgs.runtime-config"],
            )


def control_plane_gates(spec: ClusterSpec) -> dict[str, Gates]:
    own = {
        "kube-apiserver": {"kubeApiServer.featureGates": spec.kube_api_server.feature_gates},
        "kube-controller-manager": {
            "kubeControllerManager.featureGates": spec.kube_controller_manager.feature_gates
        },
        "kube-scheduler": {"kubeScheduler.featureGates": spec.kube_scheduler.feature_gates},
        "kube-proxy": {"kubeProxy.featureGates": spec.kube_proxy.feature_gates},
    }
    current = release(spec.kubernetes_version)
    return {
        name: Gates(current, {"featureGates": spec.feature_gates, **layer}) for name, layer in own.items()
    }


def check_removed_gates(spec: ClusterSpec, report: Report) -> None:
    """Report gates that every supported release has dropped. This needs no valid kubernetesVersion."""
    for gates in control_plane_gates(spec).values():
        for path, chosen in gates.layers.items():
            for name in chosen:
                is_known = any(name in other.facts("gates") for other in releases())
                if name in table("gates")["removed"] and not is_known:
                    report.error(join(path, name), _unknown(name, gates.release))


def check_gates(spec: ClusterSpec, report: Report) -> None:
    """Check the gates of the control plane and kube-proxy. The kubelet's are checked in kubelet/."""
    for component, gates in control_plane_gates(spec).items():
        for path, chosen in gates.layers.items():
            check_names(
                path, chosen, "cluster" if path == "featureGates" else component, gates.release, report
            )
            check_runtime(spec, path, chosen, report)
        check_dependencies(gates, component, report)
        if component != "kube-proxy":
            _check_apis(spec, gates, report)
