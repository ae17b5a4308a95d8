"""The stack's settings as they take shape, and the fields that each came from."""

from copy import deepcopy
from typing import Any

from ..spec.findings import join
from .ledger import Field, Location

Target = str | Location  # "api.zone", or the steps where one may hold a dot


def steps_of(target: Target) -> Location:
    return tuple(target.split(".")) if isinstance(target, str) else target


def _after_removal(place: Location, removed: Location) -> Location | None:
    depth, gone = len(removed) - 1, removed[-1]
    if len(place) <= depth or place[:depth] != removed[:depth]:
        return place
    step = place[depth]
    if isinstance(step, int) and isinstance(gone, int) and step > gone:
        return (*place[:depth], step - 1, *place[depth + 1 :])
    return None if step == gone else place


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

    def _holder(self, location: Location) -> dict[Any, Any]:
        holder: dict[Any, Any] = self.settings
        for step in location[:-1]:
            holder = holder.setdefault(step, {})
        return holder

    def _credit(self, location: Location, sources: tuple[Field, ...]) -> None:
        for source in filter(None, sources):
            source.use()
            self._sources.append((location, source))

    def put(self, target: Target, value: Any, *sources: Field) -> None:
        """Where several fields come to one setting, as each master's do, the first counts."""
        location = steps_of(target)
        if self._holder(location).setdefault(location[-1], deepcopy(value)) == value:
            self._credit(location, sources)
        else:
            for source in sources:
                source.leave(f"{join('', *location)} holds one value, and has another field's")

    def add(self, target: Target, item: Any, *sources: Field) -> None:
        """Adds to a list what it doesn't hold yet."""
        location = steps_of(target)
        items = self._holder(location).setdefault(location[-1], [])
        if item not in items:
            items.append(deepcopy(item))
        self._credit((*location, items.index(item)), sources)

    def copy(self, target: Target, field: Field) -> None:
        """For a value that means the same here. The loader judges it."""
        if field.value not in (None, ""):
            self.put(target, field.value, field)
            field.settle()

    def copy_texts(self, target: Target, field: Field) -> None:
        for item in filter(None, field.each()):
            self.add(target, item.text(), item)

    def copy_map(self, target: Target, field: Field) -> None:
        for key, item in field.entries().items():
            self.put((*steps_of(target), key), item.text(), item)

    def remove(self, target: Target) -> None:
        """Also removes the maps and lists that this leaves empty, so that their defaults apply."""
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
        """The fields behind this setting, its parts, or the setting that it is part of."""
        location = steps_of(target)
        return [field for place, field in self._sources if place[: len(location)] == location[: len(place)]]

    def trial(self) -> "Draft":
        """A copy to try a change on."""
        copy = Draft()
        copy.settings = deepcopy(self.settings)
        return copy
