"""Warns of kubelet settings that other settings leave with no effect."""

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


class Idle(NamedTuple):
    field: str
    cause: str  # the field that leaves it idle
    why: str


def _idle(kubelet: Kubelet) -> Iterator[Idle]:
    for field, gate in _NEEDS_GATE.items():
        if kubelet.get(field) and not kubelet.gates.enabled(gate):
            yield Idle(field, "featureGates", f"while the feature gate {gate} is off")
    for field, needed in _NEEDS_FIELD.items():
        if kubelet.get(field) and not kubelet.get(needed):
            yield Idle(field, needed, f"without {needed}")
    for field, switch in _TURNED_OFF_BY.items():
        if kubelet.get(field) and kubelet.get(switch) == 0:
            yield Idle(field, switch, f"while {switch} is {str(kubelet.get(switch)).lower()}")
    for signal in kubelet.get("evictionSoftGracePeriod", {}):
        if kubelet.get(soft := f"evictionSoft/{signal}") is None:
            yield Idle(f"evictionSoftGracePeriod/{signal}", soft, f"without {join('evictionSoft', signal)}")
    by_cores = kubelet.get("podsPerCore", 0) * smallest(kubelet.group.machine_types).vcpus
    if 0 < by_cores < kubelet.get("maxPods", 0):
        yield Idle("maxPods", "podsPerCore", "on the number of pods, since podsPerCore allows fewer")


def _check_overridden(kubelets: list[Kubelet]) -> None:
    first = kubelets[0]
    for key, value in first.spec.kubelet.items():
        for field in [f"{key}/{inner}" for inner in value] if isinstance(value, dict) else [key]:
            path = join("kubelet", *field.split("/"))
            # Maps merge, so what a group sets inside one replaces only a part of it.
            if isinstance(first.get(field), dict):
                continue
            if all(kubelet.written(field) not in (path, None) for kubelet in kubelets):
                first.report.warn(path, "has no effect: the masters and every group set their own")


def check_idle(kubelets: list[Kubelet]) -> None:
    """A cluster-wide setting is idle only if it is so for every group that inherits it."""
    found = [(kubelet, idle, kubelet.written(idle.field)) for kubelet in kubelets for idle in _idle(kubelet)]
    fields = {idle.field for _, idle, _ in found}
    heirs = Counter(kubelet.written(field) for kubelet in kubelets for field in fields)
    idle_for = Counter(path for _, _, path in found)
    for kubelet, idle, path in found:
        if path and idle_for[path] == heirs[path]:
            kubelet.report.warn(path, f"has no effect {idle.why}", kubelet.places([idle.field, idle.cause]))
    _check_overridden(kubelets)
