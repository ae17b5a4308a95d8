"""Computes a group's revision: a hash of its user data, image and launch settings.

A roll replaces each machine whose revision differs from its group's. With `updates.inPlace`, Keelson's own
files are hashed apart, since a running machine may be able to take new ones.
"""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic_core import to_jsonable_python

from ..protocol import machine_files, revisions
from ..protocol.redaction import FREE_TEXT, redacted_document
from ..spec.addresses import zone_names
from ..spec.catalogue import ANY_NAME, Setting, Steps, has_type, reaches, settings_of
from ..spec.models import aws_fields, fields
from ..spec.models.cluster import ClusterSpec
from ..spec.models.effects import Action, Scope
from ..spec.topology import API_ROLES, NODE_ROLES, Group, image_of
from .agent_archive import agent_archive
from .difference import KUBEADM_COMPONENTS
from .documents import pem_blocks
from .kubeadm import kubeadm_config
from .kubelet import kubelet_config
from .names import Names, digest
from .user_data import agent_settings, cloud_config, files_of, user_data

DIGEST_LENGTH = 16


def revision(spec: ClusterSpec, group: Group, names: Names, image_id: str) -> str:
    launch = [image_id, launch_settings(spec, group)]
    if not spec.updates.in_place:
        return digest(json.dumps([user_data(spec, group, names), *launch], sort_keys=True), DIGEST_LENGTH)
    # The masters hold a machine to its group's kind of name, unless this part says that it is outdated.
    node_name = group.role in NODE_ROLES and (group.node.node_name or spec.node_name)
    fixed = machine_files.digest([cloud_config(spec, group, {}), *launch, node_name])
    return revisions.joined(fixed, machine_files.digest(files_of(spec, group, names)))


def offline_revision(spec: ClusterSpec, group: Group, names: Names) -> str:
    """Return a revision that changes when the real one does. An image's id follows from its name."""
    return revision(spec, group, names, image_of(group, spec.machines.image_version) or "pinned")


def launch_settings(spec: ClusterSpec, group: Group) -> dict[str, Any]:
    """Return the settings that EC2 launches the group's machines with, apart from user data and the image."""
    found: dict[str, Any] = {}
    for setting, value in _replacing_values(spec, group, at_launch=True):
        if value != setting.field.default or setting.effect.hash_default:
            # Running machines' revisions hash a cluster-wide setting under its last key alone.
            steps = setting.steps if setting.effect.scope is Scope.SECTION else setting.steps[-1:]
            _put(found, steps, _plain(setting, value))
    return found


def machine_settings(spec: ClusterSpec, group: Group, names: Names) -> dict[str, Any]:
    """Return what a preview shows of a group, so that a reader sees why its revision changes."""
    found: dict[str, Any] = {"image": "pinned at creation", "agent": agent_archive().sha256[:12]}
    for at_launch in (True, False):
        for setting, value in _replacing_values(spec, group, at_launch):
            if value or value != setting.field.default:
                _put(found, setting.steps, _readable(setting, value))
    if group.machine.image:
        found.pop("machines", None)
    return found | _rendered(spec, group, names)


@cache
def _replacing(model: type[fields.Settings], at_launch: bool) -> list[Setting]:
    return [
        setting
        for setting in settings_of(model)
        if setting.effect.action is Action.REPLACE and setting.effect.at_launch == at_launch
        # The group's own settings hold the defaults that it has taken, and a map holds what is below it.
        if (setting.steps[0] != "machines" or setting.path == "machines.imageVersion")
        and ANY_NAME not in setting.steps
    ]


def _replacing_values(spec: ClusterSpec, group: Group, at_launch: bool) -> Iterator[tuple[Setting, Any]]:
    """Yield the settings that replace the group's machines: the cluster's first, and then its own."""
    for setting in _replacing(ClusterSpec, at_launch):
        if reaches(setting.effect.scope, group):
            yield from ((setting, value) for _, value in setting.values_in(spec))
    for setting in _replacing(type(group.machine), at_launch):
        if setting.effect.scope is Scope.SECTION:
            for steps, value in setting.values_in(group.machine):
                is_every_zone = steps == ("zones",) and len(value) >= len(zone_names(spec.network))
                yield setting, [] if is_every_zone else value


def _put(document: dict[str, Any], steps: Steps, value: Any) -> None:
    for step in steps[:-1]:
        document = document.setdefault(step, {})
    document[steps[-1]] = value


def _plain(setting: Setting, value: Any) -> Any:
    """Return a value as JSON holds it. A launch setting's list is sorted: its order replaces nothing."""
    if isinstance(value, list) and setting.effect.at_launch:
        value = sorted(value)
    return to_jsonable_python(value, by_alias=True)


def _readable(setting: Setting, value: Any) -> Any:
    if has_type(setting.field, fields.Authority):
        return _digests(value)
    if has_type(setting.field, aws_fields.SshKeys):
        return [_label(key) for key in sorted(value)]
    is_free_text = setting.steps[-1] in FREE_TEXT
    return redacted_document(_plain(setting, value)) if is_free_text else _plain(setting, value)


def _rendered(spec: ClusterSpec, group: Group, names: Names) -> dict[str, Any]:
    """Return the sections that are shown with Keelson's own values merged in, as the machines get them."""
    found: dict[str, Any] = {}
    if (agent := agent_settings(spec, group, names)).etcd_version:
        found["etcd"] = {
            "version": agent.etcd_version,
            "members": agent.etcd_members,
            "endpoints": agent.etcd_remotes,
            **({"metrics": True} if agent.etcd_metrics else {}),
            **({"options": agent.etcd_options} if agent.etcd_options else {}),
        }
    if agent.secrets:
        found["secrets"] = agent.secrets
    if group.role in NODE_ROLES:
        found["kubelet"] = kubelet_config(spec, group)
    if agent.node and agent.node.containerd:
        found["containerd"] = agent.node.containerd
    if group.role in API_ROLES:
        config = kubeadm_config(spec, group, names)
        for section, key in KUBEADM_COMPONENTS.items():
            if section in config:
                found[key] = {flag["name"]: flag["value"] for flag in config[section]["extraArgs"]}
        if agent.config_files:
            found["configFiles"] = redacted_document(agent.config_files)
    return found


def _digests(certificates: str | None) -> list[str]:
    return [f"sha256:{digest(block, DIGEST_LENGTH)}" for block in pem_blocks(certificates or "")]


def _label(ssh_key: str) -> str:
    kind, _, *comment = ssh_key.split(" ", 2)
    return " ".join([kind, f"sha256:{digest(ssh_key, DIGEST_LENGTH)}", *comment])
