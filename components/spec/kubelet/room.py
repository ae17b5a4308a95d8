"""Works out how much room a kubelet's config leaves for pods."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..readers.units import amount

Config = Mapping[str, Any]

# Each resource that can be reserved, with the signal whose hard threshold is also kept from pods.
SIGNALS = {"cpu": "", "memory": "memory.available", "ephemeral-storage": "nodefs.available"}


def withheld(config: Config, resource: str) -> tuple[Decimal, Decimal]:
    """Return what is kept from pods: an amount, and a share of the capacity."""
    sizes = [config.get(field, {}).get(resource, "0") for field in ("kubeReserved", "systemReserved")]
    sizes.append(config.get("evictionHard", {}).get(SIGNALS[resource], "0"))
    fixed = sum((amount(size) for size in sizes if not size.endswith("%")), Decimal(0))
    return fixed, sum((Decimal(size[:-1]) / 100 for size in sizes if size.endswith("%")), Decimal(0))


def allocatable(config: Config, resource: str, capacity: Decimal) -> Decimal:
    fixed, share = withheld(config, resource)
    return max(capacity * (1 - share) - fixed, Decimal(0))


def most_pods(config: Config, cores: int) -> int:
    return int(min(config["maxPods"], config.get("podsPerCore", 0) * cores or config["maxPods"]))


def takes_room(old: Config, new: Config) -> bool:
    """True if pods that fit a node under the old config may not fit under the new."""
    per_core = [config.get("podsPerCore") or float("inf") for config in (old, new)]
    pairs = [pair for name in SIGNALS for pair in zip(withheld(old, name), withheld(new, name), strict=True)]
    return new["maxPods"] < old["maxPods"] or per_core[1] < per_core[0] or any(a < b for a, b in pairs)


def holds(config: Config, capacity: Mapping[str, str], pods: list[dict[str, Any]]) -> bool:
    """True if a kubelet with this config would admit all the pods that run on a node of this capacity."""
    running = [pod["spec"] for pod in pods if pod["status"].get("phase") not in ("Succeeded", "Failed")]
    return len(running) <= most_pods(config, int(amount(capacity["cpu"]))) and all(
        sum(_requested(pod, name) for pod in running)
        <= allocatable(config, name, amount(capacity.get(name, "0")))
        for name in SIGNALS
    )


def _requested(pod: dict[str, Any], resource: str) -> Decimal:
    """Return what a pod asks for, or a little more where it has both sidecars and init containers."""

    def of(holder: dict[str, Any]) -> Decimal:
        return amount(holder.get("resources", {}).get("requests", {}).get(resource, "0"))

    first = pod.get("initContainers", [])
    sidecars = sum(of(one) for one in first if one.get("restartPolicy") == "Always")
    stages = [sum(map(of, pod["containers"])), *(of(one) for one in first if "restartPolicy" not in one)]
    return max(sidecars + max(stages), of(pod)) + amount(pod.get("overhead", {}).get(resource, "0"))
