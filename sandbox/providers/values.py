"""Converts Pulumi's property values between protobuf and plain Python, and compares them."""

import enum
import json
import re
from collections.abc import Iterator
from typing import Any

from google.protobuf import json_format, struct_pb2

Properties = dict[str, Any]

SIGNATURE_KEY = "4dabf18193072939515e22adb298388d"
SECRET_SIGNATURE = "1b47061264138c4ac30d75fd1eb44270"
UNKNOWN_STRING = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
# The engine has one marker per type of unknown value.
UNKNOWN_MARKERS = {
    UNKNOWN_STRING,
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "030794c1-ac77-496b-92df-f27374a8bd58",
    "e48ece36-62e2-4504-bad9-02848725956a",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
}
PATH_STEP = re.compile(r'\[("(?:[^"\\]|\\.)*"|\d+)\]|([^.\[\]]+)')


class Unknown(enum.Enum):
    """A value that a preview can't know yet."""

    UNKNOWN = "unknown"


UNKNOWN = Unknown.UNKNOWN


def secret(value: Any) -> Properties:
    return {SIGNATURE_KEY: SECRET_SIGNATURE, "value": value}


def from_wire(struct: Any) -> Properties:
    def convert(value: Any) -> Any:
        match value:
            case dict() if value.get(SIGNATURE_KEY) == SECRET_SIGNATURE:
                return convert(value["value"])
            case dict():
                return {key: convert(item) for key, item in value.items()}
            case list():
                return [convert(item) for item in value]
            case float() if value.is_integer():
                return int(value)
        return UNKNOWN if value in UNKNOWN_MARKERS else value

    return dict(convert(json_format.MessageToDict(struct)))


def to_wire(properties: Properties) -> Any:
    struct = struct_pb2.Struct()
    struct.update(json.loads(json.dumps(properties, default=lambda _: UNKNOWN_STRING)))
    return struct


def has_unknown(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(has_unknown, value.values()))
    return any(map(has_unknown, value)) if isinstance(value, list) else value is UNKNOWN


def at(value: Any, path: list[Any]) -> Any:
    """Return the value at that path, or None if there is none."""
    for step in path:
        if value is UNKNOWN:
            break
        try:
            value = value[step]
        except (LookupError, TypeError):
            return None
    return value


def differs_at(old: Any, new: Any, path: list[Any]) -> bool:
    """Return whether two values differ at that path, where empty counts as absent."""
    return (at(old, path) or None) != (at(new, path) or None)


def parse_path(path: str) -> list[str | int]:
    """Split a property path, such as `tags["a.b"]` or `rules[0].id`, into its keys and indexes."""
    return [json.loads(bracketed) if bracketed else name for bracketed, name in PATH_STEP.findall(path)]


def format_path(path: list[Any]) -> str:
    steps = (f".{step}" if str(step).isidentifier() else f"[{json.dumps(step)}]" for step in path)
    return "".join(steps).removeprefix(".")


def keep_old(old: Any, new: Any, path: list[Any]) -> Any:
    """Return `new` with the value that `old` has at the path. In the path, `*` matches any key or index."""
    if not path:
        return old
    step, rest = path[0], path[1:]
    if isinstance(old, list) and isinstance(new, list):
        return [
            keep_old(old[index], item, rest) if step in ("*", index) and index < len(old) else item
            for index, item in enumerate(new)
        ]
    if isinstance(old, dict) and isinstance(new, dict):
        keys = old.keys() | new.keys() if step == "*" else {step}
        merged = new | {key: keep_old(old.get(key), new.get(key), rest) for key in keys}
        return {key: item for key, item in merged.items() if item is not None}
    return new


def differences(old: Any, new: Any) -> Iterator[list[Any]]:
    """Yield the deepest paths at which two values differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        steps = sorted(old.keys() | new.keys())
    elif isinstance(old, list) and isinstance(new, list):
        steps = list(range(max(len(old), len(new))))
    else:
        if old != new:
            yield []
        return
    for step in steps:
        for rest in differences(at(old, [step]), at(new, [step])):
            yield [step, *rest]
