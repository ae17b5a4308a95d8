"""The basic readers. Each takes a value as YAML or `pulumi config set` stored it, and normalises it.

A reader raises ValueError with the cause and the fix, or NestedErrors for several errors at once.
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


class NestedErrors(ValueError):
    """The errors inside a map or list, each with its location."""

    def __init__(self, faults: list[tuple[Location, str]]) -> None:
        self.faults = faults
        super().__init__(faults)

    def __str__(self) -> str:
        return "; ".join(f"{join('', *location)}: {message}" for location, message in self.faults)


def faults_of(error: ValueError, *location: str | int) -> list[tuple[Location, str]]:
    inner = error.faults if isinstance(error, NestedErrors) else [((), str(error))]
    return [((*location, *deeper), message) for deeper, message in inner]


def expected(what: str, value: object) -> ValueError:
    return ValueError(NO_VALUE if value in (None, "") else f"must be {what}, not {shown(value)}")


def is_unset(value: object) -> bool:
    """True for each form of null: Pulumi passes a top-level one as "", and `config set` stores "null"."""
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
    """Read one line of text. A whole number or boolean will do, but YAML has altered a fraction or a date."""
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
    """Read text that may also be a fraction, for settings where 0.50 and 0.5 mean the same."""
    return repr(value) if isinstance(value, float) else text(value)


def matching(pattern: str, what: str) -> Reader[str]:
    """Return a reader for text that matches the pattern. `what` describes it in the error."""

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
    """Return the message for a key that is not among the known ones."""
    if re.split(r"[.\[]", key)[0] in known:
        return "is a path written as a single key; nest it, or set it with `pulumi config set --path`"
    if hint := suggestion(key, known):
        return f"is not a setting{hint}"
    return (
        f"is not a setting; the keys here are {listed(known, 'and')}"
        if len(known) < 25
        else "is not a setting; remove it"
    )


def plain(value: object, depth: int = 0) -> Any:
    """Return a copy as Pulumi's JSON would have it: keys are text, tuples are lists, and 2.0 is 2."""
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
    """Parse a map or list that `pulumi config set` stored as JSON text. Return other values unchanged."""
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
        raise NestedErrors(faults)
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
    """Return a reader for a map, which calls `read` with each key and value."""
    return lambda value: _read_all(as_map(value).items(), read)


def record(readers: Mapping[str, Reader[Any]], required: Collection[str] = ()) -> Reader[dict[str, Any]]:
    """Return a reader for a map with fixed keys, each of which has its own reader."""

    def read_field(key: str, value: object) -> Any:
        if key not in readers:
            raise ValueError(unknown_key(key, readers))
        return readers[key](value)

    def read_record(value: object) -> dict[str, Any]:
        found = map_of(read_field)(value)
        if missing := [key for key in required if key not in found]:
            raise NestedErrors([((key,), "is required") for key in missing])
        return found

    return read_record


def dotted_map_of(read: Callable[[str, Any], T]) -> Reader[dict[str, T]]:
    """Like map_of, but rejoins keys with dots, which `pulumi config set --path` splits into nested maps."""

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
