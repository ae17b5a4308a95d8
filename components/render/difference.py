"""Works out the least that a running machine needs in order to go from one set of files to another."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import yaml
from pydantic.alias_generators import to_camel

from ..protocol import layout, machine_files
from ..protocol.machine_files import Files
from ..spec.kubelet import effects
from ..spec.kubelet.room import takes_room
from ..spec.models.effects import Action, strongest
from ..spec.readers import containerd_fields

API_SERVER = "kube-apiserver"
KUBEADM_COMPONENTS = {
    "apiServer": "kubeApiServer",
    "controllerManager": "kubeControllerManager",
    "scheduler": "kubeScheduler",
}


class Cause(NamedTuple):
    """A field that differs, and what that alone needs."""

    field: str
    action: Action
    renews_pods: bool = False
    stops_servers: bool = False  # etcd or the API server restarts


@dataclass(frozen=True)
class Difference:
    causes: tuple[Cause, ...] = ()
    takes_room: bool = False  # fewer pods fit afterwards

    @property
    def action(self) -> Action:
        return strongest(cause.action for cause in self.causes)

    @property
    def fields(self) -> list[str]:
        """The fields that call for the action."""
        return list(dict.fromkeys(cause.field for cause in self.causes if cause.action is self.action))

    @property
    def renews_pods(self) -> bool:
        return any(cause.renews_pods for cause in self.causes)

    @property
    def stops_servers(self) -> bool:
        return self.action is Action.REBOOT or any(cause.stops_servers for cause in self.causes)

    def __str__(self) -> str:
        may_drain = self.action is Action.RESTART and self.takes_room
        return f"{self.action}{' (after a drain where the pods no longer fit)' if may_drain else ''}"


def between(old: Files, new: Files) -> Difference:
    causes: list[Cause] = []
    is_tighter = False
    for path in changed_keys(old, new):
        if path == layout.SETTINGS_FILE:
            causes += _of_settings(*(asdict(machine_files.settings(files)) for files in (old, new)))
        elif path == layout.KUBELET_CONFIG_FILE:
            before, after = document(old, path), document(new, path)
            causes += _of_kubelet(before, after)
            is_tighter = takes_room(before, after)
        elif path == layout.KUBEADM_CONFIG_FILE:
            causes += _of_kubeadm(document(old, path), document(new, path))
        else:
            causes.append(_OF_FILES.get(path) or Cause(path, Action.REPLACE))
    return Difference(tuple(causes), is_tighter)


def document(files: Files, path: str) -> dict[str, Any]:
    return dict(yaml.load(files[path], yaml.CSafeLoader))


_OF_FILES = {
    # A new agent may restart anything, but leaves alone what it would set up as it is.
    machine_files.AGENT_CHECKSUM: Cause("Keelson's agent", Action.RESTART),
    machine_files.AGENT_UNIT: Cause("Keelson's agent", Action.RESTART),
    machine_files.AUDIT_POLICY: Cause("security.auditLog", Action.RESTART, stops_servers=True),
    machine_files.OIDC_AUTHORITY: Cause("access.oidc", Action.RESTART, stops_servers=True),
}
_CONFIG_NAMES = {
    "changes_in_place": "updates.inPlace",
    "etcd_members": "etcd",
    "etcd_remotes": "etcd",
    "name_by": "nodeName",
    "pause_image": "the pause image",
    "proxy": "egressProxy",
    "pulls_from_ecr": "iam.pullFromEcr",
    "ssm": "access.ssm",
}


def changed_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [key for key in {**old, **new} if old.get(key) != new.get(key)]


def _if_patch(old: str | None, new: str | None, action: Action) -> Action:
    return action if old and new and old.split(".")[:2] == new.split(".")[:2] else Action.REPLACE


def _of_settings(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Cause]:
    for key in changed_keys(old, new):
        before, after = old[key], new[key]
        match key:
            case "node" if before and after:
                yield from _of_settings(before, after)
            case "kubernetes_version":
                yield Cause("kubernetesVersion", _if_patch(before, after, Action.RESTART))
            case "etcd_version":
                yield Cause("etcd's version", _if_patch(before, after, Action.RESTART), stops_servers=True)
            case "containerd_version":  # each pod keeps the shim that started it
                yield Cause("containerdVersion", _if_patch(before, after, Action.DRAIN_AND_RESTART), True)
            case "prefix_count":
                yield Cause("kubelet.maxPods", Action.RESTART if after < before else Action.REPLACE)
            case "containerd":
                yield from map(_of_containerd, changed_keys(before, after))
            case "files_mirror":
                yield Cause("mirrors.files", Action.RESTART)
            case "etcd_metrics":
                yield Cause("etcd.metrics", Action.RESTART, stops_servers=True)
            case "encrypts_secrets":
                yield Cause("security.encryptSecrets", Action.RESTART, stops_servers=True)
            case "etcd_options":
                yield Cause("etcd.options", Action.RESTART, stops_servers=True)
            case "config_files":
                yield Cause(
                    "configFiles", Action.RESTART, stops_servers=API_SERVER in changed_keys(before, after)
                )
            case "secrets":
                read = {file.get("secret") for file in new["config_files"].get(API_SERVER, {}).values()}
                yield Cause(
                    "secrets", Action.RESTART, stops_servers=not read.isdisjoint(changed_keys(before, after))
                )
            case "registries" | "secret_files":
                yield Cause(to_camel(key), Action.RESTART)
            case _:
                yield Cause(_CONFIG_NAMES.get(key, key), Action.REPLACE)


def _of_containerd(field: str) -> Cause:
    if field in containerd_fields.FOR_NEW_PODS:
        return Cause(f"containerd.{field}", Action.DRAIN_AND_RESTART, renews_pods=True)
    return Cause(
        f"containerd.{field}", Action.RESTART if field in containerd_fields.ON_RESTART else Action.REPLACE
    )


def _of_kubelet(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Cause]:
    for field in changed_keys(old, new):
        action = effects.ACTIONS.get(field, Action.REPLACE)
        is_reservation = field in ("kubeReserved", "systemReserved")
        moves_cpus = is_reservation and old.get(field, {}).get("cpu") != new.get(field, {}).get("cpu")
        if moves_cpus and new.get("cpuManagerPolicy") == "static":  # it decides which CPUs pods may hold
            action = Action.DRAIN_AND_RESTART
        yield Cause(f"kubelet.{field}", action, renews_pods=field in effects.FOR_NEW_PODS)


def _of_kubeadm(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Cause]:
    for section in changed_keys(old, new):
        if section in KUBEADM_COMPONENTS:
            before, after = (_flags(config[section]) for config in (old, new))
            name, stops = KUBEADM_COMPONENTS[section], section == "apiServer"
            fields = [f"{name} --{flag}" for flag in changed_keys(before, after)] or [name]
            yield from (Cause(field, Action.RESTART, stops_servers=stops) for field in fields)
        elif section == "kubernetesVersion":
            yield Cause(section, _if_patch(old[section], new[section], Action.RESTART), stops_servers=True)
        else:
            yield Cause({"imageRepository": "mirrors.images"}.get(section, section), Action.REPLACE)


def _flags(component: dict[str, Any]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for flag in component["extraArgs"]:
        found.setdefault(flag["name"], []).append(flag["value"])
    return found
