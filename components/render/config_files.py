"""Turns the control plane's configFiles into the agent's settings, and into kubeadm's flags and mounts."""

from typing import Any

from ..protocol import layout
from ..spec.checks.config_files import document_of
from ..spec.kubelet.settings import merged
from ..spec.models.cluster import ClusterSpec
from ..spec.models.components import ComponentSpec
from ..spec.readers.secrets import is_reference
from ..spec.secrets import control_plane_sections
from ..spec.topology import Group
from .documents import ordered, to_yaml

# With a config file, the scheduler ignores its flags for the login and for profiling.
_SCHEDULERS_DEFAULTS = {"enableProfiling": False, "enableContentionProfiling": False}
_SCHEDULERS_LOGIN = {"clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"}}


def files_for_agent(spec: ClusterSpec, group: Group) -> dict[str, dict[str, dict[str, str]]]:
    """Return each file's text or its secret's name, by program and by file."""
    return {
        component: {name: _file(name, file) for name, file in sorted(settings.config_files.items())}
        for component, (_, settings) in control_plane_sections(spec, group.role).items()
        if settings.config_files
    }


def flags(component: str, settings: ComponentSpec) -> dict[str, str]:
    return {name: f"{_folder(component)}/{name}" for name in settings.config_files if "." not in name}


def mounts(component: str, settings: ComponentSpec) -> list[dict[str, Any]]:
    place = {"hostPath": _folder(component), "mountPath": _folder(component), "readOnly": True}
    return [{"name": "config-files", **place}] if settings.config_files else []


def _folder(component: str) -> str:
    return f"{layout.CONFIG_FILES}/{component}"


def _file(name: str, file: Any) -> dict[str, str]:
    if is_reference(file):
        return dict(file)
    if name == "config":
        file = merged(_SCHEDULERS_DEFAULTS | (document_of(file) or {}), _SCHEDULERS_LOGIN)
    return {"text": file if isinstance(file, str) else to_yaml(ordered(file))}
