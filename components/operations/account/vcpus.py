"""Works out how many vCPUs an update has running at its peak, for each of EC2's quotas."""

import heapq
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ...spec.machines import machine_type
from ...spec.topology import pace
from .needs import GroupNeeds, Needs


@dataclass(frozen=True, order=True)
class Quota:
    name: str
    code: str
    service: str = "ec2"


# For each class of machine types: the letters that they begin with, and the codes for on-demand and for spot.
# P5 has a spot quota of its own, which is left to EC2.
_CLASSES = {
    "Standard": ("a c d h i im is m r t z", "L-1216C47A", "L-34B43A08"),
    "DL": ("dl", "L-6E869C2A", "L-85EED4F7"),
    "F": ("f", "L-74FC7D96", "L-88CF9481"),
    "G and VT": ("g gr vt", "L-DB2E81BA", "L-3819A6DF"),
    "High Memory": ("u", "L-43DA4232", None),
    "HPC": ("hpc", "L-F7808C92", None),
    "Inf": ("inf", "L-1945791B", "L-B5D1601B"),
    "P": ("p", "L-417A185B", "L-7212CCBC"),
    "Trn": ("trn", "L-2C3B7624", "L-6B0D517C"),
    "X": ("x", "L-7295265B", "L-E3A00192"),
}


@dataclass(frozen=True)
class Running:
    """An instance in the region. `group` is None unless it is the cluster's."""

    id: str
    type: str
    vcpus: int
    is_spot: bool
    group: str | None


def quota_of(type_name: str, *, is_spot: bool) -> Quota | None:
    letters = re.split(r"[^a-z]", type_name)[0]
    for name, (beginnings, on_demand, spot) in _CLASSES.items():
        code = spot if is_spot else on_demand
        if letters in beginnings.split() and code and not (is_spot and type_name.startswith("p5")):
            return Quota(f"{'spot' if is_spot else 'on-demand'} vCPUs of {name} instances", code)
    return None


def usage(running: Iterable[Running]) -> Counter[Quota]:
    total: Counter[Quota] = Counter()
    for one in running:
        if quota := quota_of(one.type, is_spot=one.is_spot):
            total[quota] += one.vcpus
    return total


def peak(
    needs: Needs, running: list[Running], rolling: Collection[str], *, is_full: bool = False
) -> Counter[Quota]:
    """Return the vCPUs in use once every group has its size, and the largest surges that can coincide.

    What the update drops is counted too, since that goes last.
    """
    total = usage(one for one in running if one.group not in needs.groups)
    surges = []
    for name, group in needs.groups.items():
        own = [one for one in running if one.group == name]
        size = group.max_size if is_full else min(max(len(own), group.min_size), group.max_size)
        steady = usage(own) + _of_machines(group, size) - _of_machines(group, min(size, len(own)))
        if name in rolling:
            steady = usage(own) | _of_machines(group, size)
            # An empty group gets a canary.
            more = min(pace(group.surge, 0, size)[0], size) if size else min(1, group.max_size)
            surges.append(_of_machines(group, size + more) - steady)
        total += steady
    for quota in set().union(*surges):
        total[quota] += sum(heapq.nlargest(needs.parallel_groups, (surge[quota] for surge in surges)))
    return total


def _of_machines(group: GroupNeeds, machines: int) -> Counter[Quota]:
    """Count on the smallest type that can serve, so that nothing is refused which AWS might launch."""
    total: Counter[Quota] = Counter()
    on_demand = group.on_demand(machines)
    for count, is_spot in ((on_demand, False), (machines - on_demand, True)):
        quota, *others = {quota_of(name, is_spot=is_spot) for name in group.types}
        if quota and not others:
            total[quota] += count * min(machine_type(name).vcpus for name in group.types)
    return +total
