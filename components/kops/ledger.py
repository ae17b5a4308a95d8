"""A manifest's fields, with a record of what became of each, so that none is lost unnoticed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from ..spec.findings import Finding, join, listed, shown

Location = tuple[str | int, ...]


class Kind(StrEnum):
    """The headings of the report, in its order."""

    SAME = "Needs no setting"
    LEFT = "Not carried over"
    CHANGED = "Changed"
    CHECK = "Check before you deploy"


class Note(NamedTuple):
    kind: Kind
    path: str
    reason: str


class Ledger:
    def __init__(self) -> None:
        self.notes: dict[Note, None] = {}
        self.errors: dict[Finding, None] = {}
        self.used: set[Location] = set()  # says nothing of what these hold
        self.settled: set[Location] = set()  # with all that they hold


@dataclass(frozen=True, eq=False)
class Field:
    """A value that may be absent. Reading it doesn't account for it: use, settle, leave and same do.

    A value of the wrong type is recorded as an error and reads as absent, so that all are found at once.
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

    def whole(self, default: int) -> int:
        found: int = self._typed(int, "a whole number", default)
        if found < 0:
            self.refuse(f"must not be negative, and is {found}")
        return abs(found)

    def switch(self, default: bool = False) -> bool:
        return bool(self._typed(bool, "true or false", default))

    def choice(self, *choices: str) -> str:
        """The first choice is the default. kOps is not particular about case."""
        by_lower_case = {choice.lower(): choice for choice in choices} | {"": choices[0]}
        if self.text().lower() not in by_lower_case:
            self.refuse(f"must be {listed(choices)}, not {shown(self.value)}")
        return by_lower_case.get(self.text().lower(), choices[0])

    def use(self) -> None:
        """The stack reflects this value. What a map or list holds must still be accounted for."""
        if self:
            self.ledger.used.update(self.location[: depth + 1] for depth in range(len(self.location)))

    def settle(self) -> None:
        """The stack or a note covers this value and all that it holds."""
        self.use()
        self.ledger.settled.add(self.location)

    def say(self, reason: str, kind: Kind = Kind.CHANGED) -> None:
        self.ledger.notes[Note(kind, self.path, reason)] = None

    def leave(self, reason: str, kind: Kind = Kind.LEFT) -> None:
        if self:
            self.settle()
            self.say(reason, kind)

    def same(self, reason: str) -> None:
        self.leave(reason, Kind.SAME)

    def refuse(self, message: str) -> None:
        self.ledger.errors[Finding(self.path, message)] = None

    def children(self) -> Iterator["Field"]:
        if isinstance(self.value, dict):
            yield from self.entries().values()
        elif isinstance(self.value, list):
            yield from self.each()
