"""`keelson schema`: a JSON Schema for stack files, made from the models.

pydantic's own schema describes a value once it is read. This one describes how it may be written, which is
wider: `pulumi config set` stores numbers, switches, lists and maps as text. Each keyword of JSON Schema
applies to one type only, so a single schema holds both forms, and editors complete from it.
"""

import json
from ipaddress import IPv4Network
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from ..spec.catalogue import effect_of, has_type, scope_below
from ..spec.loading.layers import EXTENDS, NAMESPACE
from ..spec.loading.load import CERTIFICATE_KEY
from ..spec.models import aws_fields, fields
from ..spec.models.cluster import ClusterSpec
from ..spec.models.effects import Scope
from ..spec.models.machines import Taint
from ..spec.readers.containerd_fields import FOR_NEW_PODS, ON_RESTART
from ..spec.readers.kubelet_fields import OWNED
from ..spec.tables import table
from ..spec.versions import releases

Schema = dict[str, Any]

SCHEMA_FILE = "stack.schema.json"

_UNSET: Schema = {"enum": [None, "", "null"]}
_WHOLE: Schema = {"type": ["integer", "string"], "pattern": "^[-+]?[0-9]+$"}
_SWITCH: Schema = {
    "type": ["boolean", "string"],
    "pattern": "^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|[Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])$",
}
# YAML keeps the spelling of whole numbers and booleans, but turns 1.30 into 1.3.
_TEXT: Schema = {"type": ["string", "integer", "boolean"]}
_TEXT_OR_NUMBER: Schema = {"type": ["string", "number", "boolean"]}
_SECRET: Schema = {
    "type": "object",
    "properties": {"secure": {"type": "string"}},
    "required": ["secure"],
    "additionalProperties": False,
}
_KUBELET_UNITS = {
    "duration": " A duration, such as 30s.",
    "quantity": " A quantity, such as 10Mi.",
}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _list(items: Schema) -> Schema:
    return {"type": ["array", "string", "null"], "pattern": r"^(\s*\[|null$|$)", "items": items}


def _map(others: Schema | bool, **named: Schema) -> Schema:
    forms = {"type": ["object", "string", "null"], "pattern": r"^(\s*\{|null$|$)"}
    return forms | ({"properties": named} if named else {}) | {"additionalProperties": others}


def bounds(field: FieldInfo) -> dict[str, int]:
    names = {"ge": "minimum", "le": "maximum"}
    return {names[key]: getattr(rule, key) for rule in field.metadata for key in names if hasattr(rule, key)}


def default_of(field: FieldInfo) -> Any:
    """Return the field's default as a stack file would hold it, or None if it has none or is a section."""
    if field.is_required() or isinstance(field.default, BaseModel):
        return None
    return to_jsonable_python(field.default, by_alias=True)


def _written(kind: Any, definitions: dict[str, Schema]) -> Schema:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return {"anyOf": [_written(choice, definitions) for choice in arguments]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is list:
        return _list(_written(arguments[0], definitions))
    if origin is dict:
        return _ref("TextMap") if arguments[1] is str else _map(_written(arguments[1], definitions))
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        if kind.__name__ not in definitions:
            definitions[kind.__name__] = _section(kind, definitions)
        return _ref(kind.__name__)
    scalars: dict[object, Schema] = {
        Any: {},
        IPv4Network: {"type": "string"},
        NoneType: _UNSET,
        bool: _ref("Switch"),
        float: _TEXT_OR_NUMBER,
        int: _WHOLE,
        str: _TEXT,
    }
    return scalars[kind]


def _description(field: FieldInfo) -> str:
    """Return what an editor shows for a key: its meaning, and what changing it does."""
    if effect := effect_of(field):
        return f"{field.description} On a change: {effect}."
    scope = scope_below(field, Scope.SECTION)
    return f"{field.description}" + ("" if scope is Scope.SECTION else f" Its machines are the {scope}.")


def _setting(field: FieldInfo, definitions: dict[str, Schema]) -> Schema:
    if has_type(field, fields.Kubelet):
        found = _ref("Kubelet")
    elif has_type(field, fields.Containerd):
        found = _map(False, **{key: {} for key in sorted(ON_RESTART | FOR_NEW_PODS)})
    elif has_type(field, fields.NumberOrShare):
        found = _WHOLE | {
            "pattern": "^([-+]?[0-9]+|[0-9]+ *%)$",
            "minimum": 0,
            "maximum": fields.MAX_GROUP_SIZE,
        }
    elif has_type(field, fields.Secrets):
        found = _map(_SECRET)
    elif field.alias == "stubDomains":  # `pulumi config set --path` splits a domain at its dots
        found = _map({"type": ["array", "object", "string"]})
    elif has_type(field, fields.Gates):
        found = _ref("FeatureGates")
    elif has_type(field, fields.CloudConfig):
        found = _ref("CloudConfig")
    elif has_type(field, aws_fields.Price):
        found = {"type": ["string", "number", "null"]}
    else:
        found = _written(field.annotation, definitions) | bounds(field)
    default = default_of(field)
    return {"description": _description(field)} | found | ({} if default is None else {"default": default})


def _settings(model: type[BaseModel], definitions: dict[str, Schema]) -> dict[str, Schema]:
    return {field.alias or name: _setting(field, definitions) for name, field in model.model_fields.items()}


def _section(model: type[BaseModel], definitions: dict[str, Schema]) -> Schema:
    section = _map(False, **_settings(model, definitions))
    if required := [field.alias for field in model.model_fields.values() if field.is_required()]:
        section["required"] = required
    if model is Taint:
        effects = "|".join(get_args(model.model_fields["effect"].annotation))
        section |= {"type": ["string", "object"], "pattern": rf"^\{{|:({effects})$"}
    return section


def _kubelet_value(kind: Any, path: str) -> Schema:
    """Return the schema of a kubelet field.

    `kind` is from the kubelet table: a scalar's name, a map of fields, or ["list" or "map", a kind].
    """
    if isinstance(kind, str):
        return _ref("Switch") if kind == "bool" else _WHOLE if "int" in kind else _TEXT_OR_NUMBER
    if isinstance(kind, dict):
        inner = {name: f"{path}.{name}" for name in kind}
        return _map(False, **{name: _kubelet_value(kind[name], place) for name, place in inner.items()})
    if path == "featureGates":
        return _ref("FeatureGates")
    if kind == ["map", "string"]:
        return _ref("TextMap")
    item = _kubelet_value(kind[1], path)
    return _list(item) if kind[0] == "list" else _map(item)


def _kubelet() -> Schema:
    kinds = {name: kind for known in table("kubelet").values() for name, kind in known.items()}
    named = {}
    for name in sorted(kinds):
        having = ", ".join(f"1.{minor}" for minor, known in table("kubelet").items() if name in known)
        description = f"In the KubeletConfiguration of {having}.{_KUBELET_UNITS.get(str(kinds[name]), '')}"
        description += f" It must agree with Keelson's: {OWNED[name]}." if name in OWNED else ""
        named[name] = {"description": description} | _kubelet_value(kinds[name], name)
    return _map(False, **named)


def _feature_gates() -> Schema:
    names = {"AllAlpha", "AllBeta"}.union(*(release.facts("gates") for release in releases()))
    return _map(False, **dict.fromkeys(sorted(names), _ref("Switch")))


def _config(definitions: dict[str, Schema]) -> Schema:
    settings = _settings(ClusterSpec, definitions)
    region = settings.pop("region")
    settings[CERTIFICATE_KEY] = {
        "description": "The key of api.certificate. Set it with `pulumi config set --secret`.",
        **_SECRET,
    }
    settings[EXTENDS] = {
        "description": "Files whose settings this one shares, relative to it. Later ones win.",
        **_list({"type": "string"}),
    }
    # Editors offer only `properties`, so each setting is offered in one spelling and accepted in all three.
    spellings = {
        f"^({NAMESPACE}:config:)?{name}$": {"$ref": f"#/properties/config/properties/{NAMESPACE}:{name}"}
        for name in settings
    }
    return {
        "description": "The cluster's settings, and those of Pulumi's providers.",
        "type": "object",
        "properties": {"aws:region": region}
        | {f"{NAMESPACE}:{key}": value for key, value in settings.items()},
        "patternProperties": spellings | {f"^(?!{NAMESPACE}:)[^:]*:(config:)?[^:]*$": {}},
        "additionalProperties": False,
    }


def stack_schema() -> Schema:
    definitions = {
        "CloudConfig": _map(False, **{key: {} for key in table("cloud_config")}),
        "FeatureGates": _feature_gates(),
        "Kubelet": _kubelet(),
        "Switch": _SWITCH,
        # Its values may be maps, since `pulumi config set --path` splits a key at its dots.
        "TextMap": _map({"type": ["string", "number", "boolean", "null", "object"]}),
    }
    config = _config(definitions)
    # Pulumi ignores other keys at the top, where people keep YAML anchors.
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Keelson stack file",
        "description": "Written by `keelson schema`. It checks keys and types, `keelson check` the rest.",
        "type": "object",
        "properties": {
            "config": config,
            "encryptedkey": {"description": "Written by Pulumi: the secrets provider's data key."},
            "encryptionsalt": {"description": "Written by Pulumi for a passphrase."},
            "environment": {"description": "Pulumi ESC environments to import."},
            "secretsprovider": {"description": "Written by Pulumi: what encrypts the stack's secrets."},
        },
        "required": ["config"],
        "definitions": dict(sorted(definitions.items())),
    }


def schema_text() -> str:
    return json.dumps(stack_schema(), indent=2) + "\n"


@click.command()
def schema() -> None:
    """Print a JSON Schema for stack files, with which an editor completes and checks them."""
    click.echo(schema_text(), nl=False)
