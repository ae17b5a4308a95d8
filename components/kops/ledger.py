"""Reads the fields of kOps manifests, and records what became of each, so that none is lost unnoticed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from ..spec.findings import Finding, join, listed, shown

Location = tuple[str | int, ...]


class Kind(StrEnum):
    """What became of a field. The values are the report's headings, in their order."""

    SAME = "Needs no setting"
    LEFT = "Not carried over"
    CHANGED = "Changed"
    CHECK = "Check before you deploy"


class Note(NamedTuple):
    kind: Kind
    path: str
    reason: str


class Ledger:
    """The record of one import: its notes, its errors, and which fields have been handled."""

    def __init__(self) -> None:
        self.notes: dict[Note, None] = {}
        self.errors: dict[Finding, None] = {}
        self.used: set[Location] = set()  # handled, though their children may not be
        self.fully_used: set[Location] = set()  # handled, with all their children


@dataclass(frozen=True, eq=False)
class Field:
    """One value of a manifest, which may be absent.

    Reading a field doesn't mark it as handled: `use`, `use_all`, `omit` and `needs_no_setting` do. A value of
    the wrong type is recorded as an error and reads as absent, so that all errors are found at once.
    """

    ledger: Ledger
    location: Location  # the first step names the document
    value: Any

    @property
    def path(self) -> str:
        document, *steps = self.location
        return join("" if document == "Cluster" and steps else str(document), *steps)

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Field":
        return Field(self.ledger, (*self.location, key), self._typed(dict, "a map", {}).get(key))

    def _typed(self, kind: type, what: str, default: Any) -> Any:
        if type(self.value) is kind:
            return self.value
        if self:
            self.refuse(f"must be {what}, not {shown(self.value)}")
        return default

    def entries(self) -> dict[str, "Field"]:
        return {key: self[key] for key in self._typed(dict, "a map", {})}

    def each(self) -> list["Field"]:
        items = self._typed(list, "a list", [])
        return [Field(self.ledger, (*self.location, index), item) for index, item in enumerate(items)]

    def text(self) -> str:
        if isinstance(self.value, int):
            return json.dumps(self.value)
        return str(self._typed(str, "text", ""))

    def integer(self, default: int) -> int:
        found: int = self._typed(int, "a whole number", default)
        if found < 0:
            self.refuse(f"must not be negative, and is {found}")
        return abs(found)

    def boolean(self, default: bool = False) -> bool:
        return bool(self._typed(bool, "true or false", default))

    def choice(self, *choices: str) -> str:
        """Return the choice that the value names, ignoring case as kOps does. The first is the default."""
        by_lower_case = {choice.lower(): choice for choice in choices} | {"": choices[0]}
        if self.text().lower() not in by_lower_case:
            self.refuse(f"must be {listed(choices)}, not {shown(self.value)}")
        return by_lower_case.get(self.text().lower(), choices[0])

    def use(self) -> None:
        """Mark the field as imported. The items of a map or list must still be handled one by one."""
        if self:
            self.ledger.used.update(self.location[: depth + 1] for depth in range(len(self.location)))

    def use_all(self) -> None:
        """Mark the field and everything inside it as handled."""
        self.use()
        self.ledger.fully_used.add(self.location)

    def note(self, reason: str, kind: Kind = Kind.CHANGED) -> None:
        """Add a note about the field to the report."""
        self.ledger.notes[Note(kind, self.path, reason)] = None

    def omit(self, reason: str, kind: Kind = Kind.LEFT) -> None:
        """If the field is set, report why it is not imported, and mark it as handled."""
        if self:
            self.use_all()
            self.note(reason, kind)

    def needs_no_setting(self, reason: str) -> None:
        """If the field is set, report that Keelson needs no setting for it."""
        self.omit(reason, Kind.SAME)

    def refuse(self, message: str) -> None:
        """Record an error in the field, which will make the import fail."""
        self.ledger.errors[Finding(self.path, message)] = None

    def children(self) -> Iterator["Field"]:
        if isinstance(self.value, dict):
            yield from self.entries().values()
        elif isinstance(self.value, list):
            yield from self.each()
