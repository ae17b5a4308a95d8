"""Writes the stack files' JSON Schema and docs/reference.md from the models. It takes no input."""

import json
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from pulumi_keelson.cli.schema import SCHEMA_FILE, bounds, default_of, schema_text
from pulumi_keelson.spec.catalogue import ANY_NAME, effect_of, has_type, is_section, scope_below
from pulumi_keelson.spec.loading.load import CERTIFICATE_KEY
from pulumi_keelson.spec.models import fields
from pulumi_keelson.spec.models.cluster import ClusterSpec
from pulumi_keelson.spec.models.effects import Scope
from pulumi_keelson.spec.models.machines import MachineSpec, NodeSpec, Taint
from pulumi_keelson.spec.readers.kubelet_fields import OWNED

ROOT = Path(__file__).parent.parent
COMMAND = ".venv/bin/python tools/reference.py"

INTRODUCTION = f"""\
<!-- Generated from the models by `{COMMAND}`. -->

# Reference

Every key of a stack's `config`. In a file, a top-level key starts with `keelson:`. The paths are those that
`pulumi config set --path` takes, and `NAME` is a key that you choose.
[Configuration](configuration.md) explains how values are read, and how settings work together.

The last column says what `pulumi up` does to a running cluster when the value changes. A value that is
unused, or that a group overrides, does nothing there. `keelson diff` gives the answer for one change.

| On a change | Meaning |
|---|---|
| nothing | Nothing that runs changes. A later launch, roll or destroy reads the value. |
| in place | The change is applied, and no machine is replaced. A count or a size adds or removes machines. |
| replace | The machines named are rolled. Nodes are all machines but dedicated etcd hosts. |
| refuse | The preview fails with the reason, and nothing changes. |"""
SCALARS = {bool: "boolean", float: "number", int: "integer", str: "text", IPv4Network: "CIDR"}
SHARED = {
    MachineSpec: ("Machines", "Masters, API servers, node groups and dedicated etcd hosts take these."),
    NodeSpec: ("Nodes", "Masters, API servers and node groups also take these."),
}


def _type(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(_type(choice) for choice in arguments if choice is not NoneType)
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin is list:
        return f"list of {_type(arguments[0])}"
    if origin is dict:
        return "map" if arguments[1] is Any or is_section(arguments[1]) else f"map of {_type(arguments[1])}"
    if kind is Taint:
        return "[taints](#taints)"
    return "map" if is_section(kind) else SCALARS[kind]


def _default(field: FieldInfo) -> str:
    default = default_of(field)
    if default and get_args(field.annotation) == (Taint,):
        default = [f"{taint.key}:{taint.effect}" for taint in field.default]
    if default in (None, "", [], {}):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _row(path: str, field: FieldInfo, scope: Scope = Scope.SECTION) -> str:
    kind = "[kubelet fields](#kubelet-fields)" if has_type(field, fields.Kubelet) else _type(field.annotation)
    limits = bounds(field)
    if limits:
        highest = limits.get("maximum", 2**31)
        kind += f", {limits.get('minimum', 0)} " + (f"to {highest:,}" if highest < 2**31 else "or more")
    meaning = (field.description or "").replace("|", r"\|").replace("<", "&lt;")
    return f"| `{path}` | {kind} | {_default(field)} | {meaning} | {effect_of(field, scope) or ''} |"


def _own_fields(model: type[BaseModel]) -> Iterator[tuple[str, FieldInfo]]:
    """Yield the model's fields, except those that a table of shared settings already describes."""
    shared = [base for base in SHARED if model is not base and issubclass(model, base)]
    for name, field in model.model_fields.items():
        inherited = [base.model_fields[name] for base in shared if name in base.model_fields]
        if all(_row(name, other) != _row(name, field) for other in inherited):
            yield field.alias or name, field


def _section_of(path: str, field: FieldInfo) -> tuple[str, Any] | None:
    """Return the path and model of the section that a field holds, or None for a plain value."""
    kind = field.annotation
    if get_origin(kind) is dict:
        path, kind = f"{path}.{ANY_NAME}", get_args(kind)[1]
    return (path, kind) if is_section(kind) else None


def _rows(model: type[BaseModel], prefix: str = "", scope: Scope = Scope.SECTION) -> Iterator[str]:
    for key, field in _own_fields(model):
        yield _row(prefix + key, field, scope)
        if below := _section_of(prefix + key, field):
            yield from _rows(below[1], f"{below[0]}.", scope_below(field, scope))


def _chapter(title: str, text: str, rows: Iterable[str]) -> str:
    table = "\n".join(["| Key | Type | Default | Meaning | On a change |", "|---|---|---|---|---|", *rows])
    return f"## {title}\n\n{text}\n\n{table}"


def _also(model: type[BaseModel]) -> str:
    """Return links to the shared settings that this section, or one inside it, takes."""
    models = [model, *(field.annotation for field in model.model_fields.values())]
    links = [
        f"[{title.lower()}](#{title.lower()})"
        for base, (title, _) in SHARED.items()
        if any(is_section(kind) and issubclass(kind, base) for kind in models)
    ]
    return f" See also the settings of {' and '.join(links)}." if links else ""


def _chapters() -> Iterator[str]:
    top = dict(_own_fields(ClusterSpec))
    sections = {key: below for key, field in top.items() if (below := _section_of(key, field))}
    rows = [_row("aws:region" if key == "region" else key, top[key]) for key in top if key not in sections]
    rows.append(f"| `{CERTIFICATE_KEY}` | secret |  | The private key of api.certificate. | in place |")
    yield _chapter("The cluster", "Only `aws:region` and `kubernetesVersion` are required.", rows)
    for key, (path, model) in sections.items():
        settings = _rows(model, f"{path}.", scope_below(top[key], Scope.SECTION))
        yield _chapter(key, f"{top[key].description}{_also(model)}", settings)
    for model, (title, text) in SHARED.items():
        yield _chapter(title, text, _rows(model))
    yield _chapter("Taints", "A taint is `key=value:Effect`, `key:Effect`, or a map of these.", _rows(Taint))
    yield "\n".join(
        [
            "## Kubelet fields\n",
            "`kubelet` takes every field of upstream's KubeletConfiguration but these, which Keelson sets.\n",
            "| Field | Why, or what to do instead |",
            "|---|---|",
            *(f"| `{name}` | {advice} |" for name, advice in OWNED.items()),
        ]
    )


def generated() -> dict[str, str]:
    """Return the text of each generated file, by its path in the repository."""
    return {SCHEMA_FILE: schema_text(), "docs/reference.md": "\n\n".join([INTRODUCTION, *_chapters()]) + "\n"}


if __name__ == "__main__":
    for name, text in generated().items():
        (ROOT / name).write_text(text)
        print(f"wrote {name}")
