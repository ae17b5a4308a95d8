"""Lists every setting that the models declare, for the Guard, revisions, `keelson diff` and the reference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, TypeGuard, get_args, get_origin

from pydantic.fields import FieldInfo

from .models.cluster import ClusterSpec
from .models.effects import Effect, Scope
from .models.fields import Settings
from .topology import API_ROLES, NODE_ROLES, Group, Role

Steps = tuple[str, ...]

ANY_NAME = "NAME"  # in a setting's path, a key that the user chooses, such as a node group's name
_ROLES = {
    Scope.ALL: tuple(Role),
    Scope.NODES: NODE_ROLES,
    Scope.API_SERVERS: API_ROLES,
    Scope.MASTERS: (Role.MASTER,),
}


@dataclass(frozen=True)
class Setting:
    """A declared field at one place in the config."""

    steps: Steps  # the config's keys, such as ("masters", "machineType")
    attributes: Steps  # the same path in Python's names
    field: FieldInfo
    effect: Effect

    @cached_property
    def path(self) -> str:
        return path_of(self.steps)

    def values_in(self, section: Settings) -> list[tuple[Steps, Any]]:
        """Return the setting's path and value, once for each NAME, and not at all where it is unused."""
        found: list[tuple[Steps, Any]] = [((), section)]
        for key, name in zip(self.steps, self.attributes, strict=True):
            if key == ANY_NAME:
                found = [((*at, chosen), item) for at, items in found for chosen, item in items.items()]
            else:
                found = [((*at, key), getattr(holder, name)) for at, holder in found if holder.uses(name)]
        return found


def path_of(steps: Steps) -> str:
    """Join the config's keys with dots. The region is the AWS provider's key, not Keelson's."""
    return "aws:region" if steps == ("region",) else ".".join(steps)


def is_section(kind: Any) -> TypeGuard[type[Settings]]:
    return isinstance(kind, type) and issubclass(kind, Settings)


def has_type(field: FieldInfo, alias: object) -> bool:
    """True if the field has this type of models/fields.py. pydantic keeps only the type's validator."""
    return get_args(alias)[1] in field.metadata


def effect_of(field: FieldInfo, scope: Scope = Scope.SECTION) -> Effect | None:
    """Return the field's declared effect, with `scope` for the machines of its section."""
    effect = next((item for item in field.metadata if isinstance(item, Effect)), None)
    return replace(effect, scope=scope) if effect and effect.scope is Scope.SECTION else effect


def scope_below(field: FieldInfo, scope: Scope) -> Scope:
    """Return the scope inside a section: the one that it declares, or else `scope`, which it inherits."""
    return next((item for item in field.metadata if isinstance(item, Scope)), scope)


@cache
def settings_of(model: type[Settings]) -> tuple[Setting, ...]:
    """List the settings in a section and in the sections below it. Each must declare its effect."""
    return tuple(_walk(model, (), (), Scope.SECTION))


def _walk(model: type[Settings], steps: Steps, attributes: Steps, scope: Scope) -> Iterator[Setting]:
    for name, field in model.model_fields.items():
        keys, names, kind = (*steps, field.alias or name), (*attributes, name), field.annotation
        if is_section(kind):
            yield from _walk(kind, keys, names, scope_below(field, scope))
            continue
        if not (effect := effect_of(field, scope)):
            raise TypeError(f"{model.__name__}.{name} has no effect; declare it with setting()")
        yield Setting(keys, names, field, effect)
        if get_origin(kind) is dict and is_section(item := get_args(kind)[1]):
            yield from _walk(item, (*keys, ANY_NAME), (*names, ANY_NAME), scope)


@cache
def _by_steps() -> dict[Steps, Setting]:
    return {setting.steps: setting for setting in settings_of(ClusterSpec)}


def setting_at(steps: Sequence[str]) -> Setting:
    """Return the setting that holds the value at these keys: for kubelet.maxPods, that is kubelet."""
    known = _by_steps()
    pattern: Steps = ()
    for step in steps:
        pattern = (*pattern, ANY_NAME if pattern in known else step)
    while pattern and pattern not in known:
        pattern = pattern[:-1]
    return known[pattern]


def reaches(scope: Scope | None, group: Group) -> bool:
    """True if a scope that names roles includes the group's. Scope.SECTION and Scope.LISTED name none."""
    if scope is Scope.ETCD_HOSTS:
        return bool(group.etcd)
    return scope in _ROLES and group.role in _ROLES[scope]
