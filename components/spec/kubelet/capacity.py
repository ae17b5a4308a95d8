"""Checks each group's reservations, eviction thresholds and pod count against its machines."""

import math
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from ..findings import join
from ..machines import smallest
from ..readers.kubelet_values import percentage
from ..readers.units import GIB, MIB, amount, cpu_ranges, size
from ..topology import Role
from .settings import kubelet_disk_size, max_pods, pod_capacity
from .sources import Kubelet

# The hypervisor and the kernel keep some of a type's memory. This is a little under what Linux reports.
USABLE_MEMORY = Decimal("0.93")
USABLE_DISK = Decimal("0.96")  # less the boot partitions and the file system's own tables
IMAGE_BYTES = 3 * GIB  # Debian, Kubernetes' binaries and the system's container images
MAX_PIDS = 2**22
# What kubeadm's static pods request, and how many pods run there with kube-proxy.
_SYSTEM_CPU = {Role.MASTER: Decimal("0.55"), Role.API_SERVER: Decimal("0.25")}
SYSTEM_PODS = {Role.MASTER: 4, Role.API_SERVER: 2}
_RESERVATIONS = ("kubeReserved", "systemReserved")
_LESS_OR_LARGER = "reserve less or use a larger machineType"


class Problem(NamedTuple):
    """A way in which some kubelet fields don't suit the group's machines."""

    message: str
    fields: tuple[str, ...]
    is_error: bool = True


def _in_bytes(threshold: str, capacity: Decimal) -> Decimal:
    share = percentage(threshold)
    if share is None:
        return amount(threshold)
    return Decimal(0) if share == 100 else capacity * Decimal(share) / 100


def _total(kubelet: Kubelet, fields: tuple[str, ...], capacity: Decimal) -> tuple[Decimal, str]:
    """Return the sum of these fields, and the sum written out for a message."""
    terms = {field: kubelet.get(field) for field in fields if kubelet.get(field)}
    words = " + ".join(f"{field.partition('/')[0]} {value}" for field, value in terms.items())
    return sum((_in_bytes(value, capacity) for value in terms.values()), Decimal(0)), words


def _cpu(kubelet: Kubelet) -> Iterator[Problem]:
    machine = smallest(kubelet.group.machine_types)
    fields = tuple(f"{field}/cpu" for field in _RESERVATIONS)
    has = f"{machine.name} has {machine.vcpus} vCPUs"
    if pinned := {cpu for cpus in cpu_ranges(kubelet.get("reservedSystemCPUs", "")) for cpu in cpus}:
        if kubelet.path_of(*fields):
            yield Problem("the CPU reservation has no effect: reservedSystemCPUs replaces it", fields, False)
        fields = ("reservedSystemCPUs",)
        if max(pinned) >= machine.vcpus:
            yield Problem(f"there is no CPU {max(pinned)}: {has}, numbered from 0", fields)
            return
        reserved, words = Decimal(len(pinned)), f"reservedSystemCPUs {kubelet.get(fields[0])}"
    else:
        reserved, words = _total(kubelet, fields, Decimal(machine.vcpus))
    needed = _SYSTEM_CPU.get(kubelet.group.role, 0)
    if reserved >= machine.vcpus or machine.vcpus - reserved < needed:
        what = (
            f"less than the {needed} that the control plane requests"
            if reserved < machine.vcpus
            else "no CPU for pods"
        )
        yield Problem(f"{words} leaves {what}: {has}; {_LESS_OR_LARGER}", fields)
    elif kubelet.get("cpuManagerPolicy") == "static":
        fields = ("cpuManagerPolicy", *fields, "reservedSystemCPUs")
        if reserved == 0:
            yield Problem(
                "the static CPU policy needs reserved CPU; set kubeReserved.cpu or reservedSystemCPUs", fields
            )
        elif math.ceil(reserved) == machine.vcpus:
            yield Problem(
                f"the static CPU policy reserves whole CPUs and has none left to pin: {has}", fields, False
            )


def _memory(kubelet: Kubelet) -> Iterator[Problem]:
    machine = smallest(kubelet.group.machine_types)
    usable = machine.memory_mib * MIB * USABLE_MEMORY
    has = f"{machine.name} has {size(machine.memory_mib * MIB)}, of which Linux sees about {size(usable)}"
    reservations = tuple(f"{field}/memory" for field in _RESERVATIONS)
    for threshold in ("evictionHard/memory.available", "evictionSoft/memory.available"):
        reserved, words = _total(kubelet, (*reservations, threshold), usable)
        if reserved >= usable:
            yield Problem(
                f"{words} leaves no memory for pods: {has}; {_LESS_OR_LARGER}", (*reservations, threshold)
            )
            break
    for field in (*reservations, "evictionHard/memory.available", "evictionSoft/memory.available"):
        value = kubelet.get(field, "0")
        if percentage(value) is None and 0 < amount(value) < 100_000 and value[-1].isdigit():
            yield Problem(f"{value} is in bytes; did you mean {value}Mi?", (field,), False)


def _numa_memory(kubelet: Kubelet) -> Iterator[Problem]:
    entries = kubelet.get("reservedMemory", [])
    limits = [
        (entry.get("numaNode", 0), *limit) for entry in entries for limit in entry.get("limits", {}).items()
    ]
    for (node, resource), count in Counter(limit[:2] for limit in limits).items():
        if count > 1:
            yield Problem(f"{resource} is reserved twice on NUMA node {node}", ("reservedMemory",))
    fields = ("reservedMemory", "memoryManagerPolicy")
    if kubelet.get("memoryManagerPolicy") != "Static":
        if entries:
            yield Problem("reservedMemory has no effect without memoryManagerPolicy: Static", fields, False)
        return
    terms = (*(f"{field}/memory" for field in _RESERVATIONS), "evictionHard/memory.available")
    wanted, words = _total(kubelet, terms, Decimal(0))
    given = sum(amount(value) for _, resource, value in limits if resource == "memory")
    if percentage(kubelet.get(terms[-1])) not in (None, 0, 100):
        yield Problem(
            "the Static memory policy needs a hard memory threshold in bytes, not a percentage",
            (terms[-1], *fields),
        )
    elif not given:
        yield Problem(
            "the Static memory policy needs reservedMemory, with memory for at least one NUMA node", fields
        )
    elif given != wanted:
        yield Problem(
            f"reservedMemory totals {size(given)}, but must equal {words} = {size(wanted)}", (*fields, *terms)
        )
    if any(resource != "memory" for _, resource, _ in limits):
        yield Problem("huge pages can't be reserved: the machines have none", fields)
    machine = smallest(kubelet.group.machine_types)
    if highest := max((node for node, _, _ in limits), default=0):
        # EC2 doesn't describe NUMA nodes, but only large types have several.
        certain = machine.vcpus <= 16 or highest >= machine.vcpus // 8
        yield Problem(f"the kubelet exits unless {machine.name} has a NUMA node {highest}", fields, certain)


def _disk(kubelet: Kubelet) -> Iterator[Problem]:
    gib = kubelet_disk_size(kubelet.group)
    volume = Decimal(gib * GIB)
    disk = "rootVolumeSize" if gib == kubelet.group.machine.root_volume_size else "the kubelet's disk"
    has = f"{disk} is {gib} GiB, and the system takes about {IMAGE_BYTES // GIB}"
    reservations = tuple(f"{field}/ephemeral-storage" for field in _RESERVATIONS)
    reserved, words = _total(kubelet, (*reservations, "evictionHard/nodefs.available"), volume)
    if _total(kubelet, reservations, volume)[0] and reserved >= volume * USABLE_DISK:
        yield Problem(
            f"{words} leaves no disk for pods: {has}; reserve less or enlarge it",
            (*reservations, "evictionHard/nodefs.available"),
        )
    for kind in ("evictionHard", "evictionSoft"):
        for signal, threshold in kubelet.get(kind, {}).items():
            if (
                signal in ("nodefs.available", "imagefs.available")
                and _in_bytes(threshold, volume) >= volume - IMAGE_BYTES
            ):
                yield Problem(
                    f"{threshold} is never free, so the node would evict every pod: {has}; lower it",
                    (f"{kind}/{signal}",),
                )


def _processes(kubelet: Kubelet) -> Iterator[Problem]:
    fields = (*(f"{field}/pid" for field in _RESERVATIONS), "evictionHard/pid.available")
    reserved, words = _total(kubelet, fields, Decimal(MAX_PIDS))
    if reserved >= MAX_PIDS:
        yield Problem(f"{words} leaves no process ids for pods: Linux has {MAX_PIDS}", fields)


def _pods(kubelet: Kubelet) -> Iterator[Problem]:
    spec, group = kubelet.spec, kubelet.group
    machine = smallest(group.machine_types)
    pods, room = max_pods(spec, group), pod_capacity(spec, group)
    if pods > room:
        if spec.network.plugin == "vpc":
            limit = f"{machine.name} holds {room} pod addresses; lower it or use a larger type"
        else:
            mask = spec.network.node_cidr_mask_size
            limit = f"a node's /{mask} holds {room} pod addresses; lower it or network.nodeCidrMaskSize"
        yield Problem(f"maxPods is {pods}, but {limit}", ("maxPods",))
    pods = min(pods, kubelet.get("podsPerCore", 0) * machine.vcpus or pods)
    if pods < (needed := SYSTEM_PODS.get(group.role, 1)):
        yield Problem(
            f"allows {pods} pods, and {group.pool} must run {needed} system pods; raise it",
            ("maxPods", "podsPerCore"),
        )


def check_capacity(kubelets: list[Kubelet]) -> None:
    """Report each problem at the group that has it, or once if all groups inherit the same one."""
    found = [
        (kubelet, problem)
        for kubelet in kubelets
        for rule in (_cpu, _memory, _numa_memory, _disk, _processes, _pods)
        for problem in rule(kubelet)
    ]
    counts = Counter((problem, kubelet.path_of(*problem.fields)) for kubelet, problem in found)
    for kubelet, problem in found:
        group, message = kubelet.group, problem.message
        path = kubelet.path_of(*problem.fields)
        using = kubelet.possible_paths(problem.fields) + [
            join(group.path, key) for key in ("machineType", "otherMachineTypes", "rootVolumeSize")
        ]
        if problem.fields == ("maxPods",):
            using += ["network.plugin", "network.nodeCidrMaskSize"]
        if path is None:
            path = f"{group.path}.machineType"
        elif path.startswith("kubelet.") and counts[problem, path] < len(kubelets):
            path, message = f"{group.path}.{path}", f"{message} (inherited from {path})"
        (kubelet.report.error if problem.is_error else kubelet.report.warn)(path, message, using)
