"""Seeded kubelet settings, valid and not, for tests that compare Keelson's verdict with a real kubelet's."""

import random
from copy import deepcopy

from pulumi_keelson.spec.kubelet.settings import merged
from pulumi_keelson.spec.readers.kubelet_fields import OWNED
from pulumi_keelson.spec.readers.kubelet_values import SIGNALS
from pulumi_keelson.spec.versions import release

SCALARS = {
    "bool": [True, False, "true"],
    "int32": [-1, 0, 1, 2, 10, 70, 90, 101, "50", 20000],
    "uint32": [0, 2, 10],
    "int64": [-1, 0, 100, 4096, 65536, 131072, 1000000],
    "float": [0, 0.5, 1, 1.5],
    "duration": ["0s", "1ms", "100ms", "2s", "30s", "1m30s", "6m", "24h", "-1s", 30],
    "quantity": ["0", "100Mi", "1Gi", "1MB"],
    "string": ["", "text"],
}
THRESHOLDS = ["0", "0%", "5%", "12.5%", "100%", "101%", "200Mi", "1G", "500MB", "900Ti", 1000]
RESERVATIONS = [{"cpu": 1}, {"cpu": "0"}, {"cpu": "250m", "memory": "300Mi"}, {"memory": "1Ti"}, {"pid": 100}]
CGROUPS = ["", "/", "/system.slice", "/missing.slice"]
CHOICES = {
    **dict.fromkeys(("kubeReserved", "systemReserved"), (*RESERVATIONS, {"ephemeral-storage": "1Gi"})),
    **dict.fromkeys(("cgroupRoot", "systemCgroups", "kubeReservedCgroup", "systemReservedCgroup"), CGROUPS),
    "allowedUnsafeSysctls": [["net.core.*"], ["kernel.msg*", "kernel.sem"], ["vm.swappiness"]],
    "configMapAndSecretChangeDetectionStrategy": ["Get", "Cache", "Watch", "watch"],
    "containerLogMaxSize": ["50Mi", "1.5Gi", "1.5M", "10MB"],
    "contentType": ["application/json", "application/vnd.kubernetes.protobuf", "text/plain"],
    "cpuManagerPolicy": ["none", "static", "Static"],
    "enforceNodeAllocatable": [[], ["none"], ["pods"], ["pods", "none"], ["pods", "system-reserved"]],
    "hairpinMode": ["none", "hairpin-veth", "veth"],
    "healthzBindAddress": ["127.0.0.1", "0.0.0.0", "localhost"],
    "imagePullCredentialsVerificationPolicy": ["AlwaysVerify", "NeverVerifyAllowlistedImages"],
    "logging": [{"format": "json"}, {"verbosity": 2}, {"vmodule": [{"filePattern": "pod*", "verbosity": 4}]}],
    "memoryManagerPolicy": ["None", "Static", "none"],
    "memorySwap": [{"swapBehavior": "NoSwap"}, {"swapBehavior": "UnlimitedSwap"}],
    "podLogsDir": ["/var/log/pods", "/var/log/pods/", "logs"],
    "qosReserved": [{"memory": "50%"}, {"cpu": "50%"}],
    "reservedSystemCPUs": ["0", "0-1", "1-0", "512"],
    "tlsCipherSuites": [
        ["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"],
        ["TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"],
    ],
    "tlsMinVersion": ["VersionTLS12", "VersionTLS13", "1.2"],
    "topologyManagerPolicy": ["none", "best-effort", "restricted", "single-numa-node"],
    "topologyManagerScope": ["container", "pod"],
    "tracing": [{}, {"endpoint": "127.0.0.1:4317", "samplingRatePerMillion": 10}],
}
# Settings that are valid only together, which chance would seldom pair.
COMBINATIONS = [
    {"cpuManagerPolicy": "static", "cpuManagerPolicyOptions": {"full-pcpus-only": True}},
    {"evictionSoft": {"memory.available": "300Mi"}, "evictionSoftGracePeriod": {"memory.available": "1m"}},
    {"memoryManagerPolicy": "Static", "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}]},
    {"enforceNodeAllocatable": ["pods", "system-reserved"], "systemReservedCgroup": "/system.slice"},
    {
        "enforceNodeAllocatable": ["pods", "system-reserved"],
        "systemReservedCgroup": "/system.slice",
        "systemReserved": {"cpu": "500m"},
    },
    {"cpuCFSQuotaPeriod": "50ms", "featureGates": {"CustomCPUCFSQuotaPeriod": True}},
    {"shutdownGracePeriod": "30s", "shutdownGracePeriodCriticalPods": "10s"},
    {"imageGCHighThresholdPercent": 70, "imageGCLowThresholdPercent": 50},
]


def _of_kind(kind, rng):
    if isinstance(kind, str):
        return rng.choice(SCALARS[kind])
    if isinstance(kind, dict):
        key = rng.choice(list(kind))
        return {key: _of_kind(kind[key], rng)}
    return [_of_kind(kind[1], rng)] if kind[0] == "list" else {"memory": _of_kind(kind[1], rng)}


def _value(field, current, rng):
    kind = current.facts("kubelet")[field]
    if field in CHOICES:
        return rng.choice(CHOICES[field])
    if field == "featureGates":
        return {rng.choice(list(current.facts("gates"))): rng.random() < 0.5}
    if field.endswith("PolicyOptions"):
        return {rng.choice(list(current.facts("releases")[field])): rng.choice([True, False, 8])}
    if field.startswith("eviction") and isinstance(kind, list):
        return {rng.choice(SIGNALS): rng.choice(SCALARS["duration"] if "Grace" in field else THRESHOLDS)}
    return _of_kind(kind, rng)


def kubelet_sample(seed, version="1.34.3"):
    """A `kubelet` section of one to four fields. The same seed gives the same settings."""
    rng = random.Random(seed)
    current = release(version)
    fields = [field for field in current.facts("kubelet") if field not in OWNED]
    settings = rng.choice(COMBINATIONS) if rng.random() < 0.3 else {}
    chosen = rng.sample(fields, rng.randint(1, 3)) + (["featureGates"] if rng.random() < 0.2 else [])
    return deepcopy(merged(settings, {field: _value(field, current, rng) for field in chosen}))
