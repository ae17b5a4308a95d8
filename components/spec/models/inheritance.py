"""Gives each section of machines the cluster's defaults, from `machines`, for what it doesn't set itself."""

from typing import Any, TypeVar

from ..machines import is_burstable
from .machines import MachineDefaultsSpec, MachineSpec, NodeGroupSpec

M = TypeVar("M", bound=MachineSpec)

_OF_ONE_VOLUME_TYPE = ("root_volume_iops", "root_volume_throughput")
_INHERITED = ("root_volume_size", "root_volume_type", *_OF_ONE_VOLUME_TYPE, "cpu_credits")


def inherited(defaults: MachineDefaultsSpec, machine: MachineSpec) -> list[str]:
    """Return the names of the single values that these machines take from the defaults."""
    own = machine.model_fields_set
    names = [name for name in _INHERITED if getattr(defaults, name) is not None and name not in own]
    if "root_volume_type" in own and machine.root_volume_type != (defaults.root_volume_type or "gp3"):
        names = [name for name in names if name not in _OF_ONE_VOLUME_TYPE]
    types = [
        machine.machine_type,
        *(machine.other_machine_types if isinstance(machine, NodeGroupSpec) else []),
    ]
    return [name for name in names if name != "cpu_credits" or all(map(is_burstable, types))]


def with_defaults(defaults: MachineDefaultsSpec, machine: M) -> M:
    """Return the section with the defaults in it. Doing so twice changes nothing more."""
    values = {name: getattr(defaults, name) for name in inherited(defaults, machine)}
    for name in ("cloud_config", "iam_policies"):
        if shared := getattr(defaults, name):
            values[name] = _combined(shared, getattr(machine, name))
    if not values:
        return machine
    copy = machine.model_copy(update=values)
    object.__setattr__(
        copy, "__pydantic_fields_set__", set(machine.model_fields_set)
    )  # the stack set no more
    return copy


def _combined(shared: Any, own: Any) -> Any:
    if isinstance(shared, dict) and isinstance(own, dict):
        return shared | {key: _combined(shared.get(key), value) for key, value in own.items()}
    if isinstance(shared, list) and isinstance(own, list):
        return shared + [item for item in own if item not in shared]
    return own
