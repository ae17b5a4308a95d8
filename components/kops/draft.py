"""Holds the stack's settings while they are imported, and the kOps fields that each came from."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from ..spec.findings import join
from .ledger import Field, Location

Target = str | Location  # "api.zone", or the steps where one may hold a dot


def steps_of(target: Target) -> Location:
    return tuple(target.split(".")) if isinstance(target, str) else target


def _after_removal(place: Location, removed: Location) -> Location | None:
    """Return where `place` is once `removed` has been deleted, or None if it was deleted too."""
    depth, gone = len(removed) - 1, removed[-1]
    if len(place) <= depth or place[:depth] != removed[:depth]:
        return place
    step = place[depth]
    if isinstance(step, int) and isinstance(gone, int) and step > gone:
        return (*place[:depth], step - 1, *place[depth + 1 :])
    return None if step == gone else place


def locations_in(value: Any, location: Location = ()) -> Iterator[Location]:
    yield location
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from locations_in(item, (*location, step))


class Draft:
    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}
        self._sources: list[tuple[Location, Field]] = []

    def get(self, target: Target) -> Any:
        found: Any = self.settings
        for step in steps_of(target):
            if found is None:
                break
            found = found[step] if isinstance(found, list) and isinstance(step, int) else found.get(step)
        return found

    def _parent_map(self, location: Location) -> dict[Any, Any]:
        holder: dict[Any, Any] = self.settings
        for step in location[:-1]:
            holder = holder.setdefault(step, {})
        return holder

    def _record_sources(self, location: Location, sources: tuple[Field, ...]) -> None:
        for source in filter(None, sources):
            source.use()
            self._sources.append((location, source))

    def put(self, target: Target, value: Any, *sources: Field) -> None:
        """Set a setting. If it has another value already, keep that and report `sources` as dropped."""
        location = steps_of(target)
        if self._parent_map(location).setdefault(location[-1], deepcopy(value)) == value:
            self._record_sources(location, sources)
        else:
            for source in sources:
                source.omit(f"{join('', *location)} holds one value, and has another field's")

    def add(self, target: Target, item: Any, *sources: Field) -> None:
        """Append an item to a list setting, unless the list has it already."""
        location = steps_of(target)
        items = self._parent_map(location).setdefault(location[-1], [])
        if item not in items:
            items.append(deepcopy(item))
        self._record_sources((*location, items.index(item)), sources)

    def copy(self, target: Target, field: Field) -> None:
        """Copy a field that means the same in Keelson. The value is validated later, with the whole stack."""
        if field.value not in (None, ""):
            self.put(target, field.value, field)
            field.use_all()

    def copy_texts(self, target: Target, field: Field) -> None:
        for item in filter(None, field.each()):
            self.add(target, item.text(), item)

    def copy_map(self, target: Target, field: Field) -> None:
        for key, item in field.entries().items():
            self.put((*steps_of(target), key), item.text(), item)

    def remove(self, target: Target) -> None:
        """Remove a setting, and any map or list that this leaves empty, so that its default applies."""
        location = steps_of(target)
        holder = self.get(location[:-1]) or {}
        if isinstance(holder, dict) and location[-1] not in holder:
            return
        del holder[location[-1]]
        self._sources = [
            (moved, field) for place, field in self._sources if (moved := _after_removal(place, location))
        ]
        if not holder and len(location) > 1:
            self.remove(location[:-1])

    def sources(self, target: Target) -> list[Field]:
        """Return the kOps fields behind this setting, anything inside it, or any that contains it."""
        location = steps_of(target)
        return [field for place, field in self._sources if place[: len(location)] == location[: len(place)]]

    def trial(self) -> "Draft":
        """Return a copy of the settings, on which a change can be tried."""
        copy = Draft()
        copy.settings = deepcopy(self.settings)
        return copy
