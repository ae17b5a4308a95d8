"""Readers for the kubelet fields that accept fewer values than their type allows."""

import re
from typing import Any

from ..findings import shown, suggestion
from . import names, units, values
from .values import Reader, list_of, matching, one_of, whole_between

INT32 = 2**31 - 1
CONTAINERD = "unix:///run/containerd/containerd.sock"
TLS_VERSIONS = ("VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13")
# P-256, P-384, P-521, X25519 and X25519MLKEM768, then two hybrids that came with Go 1.26.
TLS_CURVES = ("23", "24", "25", "29", "4588", "4587", "4589")
CONTENT_TYPES = ("application/vnd.kubernetes.protobuf", "application/json", "application/cbor")
SIGNALS = (
    "memory.available",
    "allocatableMemory.available",
    "pid.available",
    *(
        f"{disk}.{what}"
        for disk in ("nodefs", "imagefs", "containerfs")
        for what in ("available", "inodesFree")
    ),
)


def percentage(threshold: str) -> float | None:
    return float(threshold[:-1]) if threshold.endswith("%") else None


def _signal(key: str) -> None:
    if key not in SIGNALS:
        hint = suggestion(key, SIGNALS) or f"; they are {', '.join(SIGNALS)}"
        raise ValueError(f"is not an eviction signal{hint}")


def _share_or_quantity(key: str, value: object) -> str:
    _signal(key)
    found = values.text_or_number(value)
    if not found.endswith("%"):
        return units.whole_quantity(found)
    if not re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)%", found) or float(found[:-1]) > 100:
        raise values.expected("a percentage from 0% to 100%", value)
    return found


def _threshold(key: str, value: object) -> str:
    found = _share_or_quantity(key, value)
    if percentage(found) is None and units.amount(found) == 0:
        raise ValueError('must be positive, or the kubelet exits; write "0%" to turn this threshold off')
    # The kubelet turns a threshold off only for this very spelling; "100.0%" would evict every pod.
    return "100%" if percentage(found) == 100 else found


def _minimum_reclaim(key: str, value: object) -> str:
    found = _share_or_quantity(key, value)
    if percentage(found) == 0:
        raise ValueError('must be more than 0%; write "0" to reclaim nothing extra')
    return found


def _grace_period(key: str, value: object) -> str:
    _signal(key)
    return units.duration(value)


def _reservation(key: str, value: object) -> str:
    resources = ("cpu", "memory", "ephemeral-storage", "pid")
    if key not in resources:
        raise ValueError(f"can't be reserved: the resource {values.not_one_of(resources, key)}")
    return units.quantity(value) if key == "cpu" else units.whole_quantity(value)


def _qos_reservation(key: str, value: object) -> str:
    if key != "memory":
        raise ValueError("can't be reserved: qosReserved takes only memory")
    return matching(r"(100|\d\d?)%", "a whole percentage from 0% to 100%")(value)


def _numa_limit(key: str, value: object) -> str:
    if key != "memory" and not key.startswith("hugepages-"):
        raise ValueError("can't be reserved: reservedMemory takes memory and hugepages-<size>")
    found = units.whole_quantity(value)
    if units.amount(found) == 0:
        raise ValueError("must be more than zero")
    return found


def _policy_option(key: str, value: object) -> str:
    if key == "max-allowable-numa-nodes":
        return str(whole_between(8, INT32)(value))
    return "true" if values.boolean({"1": True, "0": False}.get(str(value), value)) else "false"


def _duration_between(shortest: str, longest: str | None = None) -> Reader[str]:
    def read(value: object) -> str:
        found = units.duration(value)
        length = units.seconds(found)
        if length < units.seconds(shortest) or (longest and length > units.seconds(longest)):
            raise values.expected(
                f"from {shortest} to {longest}" if longest else f"at least {shortest}", value
            )
        return found

    return read


def _shutdown_period(value: object) -> str:
    found = units.duration(value)
    if 0 < units.seconds(found) < 1:
        raise values.expected("0s, or at least 1s", value)
    return found


def _flush_frequency(value: object) -> str:
    """Read the one duration that may also be a number of nanoseconds. A small number is a mistake."""
    return units.duration(f"{value}ns" if isinstance(value, int) and value >= 10**6 else value)


def _log_size(value: object) -> str:
    found = units.whole_quantity(value)
    count = units.amount(found)
    if count == 0:
        raise ValueError("must be more than zero")
    if count % 1 or ("." in found and found.endswith("i")):
        raise values.expected("a whole number of its unit, such as 1536Mi", value)
    return found


def _cpu_list(value: object) -> str:
    found = values.text(value)
    units.cpu_ranges(found)
    return found


def _fraction(value: object) -> float:
    found = values.number(value)
    if not 0 < found <= 1:
        raise values.expected("more than 0 and at most 1", value)
    return found


def _ids_per_pod(value: object) -> int:
    found = whole_between(65536, 2**32 - 1)(value)
    if found % 65536:
        raise values.expected("a multiple of 65536", value)
    return found


def _address(value: object) -> str:
    if not names.is_address(values.text(value)):
        raise values.expected("an IP address", value)
    return str(value)


def _sysctl(value: object) -> str:
    word = r"[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
    found = matching(
        rf"(?=.{{1,253}}$)({word}[./])*([a-z0-9][-_a-z0-9]*)?[a-z0-9*]", "a sysctl or a prefix and *"
    )(value)
    namespaced = r"(net|fs\.mqueue)\..+|kernel\.(sem|shm(all|max|mni|_rmid_forced)?|msg(max|mnb|mni)?)\*?"
    if not re.fullmatch(namespaced, found.replace("/", ".")):
        raise ValueError(
            f"{shown(found)} is not namespaced, so pods can't set it; "
            "the kubelet allows net.*, fs.mqueue.*, kernel.shm*, kernel.msg* and kernel.sem"
        )
    return found


def _never_run_once(value: object) -> bool:
    if values.boolean(value):
        raise ValueError("must be false: the kubelet no longer starts in this mode")
    return False


_PORT = whole_between(0, 65535)
_COUNT = whole_between(0, INT32)
_CGROUP = matching(r"[\w./@:-]*", "a cgroup such as /system.slice")
_DIRECTORY = matching(
    r"(/(?!\.\.?(/|$))[ -.0-~]+)+", "an absolute path in ASCII, with no '..' and no final '/'"
)
_ENFORCEMENTS = (
    "pods",
    "system-reserved",
    "kube-reserved",
    "system-reserved-compressible",
    "kube-reserved-compressible",
    "none",
)
_IMAGE_PATTERN = r"[^\s*]+/\*|([\w-]+(\.[\w-]+)+(:\d+)?|[\w-]+:\d+|localhost)(/[a-z0-9]+([._-]+[a-z0-9]+)*)+"

# By path; the items of a list share the list's path.
STRICTER_READERS: dict[str, Reader[Any]] = {
    **dict.fromkeys(("eventBurst", "eventRecordQPS", "kubeAPIBurst", "kubeAPIQPS", "podsPerCore"), _COUNT),
    **dict.fromkeys(("registryBurst", "registryPullQPS", "nodeLeaseDurationSeconds"), _COUNT),
    **dict.fromkeys(("logging.verbosity", "logging.vmodule.verbosity", "reservedMemory.numaNode"), _COUNT),
    **dict.fromkeys(("containerLogMaxWorkers", "maxParallelImagePulls", "maxPods"), whole_between(1, INT32)),
    **dict.fromkeys(("imageGCHighThresholdPercent", "imageGCLowThresholdPercent"), whole_between(0, 100)),
    **dict.fromkeys(("iptablesDropBit", "iptablesMasqueradeBit"), whole_between(0, 31)),
    **dict.fromkeys(("healthzPort", "readOnlyPort"), _PORT),
    **dict.fromkeys(
        ("kubeletCgroups", "systemCgroups", "kubeReservedCgroup", "systemReservedCgroup"), _CGROUP
    ),
    **dict.fromkeys(("evictionHard", "evictionSoft"), values.dotted_map_of(_threshold)),
    **dict.fromkeys(("kubeReserved", "systemReserved"), values.map_of(_reservation)),
    **dict.fromkeys(
        ("cpuManagerPolicyOptions", "topologyManagerPolicyOptions"), values.map_of(_policy_option)
    ),
    **dict.fromkeys(("shutdownGracePeriod", "shutdownGracePeriodCriticalPods"), _shutdown_period),
    "allowedUnsafeSysctls": list_of(_sysctl),
    "cgroupRoot": matching("/?", '"/", since the kubelet needs a cgroup that exists'),
    "configMapAndSecretChangeDetectionStrategy": one_of("Get", "Cache", "Watch"),
    "containerLogMaxFiles": whole_between(2, INT32),
    "containerLogMaxSize": _log_size,
    "containerLogMonitorInterval": _duration_between("3s"),
    "contentType": one_of(*CONTENT_TYPES),
    "cpuCFSQuotaPeriod": _duration_between("1ms", "1s"),
    "cpuManagerPolicy": one_of("none", "static"),
    "crashLoopBackOff.maxContainerRestartPeriod": _duration_between("1s", "5m"),
    "enforceNodeAllocatable": list_of(one_of(*_ENFORCEMENTS), unique=True),
    "evictionMinimumReclaim": values.dotted_map_of(_minimum_reclaim),
    "evictionSoftGracePeriod": values.dotted_map_of(_grace_period),
    "hairpinMode": one_of("promiscuous-bridge", "hairpin-veth", "none"),
    "healthzBindAddress": _address,
    "imagePullCredentialsVerificationPolicy": one_of(
        "NeverVerify", "NeverVerifyPreloadedImages", "NeverVerifyAllowlistedImages", "AlwaysVerify"
    ),
    "imageServiceEndpoint": matching(f"({re.escape(CONTAINERD)})?", f"{CONTAINERD}, the only one on a node"),
    "logging.flushFrequency": _flush_frequency,
    "logging.format": one_of("text", "json"),
    "logging.vmodule.filePattern": matching("[^=,]+", "a file pattern with no '=' or ','"),
    "maxOpenFiles": whole_between(1024, 2**63 - 1),
    "memoryManagerPolicy": one_of("None", "Static"),
    "memoryReservationPolicy": one_of("None", "TieredReservation"),
    "memorySwap.swapBehavior": one_of("NoSwap", "LimitedSwap"),
    "memoryThrottlingFactor": _fraction,
    "nodeStatusMaxImages": whole_between(-1, INT32),
    "oomScoreAdj": whole_between(-1000, 1000),
    "podLogsDir": _DIRECTORY,
    "podPidsLimit": whole_between(-1, 2**22),  # the kernel's highest pid_max
    "preloadedImagesVerificationAllowlist": list_of(
        matching(_IMAGE_PATTERN, "an image's full name with no tag, or a prefix that ends in /*")
    ),
    "qosReserved": values.map_of(_qos_reservation),
    "reservedMemory.limits": values.map_of(_numa_limit),
    "reservedSystemCPUs": _cpu_list,
    "resolvConf": matching(r"(/.*)?", "an absolute path"),
    "runOnce": _never_run_once,
    "showHiddenMetricsForVersion": values.text_or_number,
    "staticPodURL": matching(r"(https?://\S+)?", "an http or https URL"),
    "tlsCurvePreferences": list_of(lambda curve: int(one_of(*TLS_CURVES)(values.text(curve))), unique=True),
    "tlsMinVersion": one_of(*TLS_VERSIONS),
    "topologyManagerPolicy": one_of("none", "best-effort", "restricted", "single-numa-node"),
    "topologyManagerScope": one_of("container", "pod"),
    "tracing.endpoint": matching(
        r"([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?|(dns|unix|unix-abstract)://[\w./:@-]+",
        "host:port, or a dns://, unix:// or unix-abstract:// address",
    ),
    "tracing.samplingRatePerMillion": whole_between(0, 1_000_000),
    "userNamespaces.idsPerPod": _ids_per_pod,
    "volumePluginDir": matching(r"/.*", "an absolute path"),
}
