"""The one loader for YAML that users supply, with its limits and its error messages.

libyaml parses the text. The values are built here from its events, because PyYAML's own loaders expand
aliases and nesting without limit, let a repeated key win silently, and can't say at which path a fault is.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import yaml

from ..findings import ConfigError, Finding, Report, join
from ..readers.values import MAX_DEPTH, TOO_DEEP, Location

MAX_BYTES = 2**20
MAX_VALUES = 100_000  # this and MAX_BYTES also bound what aliases expand to
_MAX_FILE_DEPTH = MAX_DEPTH + 2  # a stack's settings lie two levels into its file
_STEPS_SHOWN = 6


@dataclass(frozen=True)
class _Anchor:
    """An anchored value, with what each alias of it adds to the file's size."""

    event: Any
    value: Any
    values: int
    characters: int
    depth: int


class Loader(ABC):
    """Reads a file's documents in turn. A subclass says how the program that owns the file reads scalars.

    A fault that leaves nothing to check raises ConfigError. The others go into the report.
    """

    def __init__(self, source: bytes | str, name: str, report: Report) -> None:
        """`name` is the subject of messages about the whole file. It may be empty."""
        self.report = report
        self._source, self._name = source, name
        if len(source) > MAX_BYTES:
            raise self._file_error(f"is larger than the limit of {MAX_BYTES // 2**20} MiB")
        self._events = yaml.parse(source, yaml.CSafeLoader)
        self._anchors: dict[str, _Anchor] = {}
        self._values = self._characters = self._deepest = 0

    @abstractmethod
    def scalar(self, event: yaml.ScalarEvent, location: Location) -> Any:
        """Return a scalar's value, or raise ValueError with the reason why it has none."""

    @abstractmethod
    def key(self, written: str, value: Any) -> str:
        """Return a map's key as text, given how it is written and its value as a scalar."""

    @abstractmethod
    def check_tag(self, tag: str) -> None:
        """Raise ValueError if a value may not have this YAML tag."""

    def path(self, location: Location) -> str:
        """Return the path by which messages name a place in the document."""
        return join("", *location)

    def repeated_key_hint(self, location: Location) -> str:
        """Return an ending for the message about a key that is set twice in the map at this place."""
        return ""

    def documents(self) -> Iterator[Any]:
        """Yield each document. Nothing after a document is parsed until the next one is asked for."""
        with self._plain_errors():
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    self._anchors.clear()
                    document = self._value(next(self._events), ())
                    next(self._events)  # the end of the document
                    yield document

    def has_more(self) -> bool:
        """True if a document that isn't empty comes next. Text that can't be parsed doesn't count."""
        try:
            starts = isinstance(next(self._events, None), yaml.DocumentStartEvent)
            return starts and bool(getattr(next(self._events), "value", True))
        except yaml.YAMLError:
            return False

    def _value(self, event: Any, location: Location) -> Any:
        if isinstance(event, yaml.AliasEvent):
            anchor = self._anchor(event, location)
            self._count(event, location, anchor.values, anchor.characters, anchor.depth)
            return anchor.value
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(event, location, 1, len(getattr(event, "value", "")), 0)
        try:
            if event.tag:
                self.check_tag(event.tag)
            found = self.scalar(event, location) if isinstance(event, yaml.ScalarEvent) else None
        except ValueError as error:
            raise self._error(event, location, str(error)) from None
        if isinstance(event, yaml.SequenceStartEvent):
            found = self._list(location)
        elif isinstance(event, yaml.MappingStartEvent):
            found = self._map(location)
        if event.anchor:
            size = self._values - values, self._characters - characters, self._deepest - len(location)
            self._anchors[event.anchor] = _Anchor(event, found, *size)
        self._deepest = max(self._deepest, deepest)
        return found

    def _anchor(self, alias: yaml.AliasEvent, location: Location) -> _Anchor:
        if not (anchor := self._anchors.get(str(alias.anchor))):
            raise self._error(alias, location, f"*{alias.anchor} names no anchor that ends before it")
        return anchor

    def _count(self, event: Any, location: Location, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, len(location) + depth)
        if self._deepest > _MAX_FILE_DEPTH:
            raise self._error(event, location, f"the value {TOO_DEEP}")
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            limits = f"{MAX_VALUES:,} keys and values, and {MAX_BYTES // 2**20} MiB of text"
            raise self._error(
                event, location, f"with its aliases expanded, the file passes the limit of {limits}"
            )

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
            key = self._key(event, location)
            value = self._value(next(self._events), (*location, key))
            if key in lines:
                where = f"on lines {lines[key]} and {_line(event)}{self.repeated_key_hint(location)}"
                self.report.error(self.path((*location, key)), f"is set twice, {where}")
            lines[key] = _line(event)
            if key != "<<" or getattr(event, "style", None):
                found[key] = value
                continue
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise self._error(event, location, "<< takes a map or a list of maps")
                inherited = merged | inherited
        return inherited | found

    def _key(self, event: Any, location: Location) -> str:
        written = self._anchor(event, location).event if isinstance(event, yaml.AliasEvent) else event
        if not isinstance(written, yaml.ScalarEvent):
            message = "a key must be text, not a map or a list; if this is a template, render it first"
            raise self._error(event, location, message)
        return self.key(written.value, self._value(event, location))

    def _error(self, event: Any, location: Location, message: str) -> ConfigError:
        finding = Finding(self.path(location[:_STEPS_SHOWN]), f"line {_line(event)}: {message}")
        return ConfigError([*self.report.errors, finding])

    def _file_error(self, message: str) -> ConfigError:
        return ConfigError([Finding("", f"{self._name} {message}" if self._name else message)])

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """Turn libyaml's errors into a ConfigError that gives the place and, where it can, the fix."""
        try:
            yield
        except yaml.MarkedYAMLError as error:
            if "nesting depth" in (error.problem or ""):  # the scanner reads ahead, and can object first
                raise self._file_error(TOO_DEEP) from None
            cause = " ".join(filter(None, (error.problem, error.context)))
            if mark := error.problem_mark:
                cause = (
                    f"line {mark.line + 1}, column {mark.column + 1}: {cause}{_hint(self._source, mark.line)}"
                )
            raise self._file_error(f"is not valid YAML: {cause}") from None
        except yaml.reader.ReaderError as error:
            cause = f"{error.reason} at byte {error.position}"
            raise self._file_error(f"is not YAML text: {cause}; save it as UTF-8") from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _hint(source: bytes | str, index: int) -> str:
    """Name the usual slip of typing or pasting, if there is one at the line where the parser stopped."""
    lines = (source.encode() if isinstance(source, str) else source).splitlines()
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
