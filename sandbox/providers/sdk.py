"""Reads from a Pulumi SDK's classes what each property is called, and which ones are lists."""

import importlib
import importlib.metadata
import json
import threading
import typing
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypedDict

from pulumi import _types

from ..errors import SandboxError
from ..files import write_atomically
from ..paths import cache_dir


class Property(TypedDict):
    is_list: bool
    properties: dict[str, "Property"]


# The SDKs load their modules lazily, which isn't safe from several threads.
_importing = threading.Lock()


def properties(token: str) -> dict[str, Property]:
    """Return the properties of a resource or a function's result.

    They are cached, as the SDK is slow to load.
    """
    cached = cache_dir() / "providers" / _release(token.split(":")[0]) / f"{token.replace('/', '.')}.json"
    if not cached.exists():
        with _importing:
            write_atomically(cached, json.dumps(_of_class(_find_class(token), ())))
    return dict(json.loads(cached.read_text()))


@cache
def _release(package: str) -> str:
    return f"pulumi-{package}-{importlib.metadata.version(f'pulumi_{package}')}"


def _find_class(token: str) -> type:
    package, path, name = token.split(":")
    module = path.split("/")[0]
    if name.startswith("get"):
        name = f"Get{name.removeprefix('get')}Result"
    try:
        found: type = getattr(importlib.import_module(_module_name(package, module)), name)
    except (ImportError, AttributeError) as error:
        raise SandboxError(
            f"The sandbox takes its types from {_release(package)}, which has no {token}."
        ) from error
    return found


def _module_name(package: str, module: str) -> str:
    submodule = {"index": "", "lambda": ".lambda_"}.get(module, f".{module}")
    return f"pulumi_{package}{submodule}"


def _of_class(cls: type, enclosing: tuple[type, ...]) -> dict[str, Property]:
    hints = _types.output_type_types(cls) if _types.is_output_type(cls) else _types.resource_types(cls)
    return {name: _of_hint(hint, (*enclosing, cls)) for name, hint in hints.items()}


def _of_hint(hint: Any, enclosing: tuple[type, ...]) -> Property:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (Sequence, list):
        return Property(is_list=True, properties=_of_hint(arguments[0], enclosing)["properties"])
    if origin in (Mapping, dict):
        return _of_hint(arguments[1], enclosing)
    if arguments:  # optional, or a union
        return _of_hint(arguments[0], enclosing)
    is_object = isinstance(hint, type) and _types.is_output_type(hint) and hint not in enclosing
    return Property(is_list=False, properties=_of_class(hint, enclosing) if is_object else {})
