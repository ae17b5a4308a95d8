"""Reads a stack file by the rules of Pulumi's YAML library, so that it yields what a program is handed.

Those differ from PyYAML's: yes, no, on and off are text, 1e3 is a number, 1:30 is not, dates become text,
and a repeated key is an error. Values are built from the parser's events, which lets the limits stop a
file before it is expanded.
"""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from ..findings import ConfigError, Finding, Report, join, shown
from ..readers.values import MAX_DEPTH, TOO_DEEP, Location, plain

MAX_BYTES = 2**20
MAX_VALUES = 100_000  # this and MAX_BYTES also bound what aliases expand to
# A value under `config` lies two levels into the file.
_MAX_FILE_DEPTH = MAX_DEPTH + 2

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO]?[0-7]{1,22}|0[bB][01]{1,64}|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?(?=$|[Tt ]\d\d?:\d\d?:\d\d?(\.\d+)?(Z|[-+]\d\d:\d\d)?$)", re.ASCII)
_TYPED_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "timestamp"))


def _resolve(text: str) -> object:
    """What an unquoted scalar means."""
    if text in _WORDS:
        return _WORDS[text]
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"Pulumi can't store the number {text}; quote it if it is text")
    if text[0] not in "+-.0123456789":
        return text
    if date := _DATE.match(text):
        with suppress(ValueError):
            return f"{datetime.strptime(date[0], '%Y-%m-%d'):%Y-%m-%d} 00:00:00 +0000 UTC"
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        found = int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
        if 2**63 <= found < 2**64:
            raise ValueError(f"Pulumi can't store the number {text}; quote it if it is text")
        return found
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return plain(float(digits))
    return text


def config_path(location: Location) -> str:
    """The path of a setting, from its place in the file."""
    if len(location) < 2 or location[0] != "config":
        return join("", *location)
    return join(str(location[1]).removeprefix("keelson:"), *location[2:])


@dataclass(frozen=True)
class _Anchored:
    value: Any
    values: int
    characters: int


class _Builder:
    def __init__(self, source: bytes, report: Report) -> None:
        self._events = yaml.parse(source, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._report = report
        self._anchors: dict[str, _Anchored] = {}
        self._values = 0
        self._characters = 0

    def document(self) -> Any:
        next(self._events)  # the start of the stream
        if isinstance(next(self._events), yaml.StreamEndEvent):
            return None
        found = self._value(next(self._events), ())
        next(self._events)  # the end of the document
        with suppress(yaml.YAMLError):  # Pulumi reads no further, so neither does an error count
            if isinstance(next(self._events), yaml.DocumentStartEvent) and getattr(
                next(self._events), "value", True
            ):
                self._report.warn("", "Pulumi ignores everything after the file's first YAML document (---)")
        return found

    def _refusal(self, event: Any, location: Location, message: str) -> ConfigError:
        finding = Finding(config_path(location[:6]), f"line {event.start_mark.line + 1}: {message}")
        return ConfigError([*self._report.errors, finding])

    def _count(self, event: Any, location: Location, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            limits = f"{MAX_VALUES:,} keys and values, and {MAX_BYTES // 2**20} MiB of text"
            raise self._refusal(
                event, location, f"with its aliases expanded, the file passes the limit of {limits}"
            )

    def _value(self, event: Any, location: Location) -> Any:
        if len(location) > _MAX_FILE_DEPTH:
            raise self._refusal(event, location, f"the value {TOO_DEEP}")
        if isinstance(event, yaml.AliasEvent):
            if not (anchored := self._anchors.get(str(event.anchor))):
                raise self._refusal(event, location, f"*{event.anchor} names no anchor that ends before it")
            self._count(event, location, anchored.values, anchored.characters)
            return anchored.value
        values, characters = self._values, self._characters
        self._count(event, location, 1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            found = self._scalar(event, location)
        elif isinstance(event, yaml.SequenceStartEvent):
            found = self._list(location)
        else:
            found = self._map(location)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(
                found, self._values - values, self._characters - characters
            )
        return found

    def _scalar(self, event: yaml.ScalarEvent, location: Location) -> Any:
        if event.tag not in _TYPED_TAGS and (event.tag or event.style):
            return event.value
        try:
            found = _resolve(event.value)
        except ValueError as error:
            raise self._refusal(event, location, str(error)) from None
        # A program is handed only the number, so it can't tell; here the spelling is still known.
        is_text = not {"labels", "taints", "keelson:clusterName"}.isdisjoint(location)
        if type(found) is int and str(found) != event.value and (is_text or event.value.startswith("0")):
            self._report.warn(
                config_path(location), f"YAML reads {event.value} as {found}; quote it to keep it as written"
            )
        return found

    def _list(self, location: Location) -> list[Any]:
        found: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            found.append(self._value(event, (*location, len(found))))
        return found

    def _map(self, location: Location) -> dict[str, Any]:
        found: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        lines: dict[str, int] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
                raise self._refusal(event, location, "a key must be text, not a map or a list")
            key = self._value(event, location)
            key = key if isinstance(key, str) else shown(key)
            value = self._value(next(self._events), (*location, key))
            line = getattr(event.start_mark, "line", 0) + 1
            if key in lines:
                self._report.error(
                    config_path((*location, key)), f"is set twice, on lines {lines[key]} and {line}"
                )
            lines[key] = line
            if key != "<<" or getattr(event, "style", None):
                found[key] = value
                continue
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise self._refusal(event, location, "<< takes a map or a list of maps")
                inherited = merged | inherited
        return inherited | found


def _hint(lines: list[bytes], index: int) -> str:
    """Names what typing or pasting commonly leaves where the parser stopped."""
    line = b"".join(lines[index : index + 1])
    if b"\t" in line:
        return "; indent with spaces, not tabs"
    if line.lstrip().startswith(b"```"):
        return "; remove Markdown's ``` lines"
    # After a colon, such a space makes the line plain text, and the parser objects only to the next.
    for number, text in list(enumerate(lines, 1))[max(0, index - 1) : index + 1]:
        if "\N{NO-BREAK SPACE}".encode() in text:
            return f"; line {number} has a no-break space, so type a plain one there"
    return ""


def read_stack_file(path: Path, report: Report) -> Any:
    """The file's first document. Faults that leave nothing to check are raised, and the rest reported."""
    try:
        with path.open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError([Finding("", f"can't read {path}: {error.strerror}")]) from None
    if len(source) > MAX_BYTES:
        raise ConfigError([Finding("", f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB")])
    try:
        return _Builder(source, report).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        hint = _hint(source.splitlines(), mark.line) if mark else ""
        if "nesting depth" in (error.problem or ""):  # the scanner reads ahead, and can object first
            raise ConfigError([Finding("", f"{path} {TOO_DEEP}")]) from None
        cause = " ".join(filter(None, (error.problem, error.context)))
        raise ConfigError([Finding("", f"{path} is not valid YAML: {place}{cause}{hint}")]) from None
    except yaml.reader.ReaderError as error:
        cause = f"{error.reason} at byte {error.position}"
        raise ConfigError([Finding("", f"{path} is not YAML text: {cause}; save it as UTF-8")]) from None
