"""Finds the nearest instance type that Keelson can use."""

import re

from ..spec.machines import MachineType, machine_type
from ..spec.models.machines import MachineSpec
from ..spec.tables import table
from .ledger import Field, Kind

_NITRO_SUCCESSORS = {
    **dict.fromkeys(("t1", "t2"), "t3"),
    **dict.fromkeys(("c1", "c3", "c4"), "c5"),
    **dict.fromkeys(("m2", "r3", "r4"), "r5"),
    **dict.fromkeys(("d2", "h1"), "d3en"),
    **dict.fromkeys(("i2", "i3"), "i4i"),
    "x1": "x2idn",
    "x1e": "x2iedn",
}
_GPU_SUCCESSORS = {**dict.fromkeys(("g2", "g3", "g3s", "g4ad", "p2"), "g4dn"), "p3": "g5"}
_GENERAL_FAMILY = "m5"
_CONTROL_PLANE_VCPUS, _CONTROL_PLANE_MIB = 2, 2048


def _smallest_with(family: str, vcpus: int, memory_mib: int) -> MachineType:
    """Return the family's smallest type with these vCPUs and this memory, or else its largest."""
    members = [machine_type(name) for name in table("machines") if name.partition(".")[0] == family]
    members.sort(key=lambda one: (one.vcpus, one.memory_mib, "metal" in one.name))
    return next((one for one in members if one.vcpus >= vcpus and one.memory_mib >= memory_mib), members[-1])


def _gpu_successor(name: str) -> str | None:
    """Return a current GPU type with as many vCPUs as a former one, or None for any other type."""
    parts = re.fullmatch(r"(\w+)\.(\d*)xlarge", name)
    if not (parts and parts[1] in _GPU_SUCCESSORS):
        return None
    return _smallest_with(_GPU_SUCCESSORS[parts[1]], 4 * int(parts[2] or 1), 0).name


def usable_type(name: str, field: Field, serves_api: bool) -> str:
    """Return the instance type itself if Keelson can use it, or else the nearest one, with a note.

    A type that isn't Nitro is replaced under any network plugin, so that the plugin can be changed later.
    """
    if successor := _gpu_successor(name):
        field.note(f"{name} is a former GPU type; {successor} takes its place")
        field.note(
            "has another GPU than before, and Keelson installs no driver; see GPUs in docs/nodes.md",
            Kind.CHECK,
        )
        return successor
    if name not in table("machines"):
        default = MachineSpec().machine_type
        field.note(f"{name} is not a type that Keelson knows; {default} takes its place")
        return default
    old = machine_type(name)
    family, vcpus, memory_mib = name.partition(".")[0], old.vcpus, old.memory_mib
    faults = []
    if not old.nitro:
        family = _NITRO_SUCCESSORS.get(family, _GENERAL_FAMILY)
        faults.append("is not a Nitro type, which etcd's volumes and the vpc plugin need")
    if serves_api and (vcpus < _CONTROL_PLANE_VCPUS or memory_mib < _CONTROL_PLANE_MIB):
        # kubeadm's minimum would leave no room for etcd and the add-ons.
        vcpus, memory_mib = max(vcpus, _CONTROL_PLANE_VCPUS), max(memory_mib, 2 * _CONTROL_PLANE_MIB)
        faults.append("is too small for kubeadm, which needs 2 vCPUs and 2 GiB")
    if not faults:
        return name
    new = _smallest_with(family, vcpus, memory_mib).name
    field.note(f"{name} {', and '.join(faults)}; {new} takes its place")
    return new
