"""Warns of kubelet settings that have no effect because of other settings."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..findings import join
from ..machines import smallest
from .sources import Kubelet

_NEEDS_GATE = {"memoryThrottlingFactor": "MemoryQoS", "qosReserved": "QOSReserved"}
_NEEDS_FIELD = {"evictionMaxPodGracePeriod": "evictionSoft", "staticPodURLHeader": "staticPodURL"}
# Each of these fields tunes something that the second turns off, when it is zero or false.
_TURNED_OFF_BY = {
    "cpuCFSQuotaPeriod": "cpuCFSQuota",
    "healthzBindAddress": "healthzPort",
    "registryBurst": "registryPullQPS",
}


class Unused(NamedTuple):
    field: str
    cause: str  # the field that takes its effect away
    why: str


def _unused(kubelet: Kubelet) -> Iterator[Unused]:
    for field, gate in _NEEDS_GATE.items():
        if kubelet.get(field) and not kubelet.gates.enabled(gate):
            yield Unused(field, "featureGates", f"while the feature gate {gate} is off")
    for field, needed in _NEEDS_FIELD.items():
        if kubelet.get(field) and not kubelet.get(needed):
            yield Unused(field, needed, f"without {needed}")
    for field, switch in _TURNED_OFF_BY.items():
        if kubelet.get(field) and kubelet.get(switch) == 0:
            yield Unused(field, switch, f"while {switch} is {str(kubelet.get(switch)).lower()}")
    for signal in kubelet.get("evictionSoftGracePeriod", {}):
        if kubelet.get(soft := f"evictionSoft/{signal}") is None:
            yield Unused(f"evictionSoftGracePeriod/{signal}", soft, f"without {join('evictionSoft', signal)}")
    by_cores = kubelet.get("podsPerCore", 0) * smallest(kubelet.group.machine_types).vcpus
    if 0 < by_cores < kubelet.get("maxPods", 0):
        yield Unused("maxPods", "podsPerCore", "on the number of pods, since podsPerCore allows fewer")


def _check_overridden(kubelets: list[Kubelet]) -> None:
    first = kubelets[0]
    for key, value in first.spec.kubelet.items():
        for field in [f"{key}/{inner}" for inner in value] if isinstance(value, dict) else [key]:
            path = join("kubelet", *field.split("/"))
            # Maps merge, so what a group sets inside one replaces only a part of it.
            if isinstance(first.get(field), dict):
                continue
            if all(kubelet.path_of(field) not in (path, None) for kubelet in kubelets):
                first.report.warn(path, "has no effect: the masters and every group set their own")


def check_unused(kubelets: list[Kubelet]) -> None:
    """Warn of settings with no effect. A cluster-wide one must have none in any group that inherits it."""
    found = [
        (kubelet, unused, kubelet.path_of(unused.field))
        for kubelet in kubelets
        for unused in _unused(kubelet)
    ]
    fields = {unused.field for _, unused, _ in found}
    inheriting = Counter(kubelet.path_of(field) for kubelet in kubelets for field in fields)
    unused_in = Counter(path for _, _, path in found)
    for kubelet, unused, path in found:
        if path and unused_in[path] == inheriting[path]:
            kubelet.report.warn(
                path, f"has no effect {unused.why}", kubelet.possible_paths([unused.field, unused.cause])
            )
    _check_overridden(kubelets)
