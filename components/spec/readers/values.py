"""Readers: each turns a value, as YAML or `pulumi config set` left it, into its one proper form.

A reader raises ValueError with the cause and the fix, or a Refusal for several faults at once.
"""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ..findings import join, listed, shown, suggestion

T = TypeVar("T")
Reader = Callable[[Any], T]
Location = tuple[str | int, ...]

MAX_DEPTH = 32
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
NO_VALUE = "has no value; give it one, or remove the key"
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class Refusal(ValueError):
    """The faults inside a map or list, each with its place."""

    def __init__(self, faults: list[tuple[Location, str]]) -> None:
        self.faults = faults
        super().__init__(faults)

    def __str__(self) -> str:
        return "; ".join(f"{join('', *location)}: {message}" for location, message in self.faults)


def faults_of(error: ValueError, *location: str | int) -> list[tuple[Location, str]]:
    inner = error.faults if isinstance(error, Refusal) else [((), str(error))]
    return [((*location, *deeper), message) for deeper, message in inner]


def expected(what: str, value: object) -> ValueError:
    return ValueError(NO_VALUE if value in (None, "") else f"must be {what}, not {shown(value)}")


def is_unset(value: object) -> bool:
    """Pulumi hands over a top-level null as "", and `config set` stores null as text."""
    return value in (None, "", "null")


def boolean(value: object) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.lower() in _BOOLEANS:
        return _BOOLEANS[value.lower()]
    raise expected("true or false", value)


def number(value: object) -> float:
    if not isinstance(value, bool) and _DECIMAL.fullmatch(str(value)) and math.isfinite(float(str(value))):
        return float(str(value))
    raise expected("a number", value)


def whole(value: object) -> int:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, bool) and re.fullmatch(r"[-+]?[0-9]{1,30}", str(value)):
        return int(str(value))
    raise expected("a whole number", value)


def whole_between(low: int, high: int) -> Reader[int]:
    def read(value: object) -> int:
        found = whole(value)
        if not low <= found <= high:
            bound = f"at least {low}" if found < low and high >= 2**31 - 1 else f"from {low} to {high}"
            raise ValueError(f"must be {bound}, not {found}")
        return found

    return read


def text(value: object) -> str:
    """Whole numbers and booleans keep their spelling through YAML, but fractions and dates don't."""
    if isinstance(value, float):
        raise ValueError(f"must be text, but YAML read it as the number {value}; quote it")
    if isinstance(value, int):
        return json.dumps(value)
    if not isinstance(value, str):
        raise expected("text", value)
    if re.fullmatch(r"\d{4}-\d\d-\d\d [\d:.]+ [-+]\d{4} \S+", value):
        raise ValueError(f"must be text, but YAML read it as the date {value[:10]}; quote it")
    if not value.isprintable():
        raise ValueError(f"must be one line of printable text, not {shown(value)}")
    return value


def text_or_number(value: object) -> str:
    """For text that is itself a number, where 0.50 and 0.5 mean the same."""
    return repr(value) if isinstance(value, float) else text(value)


def matching(pattern: str, what: str) -> Reader[str]:
    def read(value: object) -> str:
        found = text(value)
        if not re.fullmatch(pattern, found, re.ASCII):
            raise expected(what, value)
        return found

    return read


def not_one_of(choices: Collection[str], value: object) -> str:
    return f"{expected(listed(choices), value)}{suggestion(str(value), choices)}"


def one_of(*choices: str) -> Reader[str]:
    def read(value: object) -> str:
        if value not in choices:
            raise ValueError(not_one_of(choices, value))
        return str(value)

    return read


def unknown_key(key: str, known: Collection[str]) -> str:
    if re.split(r"[.\[]", key)[0] in known:
        return "is one key with a path for a name; nest it, or set it with `pulumi config set --path`"
    if hint := suggestion(key, known):
        return f"is not a setting{hint}"
    return (
        f"is not a setting; the keys here are {listed(known, 'and')}"
        if len(known) < 25
        else "is not a setting; remove it"
    )


def plain(value: object, depth: int = 0) -> Any:
    """A copy in JSON's terms, where Pulumi writes 2.0 as 2."""
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if isinstance(value, dict):
        return {
            key if isinstance(key, str) else json.dumps(key, default=str): plain(item, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e21 else value


def decoded(value: object) -> Any:
    """A map or list that `pulumi config set` stored as JSON text, or else the value itself."""
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return value
    try:
        return plain(json.loads(value, object_pairs_hook=_unique_keys))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"is text, and not valid JSON ({error}); write it as YAML without quotes, "
            "or set each value with `pulumi config set --path`"
        ) from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"has the key {shown(key)} twice")
        found[key] = value
    return found


def as_map(value: object) -> dict[str, Any]:
    found = {} if is_unset(value) else decoded(value)
    if not isinstance(found, dict):
        raise expected("a map of keys and values", found)
    return found


def _read_all(entries: Iterable[tuple[Any, Any]], read: Callable[[Any, Any], T]) -> dict[Any, T]:
    found = {}
    faults = []
    for place, value in entries:
        try:
            found[place] = read(place, value)
        except ValueError as error:
            faults += faults_of(error, place)
    if faults:
        raise Refusal(faults)
    return found


def list_of(read: Reader[T], *, unique: bool = False) -> Reader[list[T]]:
    def read_list(value: object) -> list[T]:
        if is_unset(value):
            raise ValueError("has no value; write [] for an empty list, or remove the key for the default")
        items = decoded(value)
        if not isinstance(items, list):
            raise ValueError(f"must be a list, not {shown(items)}; write [a, b], or end its --path with [0]")
        seen: set[T] = set()

        def read_item(_index: int, item: object) -> T:
            found = read(item)
            if unique:
                if found in seen:
                    raise ValueError(f"repeats {found}")
                seen.add(found)
            return found

        return list(_read_all(enumerate(items), read_item).values())

    return read_list


def map_of(read: Callable[[str, Any], T]) -> Reader[dict[str, T]]:
    """`read` is given each key and value."""
    return lambda value: _read_all(as_map(value).items(), read)


def record(readers: Mapping[str, Reader[Any]], required: Collection[str] = ()) -> Reader[dict[str, Any]]:
    """A map with fixed keys, in another program's document."""

    def read_field(key: str, value: object) -> Any:
        if key not in readers:
            raise ValueError(unknown_key(key, readers))
        return readers[key](value)

    def read_record(value: object) -> dict[str, Any]:
        found = map_of(read_field)(value)
        if missing := [key for key in required if key not in found]:
            raise Refusal([((key,), "is required") for key in missing])
        return found

    return read_record


def dotted_map_of(read: Callable[[str, Any], T]) -> Reader[dict[str, T]]:
    """A map whose keys may hold dots, which `pulumi config set --path` turns into nested maps."""

    def read_map(value: object) -> dict[str, T]:
        seen: set[str] = set()

        def read_once(key: str, item: object) -> T:
            if key in seen:
                raise ValueError(
                    "is set twice: as one key, and split at a dot as `pulumi config set --path` does. "
                    f"Remove the nested one, and write {join('', key)} in the path"
                )
            seen.add(key)
            return read(key, item)

        return _read_all(_rejoined(as_map(value)), read_once)

    return read_map


def _rejoined(entries: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in entries.items():
        if value and isinstance(value, dict):
            yield from _rejoined(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
