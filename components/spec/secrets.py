"""Says which of the stack's secrets each machine needs, and where the config refers to them."""

from collections.abc import Iterator
from typing import Any

from .findings import join
from .models.cluster import ClusterSpec
from .models.components import ComponentSpec
from .readers.secrets import is_reference
from .topology import API_ROLES, NODE_ROLES, Group, Role, groups


def control_plane_sections(
    spec: ClusterSpec, role: Role = Role.MASTER
) -> dict[str, tuple[str, ComponentSpec]]:
    """Return the path and the settings of each program of the control plane that this role runs."""
    found = {"kube-apiserver": ("kubeApiServer", spec.kube_api_server)} if role in API_ROLES else {}
    if role is Role.MASTER:
        found["kube-controller-manager"] = ("kubeControllerManager", spec.kube_controller_manager)
        found["kube-scheduler"] = ("kubeScheduler", spec.kube_scheduler)
    return found


def references(spec: ClusterSpec, group: Group) -> dict[str, str]:
    """Return the name of each secret that the group's machines use, by the config path that names it."""
    places: dict[str, Any] = {f"{group.path}.secretFiles": group.machine.secret_files}
    if group.role in NODE_ROLES:
        places["registries"] = spec.registries
    for path, component in control_plane_sections(spec, group.role).values():
        places[f"{path}.configFiles"] = {
            name: file for name, file in component.config_files.items() if is_reference(file)
        }
    return {at: name for path, value in places.items() for at, name in _within(value, path)}


def secrets_of(spec: ClusterSpec, group: Group) -> list[str]:
    return sorted(set(references(spec, group).values()))


def all_references(spec: ClusterSpec) -> dict[str, str]:
    pools = {group.path: group for group in groups(spec)}.values()
    return {path: name for group in pools for path, name in references(spec, group).items()}


def _within(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if is_reference(value) and isinstance(value["secret"], str):
        yield path, value["secret"]
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _within(item, join(path, step))
