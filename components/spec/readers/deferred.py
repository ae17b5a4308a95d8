"""Lets a spec hold a Pulumi output where it takes an id or an ARN, without importing Pulumi.

The spec keeps a unique placeholder text in the output's place, so checks and rendering see only text.
The components swap each placeholder for its output when they make a resource.
"""

import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from ..findings import Finding, is_output, join
from .values import Reader

T = TypeVar("T")

_NONCE = secrets.token_hex(4)  # so that no text of a user's can pass for a placeholder
_PLACEHOLDER = re.compile(rf"<output \d+ {_NONCE}>")


@dataclass(frozen=True)
class Deferred:
    """An output, and the reader that its value must pass once it is known."""

    output: Any
    read: Reader[str]


_by_placeholder: dict[str, Deferred] = {}
_by_identity: dict[tuple[int, Reader[str]], str] = {}


def or_output(read: Reader[str]) -> Reader[str]:
    """Extend a reader to take an output too. The same output always gets the same placeholder."""

    def read_or_defer(value: object) -> str:
        if not is_output(value):
            return str(value) if is_placeholder(value) else read(value)
        placeholder = _by_identity.setdefault((id(value), read), f"<output {len(_by_identity)} {_NONCE}>")
        _by_placeholder[placeholder] = Deferred(value, read)
        return placeholder

    return read_or_defer


def is_placeholder(value: object) -> bool:
    return isinstance(value, str) and value in _by_placeholder


def outputs_in(value: object) -> dict[str, Any]:
    """Return the outputs that a text, a collection or a section of a spec holds, by placeholder."""
    if not _by_placeholder:
        return {}
    return {
        placeholder: _by_placeholder[placeholder].output
        for _, text in _texts(value, "")
        for placeholder in _PLACEHOLDER.findall(text)
    }


def malformed(spec: BaseModel, known: Mapping[str, object]) -> list[Finding]:
    """Return an error for each place in a spec whose output turned out not to be what the field takes."""
    errors = []
    for path, text in _texts(spec, ""):
        if text in known:
            try:
                _by_placeholder[text].read(known[text])
            except ValueError as error:
                errors.append(Finding(path, str(error)))
    return errors


def filled_in(value: T, known: Mapping[str, object]) -> T:
    """Return a copy in which the known placeholders have given way to their values."""
    copy: Any = value
    if isinstance(value, str):
        copy = _PLACEHOLDER.sub(lambda found: str(known.get(found[0], found[0])), value)
    elif isinstance(value, BaseModel):
        copy = value.model_copy(
            update={name: filled_in(getattr(value, name), known) for name in value.model_fields_set}
        )
    elif isinstance(value, dict):
        copy = {key: filled_in(item, known) for key, item in value.items()}
    elif isinstance(value, list):
        copy = [filled_in(item, known) for item in value]
    result: T = copy
    return result


def _texts(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            yield from _texts(getattr(value, name), join(path, field.alias or name))
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, join(path, step))
