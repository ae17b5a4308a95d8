"""Checks each group's kubelet settings against the release and against each other."""

from typing import Any

from ...protocol import layout
from ..findings import Report, join, listed, suggestion
from ..flag_values import cipher_faults, hidden_metrics_faults
from ..gates import check_dependencies, check_names
from ..readers.kubelet_values import percentage
from ..readers.units import amount, seconds
from ..versions import Release, releases, why_missing
from .sources import Kubelet
from .surroundings import check_surroundings

# Fields that the kubelet refuses or ignores unless a gate is on, and the values that need no gate.
_GATED: dict[str, tuple[str, tuple[object, ...]]] = {
    "cpuManagerPolicyOptions": ("CPUManagerPolicyOptions", ()),
    "crashLoopBackOff": ("KubeletCrashLoopBackOffMax", ()),
    "enableSystemLogQuery": ("NodeLogQuery", ()),
    "imageMaximumGCAge": ("ImageMaximumGCAge", ("0s",)),
    "imagePullCredentialsVerificationPolicy": ("KubeletEnsureSecretPulledImages", ()),
    "memoryReservationPolicy": ("MemoryQoS", ("None",)),
    "memorySwap": ("NodeSwap", ()),
    "preloadedImagesVerificationAllowlist": ("KubeletEnsureSecretPulledImages", ()),
    "shutdownGracePeriod": ("GracefulNodeShutdown", ("0s",)),
    "shutdownGracePeriodByPodPriority": ("GracefulNodeShutdownBasedOnPodPriority", ()),
    "shutdownGracePeriodCriticalPods": ("GracefulNodeShutdown", ("0s",)),
    "tracing": ("KubeletTracing", ()),
}
# The kubelet can't tell zero from unset in these.
_ZERO_MEANS = {
    "cpuManagerReconcilePeriod": "10s",
    "eventBurst": "100",
    "evictionPressureTransitionPeriod": "5m",
    "fileCheckFrequency": "20s",
    "httpCheckFrequency": "20s",
    "imageMinimumGCAge": "2m",
    "kubeAPIBurst": "100",
    "nodeLeaseDurationSeconds": "40",
    "nodeStatusReportFrequency": "5m",
    "nodeStatusUpdateFrequency": "10s",
    "registryBurst": "10",
    "runtimeRequestTimeout": "2m",
    "streamingConnectionIdleTimeout": "4h",
    "syncFrequency": "1m",
    "volumeStatsAggPeriod": "1m",
}
_RESET_WITH = {"evictionHard": '"0%"', "evictionSoft": '"0%"', "kubeReserved": "0", "systemReserved": "0"}
_CLASHING_CPU_OPTIONS = (
    ("distribute-cpus-across-cores", "full-pcpus-only"),
    ("distribute-cpus-across-cores", "distribute-cpus-across-numa"),
    ("distribute-cpus-across-cores", "prefer-align-cpus-by-uncorecache"),
    ("distribute-cpus-across-numa", "prefer-align-cpus-by-uncorecache"),
)
_TAKEN_PORTS = {
    22: "SSH",
    53: "the resolver",
    **dict.fromkeys((*layout.ETCD_CLIENT_PORTS.values(), *layout.ETCD_PEER_PORTS.values()), "etcd"),
    layout.API_PORT: "the API",
    layout.API_PROXY_PORT: "the node's proxy to the API",
    10250: "the kubelet's own API",
    **dict.fromkeys((10249, 10256), "kube-proxy"),
    10257: "the controller manager",
    10259: "the scheduler",
}


def check_release(path: str, settings: dict[str, Any], current: Release, report: Report) -> None:
    """Check that the Kubernetes release has the fields and gates of one `kubelet` section."""
    for field in settings:
        if field not in current.facts("kubelet"):
            having = [other for other in releases() if field in other.facts("kubelet")]
            report.error(join(path, field), f"the field {why_missing(having, current)}")
    check_names(f"{path}.featureGates", settings.get("featureGates", {}), "kubelet", current, report)
    for fault in hidden_metrics_faults(settings.get("showHiddenMetricsForVersion", ""), current):
        report.error(f"{path}.showHiddenMetricsForVersion", fault)
    if current.minor in (33, 34) and settings.get("userNamespaces", {}).get("idsPerPod", 65536) != 65536:
        report.error(
            f"{path}.userNamespaces.idsPerPod",
            "must be 65536 before Kubernetes 1.35: the kubelet would need ids that the image doesn't assign",
        )


def _gated_fields(kubelet: Kubelet) -> None:
    for field, (gate, harmless) in _GATED.items():
        if kubelet.get(field) and kubelet.get(field) not in harmless:
            kubelet.needs_gate(field, gate)
    if kubelet.get("tracing") == {}:
        kubelet.needs_gate("tracing", "KubeletTracing")
    if kubelet.get("memoryManagerPolicy") == "Static":
        kubelet.needs_gate("memoryManagerPolicy", "MemoryManager")
    if abs(seconds(kubelet.get("cpuCFSQuotaPeriod", "100ms")) - 0.1) > 1e-10:
        kubelet.needs_gate("cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod")
    if kubelet.get("contentType") == "application/cbor":
        kubelet.needs_gate("contentType", "ClientsAllowCBOR")


def _images(kubelet: Kubelet) -> None:
    high, low = "imageGCHighThresholdPercent", "imageGCLowThresholdPercent"
    if kubelet.get(low, 80) >= kubelet.get(high, 85):
        kubelet.error(
            f"{low} ({kubelet.get(low, 80)}) must be below {high} ({kubelet.get(high, 85)}); set both",
            high,
            low,
        )
    youngest = seconds(kubelet.get("imageMinimumGCAge", "")) or 120
    if 0 < seconds(kubelet.get("imageMaximumGCAge", "")) <= youngest:
        message = f"imageMaximumGCAge must be longer than imageMinimumGCAge ({youngest:g}s)"
        kubelet.error(message, "imageMaximumGCAge", "imageMinimumGCAge")
    if kubelet.get("serializeImagePulls") and kubelet.get("maxParallelImagePulls", 1) > 1:
        message = "maxParallelImagePulls above 1 needs serializeImagePulls: false"
        kubelet.error(message, "maxParallelImagePulls", "serializeImagePulls")
    allowlist, policy = "preloadedImagesVerificationAllowlist", "imagePullCredentialsVerificationPolicy"
    if kubelet.get(allowlist) and kubelet.get(policy) != "NeverVerifyAllowlistedImages":
        kubelet.error(f"{allowlist} needs {policy}: NeverVerifyAllowlistedImages", allowlist, policy)


def _eviction(kubelet: Kubelet) -> None:
    hard, soft = kubelet.get("evictionHard"), kubelet.get("evictionSoft", {})
    for signal, threshold in soft.items():
        fields = f"evictionSoft/{signal}", f"evictionSoftGracePeriod/{signal}"
        if threshold in ("0%", "100%"):
            continue
        if kubelet.get(fields[1]) is None:
            kubelet.error(
                f"a soft threshold needs a grace period; set {join('evictionSoftGracePeriod', signal)}",
                *fields,
            )
        if _is_at_most(threshold, hard.get(signal, "0%")):
            message = f"the soft {threshold} has no effect: the hard {hard.get(signal)} comes first"
            kubelet.warn(message, fields[0], f"evictionHard/{signal}")
    for field in ("evictionHard", "evictionSoft"):
        for signal in kubelet.get(field, {}):
            if signal.startswith("containerfs."):
                kubelet.warn(
                    "has no effect: the kubelet derives it from nodefs or imagefs", f"{field}/{signal}"
                )


def _is_at_most(soft: str, hard: str) -> bool:
    shares = percentage(soft), percentage(hard)
    if shares[0] is None or shares[1] is None:
        return shares == (None, None) and amount(soft) <= amount(hard)
    return 0 < shares[0] <= shares[1] < 100


def _enforcement(kubelet: Kubelet) -> None:
    field = "enforceNodeAllocatable"
    enforced = kubelet.get(field, ["pods"])
    if "none" in enforced and len(enforced) > 1:
        kubelet.error("none can't be listed with anything else", field)
    if kubelet.get("cgroupsPerQOS") is False and set(enforced) - {"none"}:
        kubelet.error(f"cgroupsPerQOS: false needs {field}: [none]", "cgroupsPerQOS", field)
    for owner in ("system", "kube"):
        setting = f"{owner}ReservedCgroup"
        cgroup = kubelet.get(setting)
        modes = [mode for mode in enforced if mode.startswith(f"{owner}-reserved")]
        if len(modes) > 1:
            kubelet.error(f"{listed(modes, 'and')} exclude each other", field)
        if modes and not cgroup:
            kubelet.error(f"enforcing {modes[0]} needs {setting}, such as /system.slice", field, setting)
        elif modes and cgroup.strip("/").removesuffix(".slice") != "system":
            message = (
                f"the kubelet exits unless {cgroup} is a slice that exists, and Debian has only /system.slice"
            )
            kubelet.needs_own_image(message, setting, field)
        elif cgroup and not modes:
            kubelet.warn(f"{setting} has no effect unless {field} lists {owner}-reserved", setting, field)
        if modes and cgroup and not kubelet.get(f"{owner}Reserved"):
            message = f"enforcing {modes[0]} needs something to enforce; set {owner}Reserved"
            kubelet.error(message, field, f"{owner}Reserved")
        cap = kubelet.get(f"{owner}Reserved/memory")
        if (
            cap
            and f"{owner}-reserved" in modes
            and (cgroup or "").strip("/").removesuffix(".slice") == "system"
        ):
            holds = "etcd, the kubelet and containerd" if kubelet.group.etcd else "the kubelet and containerd"
            message = f"caps {cgroup} at {cap}, past which the kernel kills {holds}"
            kubelet.warn(f"{message}; enforce {owner}-reserved-compressible instead", field, setting)
        if cgroup and kubelet.get("reservedSystemCPUs"):
            kubelet.error(
                f"reservedSystemCPUs and {setting} exclude each other", "reservedSystemCPUs", setting
            )
    if kubelet.get("systemCgroups") == "/":
        kubelet.error("can't be the root cgroup", "systemCgroups")
    elif kubelet.get("systemCgroups") and not kubelet.get("cgroupRoot"):
        kubelet.error('systemCgroups needs cgroupRoot: "/"', "systemCgroups", "cgroupRoot")


def _policy_options(kubelet: Kubelet) -> None:
    for manager, gate_prefix in (("cpu", "CPU"), ("topology", "Topology")):
        field = f"{manager}ManagerPolicyOptions"
        known = kubelet.gates.release.facts("releases")[field]
        for option in kubelet.get(field, {}):
            if option not in known:
                hint = suggestion(option, known) or f"; they are {listed(known, 'and')}"
                kubelet.error(f"is not an option of the {gate_prefix} manager{hint}", f"{field}/{option}")
            elif known[option] != "stable":
                kubelet.needs_gate(
                    f"{field}/{option}", f"{gate_prefix}ManagerPolicy{known[option].title()}Options"
                )
    field = "cpuManagerPolicyOptions"
    if kubelet.get(field) and kubelet.get("cpuManagerPolicy") != "static":
        kubelet.error(f"{field} needs cpuManagerPolicy: static", field, "cpuManagerPolicy")
    for pair in _CLASHING_CPU_OPTIONS:
        if all(kubelet.get(f"{field}/{option}") == "true" for option in pair):
            kubelet.error(f"{listed(pair, 'and')} exclude each other", field)
    topology = kubelet.get("topologyManagerPolicy") or "none"
    if topology == "single-numa-node" and kubelet.get(f"{field}/align-by-socket") == "true":
        kubelet.error(
            "align-by-socket and single-numa-node exclude each other", field, "topologyManagerPolicy"
        )
    for idle, default in (("topologyManagerPolicyOptions", {}), ("topologyManagerScope", "container")):
        if topology == "none" and (kubelet.get(idle) or default) != default:
            kubelet.warn(
                f"{idle} has no effect without a topologyManagerPolicy", idle, "topologyManagerPolicy"
            )


def _shutdown(kubelet: Kubelet) -> None:
    whole, critical, by_priority = (
        f"shutdownGracePeriod{end}" for end in ("", "CriticalPods", "ByPodPriority")
    )
    lengths = [seconds(kubelet.get(field, "")) for field in (whole, critical)]
    if lengths[1] > lengths[0]:
        kubelet.error(
            f"{critical} is part of {whole} ({kubelet.get(whole, '0s')}), so it can't be longer",
            critical,
            whole,
        )
    if kubelet.get(by_priority) and any(lengths):
        kubelet.error(f"{by_priority} and {whole} exclude each other", by_priority, whole, critical)


def _logging(kubelet: Kubelet) -> None:
    if kubelet.get("logging/format") == "json":
        kubelet.needs_gate("logging/format", "LoggingBetaOptions")
        if kubelet.get("logging/vmodule"):
            kubelet.error("vmodule works only with the text format", "logging/vmodule", "logging/format")
    if any(not entry.get("filePattern") for entry in kubelet.get("logging/vmodule", [])):
        kubelet.error("each entry needs a filePattern", "logging/vmodule")
    for name, options in kubelet.get("logging/options", {}).items():
        if options.get("splitStream") or amount(options.get("infoBufferSize", "0")):
            kubelet.needs_gate(f"logging/options/{name}", "LoggingAlphaOptions")
    if kubelet.get("enableSystemLogQuery") and kubelet.get("enableSystemLogHandler") is False:
        message = "enableSystemLogQuery needs enableSystemLogHandler"
        kubelet.error(message, "enableSystemLogQuery", "enableSystemLogHandler")


def _serving(kubelet: Kubelet) -> None:
    ciphers, min_version = kubelet.get("tlsCipherSuites", []), kubelet.get("tlsMinVersion")
    for fault in cipher_faults(ciphers, min_version, kubelet.gates.release):
        kubelet.error(fault, "tlsCipherSuites")
    if ciphers and min_version == "VersionTLS13":
        kubelet.warn("tlsCipherSuites has no effect with TLS 1.3", "tlsCipherSuites", "tlsMinVersion")
    for field in ("healthzPort", "readOnlyPort"):
        if user := _TAKEN_PORTS.get(kubelet.get(field)):
            kubelet.error(f"port {kubelet.get(field)} is taken by {user}; choose another", field)
    if port := kubelet.get("readOnlyPort"):
        if port == kubelet.get("healthzPort", 10248):
            kubelet.error(f"readOnlyPort and healthzPort are both {port}", "readOnlyPort", "healthzPort")
        kubelet.warn("shows every pod's spec to any pod or machine that can reach the node", "readOnlyPort")
    if kubelet.get("enableDebuggingHandlers") is False:
        kubelet.warn("turns off kubectl logs, exec and port-forward", "enableDebuggingHandlers")


def _misleading(kubelet: Kubelet) -> None:
    """Report settings that the kubelet starts with, but that don't do what they seem to."""
    for field, default in _ZERO_MEANS.items():
        value = kubelet.get(field)
        if value == 0 or (isinstance(value, str) and seconds(value) == 0):
            kubelet.warn(f"the kubelet takes zero for unset, and uses {default}", field)
    for path, layer in kubelet.layers.items():
        for field in layer:
            if layer[field] == {} and kubelet.get(field) and field in _RESET_WITH:
                message = (
                    f"an empty map changes nothing, since maps merge; set each key to {_RESET_WITH[field]}"
                )
                kubelet.report.warn(join(path, field), message, [join(path, field)])
    for field in ("iptablesDropBit", "iptablesMasqueradeBit"):
        if kubelet.get(field) is not None:
            kubelet.warn("has no effect: the kubelet no longer uses it", field)
    if kubelet.get("mergeDefaultEvictionSettings") is False:
        message = (
            'has no effect: Keelson always merges the default thresholds; set one to "0%" to turn it off'
        )
        kubelet.warn(message, "mergeDefaultEvictionSettings")
    if kubelet.get("resolvConf") not in ("", "/run/systemd/resolve/resolv.conf"):
        message = "pods start only if this file exists, and CoreDNS only if it names no resolver on loopback"
        kubelet.warn(message, "resolvConf")


def check_kubelet(kubelet: Kubelet) -> None:
    check_dependencies(kubelet.gates, "kubelet", kubelet.report)
    for rule in (
        _gated_fields,
        _images,
        _eviction,
        _enforcement,
        _policy_options,
        _shutdown,
        _logging,
        _serving,
        _misleading,
        check_surroundings,
    ):
        rule(kubelet)
