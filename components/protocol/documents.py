"""Checks the types in a JSON document that another machine wrote, and that may therefore hold anything."""

from typing import TypeVar

T = TypeVar("T")


class MalformedDocument(ValueError):
    """A request, answer or status lacks a field, or has one of the wrong type."""


def checked(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise MalformedDocument(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def required(document: object, key: str, kind: type[T]) -> T:
    value = checked(document, dict).get(key)
    if not isinstance(value, kind):
        raise MalformedDocument(f"{key} is missing, or is not of type {kind.__name__}")
    return value


def optional(document: object, key: str, kind: type[T]) -> T | None:
    """Return the value of `key`, or None if it is absent or null."""
    return None if checked(document, dict).get(key) is None else required(document, key, kind)
