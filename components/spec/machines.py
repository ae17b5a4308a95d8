"""Looks up the CPUs, memory and other properties of EC2's instance types."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .tables import table


class MachineType(NamedTuple):
    name: str
    vcpus: int
    memory_mib: int
    architecture: Literal["amd64", "arm64"]
    nitro: bool
    addresses_per_interface: int


def machine_type(name: str) -> MachineType:
    return MachineType(name, *table("machines")[name])


def smallest(names: Sequence[str]) -> MachineType:
    """Return a type with the lowest of each figure among these, which is all that a group can rely on."""
    types = [machine_type(name) for name in names]
    return MachineType(
        name=names[0] if len(names) == 1 else f"the smallest of {', '.join(names)}",
        vcpus=min(one.vcpus for one in types),
        memory_mib=min(one.memory_mib for one in types),
        architecture=types[0].architecture,
        nitro=all(one.nitro for one in types),
        addresses_per_interface=min(one.addresses_per_interface for one in types),
    )


def is_burstable(name: str) -> bool:
    return bool(re.match(r"t\d", name))


def has_nvidia_gpu(name: str) -> bool:
    return bool(re.match(r"(gr?|p)\d", name)) and not name.startswith("g4ad")
