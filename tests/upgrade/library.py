"""Describes what a program can import from Keelson, and says where the present code breaks such a program."""

import dataclasses
import enum
import inspect
import pkgutil
from importlib import import_module

from pydantic import BaseModel

PACKAGE = "pulumi_keelson"
# Version 1 exports its components without their arguments. A program finds those, and what they are made
# from, in these modules.
MODULES = [
    *("addons", "api_endpoint", "cluster", "etcd", "firewall", "foundation", "images", "masters", "network"),
    *("node_group", "pki", "roles", "service_accounts", "stack", "store"),
    *("operations.resources", "render.names", "spec.model", "spec.topology"),
]
OTHER_DEFAULT = "..."


def describe():
    """Each public name, as `module:name`, with its parameters if it can be called."""
    package = import_module(PACKAGE)
    found = {f"{PACKAGE}:{name}": getattr(package, name) for name in package._MODULES}
    for module in (import_module(f"{PACKAGE}.{name}") for name in MODULES):
        for name, value in vars(module).items():
            if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__:
                found[f"{module.__name__}:{name}"] = value
    names, seen = list(found), set()
    for name, value in found.items():
        if inspect.isclass(value) and value not in seen:
            seen.add(value)
            names += [f"{name}.{member}" for member in _members(value)]
    return {name: _parameters(pkgutil.resolve_name(name)) for name in sorted(names)}


def _members(cls):
    if issubclass(cls, BaseModel):  # its methods are validators
        return []
    if issubclass(cls, enum.Enum):
        return list(cls.__members__)
    fields = {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    ours = [base for base in cls.__mro__ if base.__module__.startswith(PACKAGE)]
    return {name for base in ours for name in vars(base) if not name.startswith("_")} - fields


def _parameters(value):
    """As in a signature: `name` or `name=default`, and `*` before those that are passed only by name."""
    if not callable(value) or isinstance(value, enum.EnumType):
        return None
    if inspect.isclass(value) and issubclass(value, BaseModel):
        fields = value.model_fields.items()
        return ["*", *(name if f.is_required() else f"{name}={_default(f.default)}" for name, f in fields)]
    described = []
    for found in inspect.signature(value).parameters.values():
        if found.kind in (found.VAR_POSITIONAL, found.VAR_KEYWORD):
            continue
        if found.kind is found.KEYWORD_ONLY and "*" not in described:
            described.append("*")
        required = found.default is found.empty
        described.append(found.name if required else f"{found.name}={_default(found.default)}")
    return described


def _default(value):
    return repr(value) if isinstance(value, str | int | float | None) else OTHER_DEFAULT


def broken(recorded):
    """One line for each recorded name that is gone, and for each way to call it that no longer works."""
    found = []
    for name, old in recorded.items():
        try:
            value = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            found.append(f"{name} is gone ({error})")
        else:
            if old is not None:
                found += [f"{name} {fault}" for fault in broken_calls(old, _parameters(value) or [])]
    return found


def broken_calls(old, new):
    before, after = ([text.partition("=")[0] for text in side] for side in (old, new))
    by_position = before[: before.index("*")] if "*" in before else before
    if after[: len(by_position)] != by_position:
        yield f"must begin with the parameters ({', '.join(by_position)}), not ({', '.join(after)})"
    for name, text in zip(before, old, strict=True):
        if name != "*" and name not in after:
            yield f"no longer takes {name}"
        elif "=" in text and text not in new:
            yield f"no longer has the default {text}"
    for text in new:
        if text != "*" and "=" not in text and text not in before:
            yield f"now requires {text}"
