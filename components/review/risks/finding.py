"""Finds a change's risks: those of its rolls, of etcd's steps, and of each setting by its rule."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from ...spec.catalogue import ANY_NAME, Setting, Steps, setting_at
from ...spec.models.cluster import ClusterSpec
from ...spec.models.effects import Action
from ...spec.topology import NODE_ROLES, groups
from ..etcd_steps import EtcdStep
from ..outage import Outage
from ..rolls import ChangeInPlace, Roll
from ..settings import ABSENT, Change
from ..text import codes
from . import access, cluster, machines
from .kinds import KINDS, Changed, Kind, Risk, Rule, harmless

_IN_A_GROUP = re.compile(rf"(?:masters|apiServers|etcd\.(?:main|events)|nodeGroups\.{ANY_NAME})\.(.+)")
_OF_OUTAGE: dict[str, Kind] = {"capacity": "capacity", "access": "access"}


def rule_for(setting: Setting) -> Rule:
    """Return the setting's rule. Every setting must have one, unless the Guard refuses to change it."""
    if in_group := _IN_A_GROUP.fullmatch(setting.path):
        return machines.RULES[in_group[1]]
    if setting.effect.action is Action.REFUSE:
        return harmless
    return access.RULES.get(setting.path) or cluster.RULES[setting.path]


def risks(
    old: ClusterSpec,
    new: ClusterSpec,
    changes: Sequence[Change],
    rolls: Sequence[Roll],
    outages: Sequence[Outage],
    etcd: Sequence[EtcdStep],
) -> list[Risk]:
    found = [Risk(_kind(outage), outage.message, outage.certain) for outage in outages]
    found += _evictions(old, new, rolls)
    for step in etcd:
        if step.action in ("found", "delete"):
            found.append(Risk("data", "The cluster's events start empty."))
    seen: set[Steps] = set()
    for change in changes:
        setting = setting_at(change.steps)
        # A map of sections changes by whole items, and any other value is judged whole.
        has_sections = any(isinstance(side, BaseModel) for side in (change.old, change.new))
        steps = change.steps if has_sections else change.steps[: len(setting.steps)]
        if steps not in seen and (has_sections or setting.values_in(new) or setting.values_in(old)):
            seen.add(steps)
            found += rule_for(setting)(Changed(steps, _at(old, steps), _at(new, steps), old, new))
    return sorted(dict.fromkeys(found), key=lambda risk: (KINDS.index(risk.kind), not risk.certain))


def _kind(outage: Outage) -> Kind:
    if outage.of == "capacity" and "evicted" in outage.message:
        return "eviction"
    return _OF_OUTAGE.get(outage.of, "outage")


def _at(value: Any, steps: Steps) -> Any:
    for step in steps:
        if isinstance(value, BaseModel):
            value = getattr(
                value, next(n for n, field in type(value).model_fields.items() if field.alias == step)
            )
        else:
            value = value.get(step, ABSENT)
    return value


def _evictions(old: ClusterSpec, new: ClusterSpec, rolls: Sequence[Roll]) -> Iterator[Risk]:
    nodes = {group.pool for group in groups(new) if group.role in NODE_ROLES and group.max_size}
    drained, tight = [], []
    for roll in rolls:
        if roll.group in nodes and not (isinstance(roll, ChangeInPlace) and roll.effect == Action.RESTART):
            drained.append(roll.group)
        elif isinstance(roll, ChangeInPlace) and roll.may_drain:
            tight.append(roll.group)
    if drained:
        yield Risk(
            "eviction", f"Every pod on {codes(drained)} is evicted once, within its disruption budget."
        )
    if tight:
        yield Risk("eviction", f"A node of {codes(tight)} is drained first if its pods no longer fit.", False)
    if set(new.replace) - set(old.replace):
        yield Risk("eviction", "Pods on the machines in `replace` are evicted.")
