"""Turns Pulumi's values into Terraform's and back."""

import json
from typing import Any

from ..errors import SandboxError
from .shapes import Shape
from .values import SIGNATURE_KEY, UNKNOWN, has_unknown, secret


def to_terraform(value: Any, shape: Shape, path: str = "") -> Any:
    if value is None or value is UNKNOWN:
        return value
    match shape.kind, value:
        case "string", dict() if SIGNATURE_KEY in value:
            if "path" not in value:
                raise SandboxError(f"{path}: the sandbox supports only file assets and file archives.")
            return value["path"]
        case ("string", str()) | ("number", int() | float()) | ("bool", bool()):
            return value
        case "string", _:  # a number, or a policy given as a document
            return UNKNOWN if has_unknown(value) else json.dumps(value)
        case "bool", "true" | "false":
            return value == "true"
        case "number", str() if value.removeprefix("-").isdecimal():
            return int(value)
        case "list" | "set", list():
            return [to_terraform(item, shape.item, f"{path}[{index}]") for index, item in enumerate(value)]
        case "list" | "set", _ if shape.single:
            return [to_terraform(value, shape.item, path)]
        case "map", dict():
            return {key: to_terraform(item, shape.item, f"{path}.{key}") for key, item in value.items()}
        case "object", dict():
            return _object_to_terraform(value, shape, f"{path}." if path else "")
    raise SandboxError(f"{path}: expected a value of type {shape.kind}, not {type(value).__name__}.")


def _object_to_terraform(value: dict[str, Any], shape: Shape, prefix: str) -> dict[str, Any]:
    known = {field.name for field in shape.fields.values()}
    if unknown := [prefix + name for name in value if name not in known and not name.startswith("__")]:
        raise SandboxError(f"The sandbox's Terraform provider has no counterpart of {', '.join(unknown)}.")
    converted = {}
    for key, field in shape.fields.items():
        item = to_terraform(value.get(field.name or ""), field.shape, f"{prefix}{field.name}")
        if item is None and field.block:
            # Terraform sends blocks that are left out as an empty collection.
            item = {"list": [], "set": [], "map": {}}.get(field.shape.kind)
        converted[key] = item
    return converted


def to_pulumi(value: Any, shape: Shape, mark_secrets: bool = True) -> Any:
    if value is None or value is UNKNOWN:
        return value
    match shape.kind:
        case "number" if isinstance(value, str):  # how Terraform sends what a float can't hold exactly
            return float(value)
        case "list" | "set":
            items = [to_pulumi(item, shape.item, mark_secrets) for item in value]
            return next(iter(items), None) if shape.single else items
        case "map":
            return {key: to_pulumi(item, shape.item, mark_secrets) for key, item in value.items()}
        case "object":
            converted = {}
            for key, field in shape.fields.items():
                item = to_pulumi(value[key], field.shape, mark_secrets) if field.name else None
                if item is not None:
                    hide = mark_secrets and field.sensitive and item is not UNKNOWN
                    converted[field.name] = secret(item) if hide else item
            return converted
    return value
