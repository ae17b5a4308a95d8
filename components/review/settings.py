"""Finds the settings in which two specs differ, and reverts some of them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..protocol.redaction import redacted
from ..spec.catalogue import Steps
from ..spec.findings import join
from ..spec.models.cluster import ClusterSpec

ABSENT: Any = object()
_LONGEST_VALUE = 160


@dataclass(frozen=True, eq=False)
class Change:
    steps: Steps  # under the config's names
    old: Any
    new: Any

    @cached_property
    def path(self) -> str:
        return "aws:region" if self.steps == ("region",) else join("", *self.steps)


def changes_between(old: Any, new: Any, steps: Steps = ()) -> Iterator[Change]:
    """Yield each setting that differs, defaults included. A list or a new node group is one change."""
    before, after = _parts(old), _parts(new)
    if before is not None and after is not None:
        keys = list(before | after)
    elif isinstance(old, dict) and new is ABSENT and old:
        keys, before, after = list(old), old, {}
    elif isinstance(new, dict) and old is ABSENT and new:
        keys, before, after = list(new), {}, new
    else:
        if old != new or isinstance(old, bool) != isinstance(new, bool):
            yield Change(steps, old, new)
        return
    for key in keys:
        was, now = before.get(key, ABSENT), after.get(key, ABSENT)
        if was is not now:
            yield from changes_between(was, now, (*steps, key))


def _parts(value: Any) -> dict[str, Any] | None:
    if isinstance(value, BaseModel):
        return {field.alias or name: getattr(value, name) for name, field in type(value).model_fields.items()}
    return value if isinstance(value, dict) else None


def reverted(old: ClusterSpec, new: ClusterSpec, changes: Sequence[Change]) -> ClusterSpec:
    """Return `new` without these changes. Nothing checks that the result is a valid cluster."""
    spec: ClusterSpec = _reverted(old, new, [change.steps for change in changes])
    return spec


def _reverted(old: Any, new: Any, places: list[Steps]) -> Any:
    if () in places:
        return old
    inside = defaultdict(list)
    for first, *rest in places:
        inside[first].append(tuple(rest))
    before, after = _parts(old) or {}, _parts(new) or {}
    parts = {
        key: _reverted(before.get(key, ABSENT), after.get(key, ABSENT), rest) for key, rest in inside.items()
    }
    if isinstance(new, BaseModel):
        names = {field.alias or name: name for name, field in type(new).model_fields.items()}
        return new.model_copy(update={names[key]: value for key, value in parts.items()})
    merged = {key: value for key, value in sorted((after | parts).items()) if value is not ABSENT}
    return merged if merged or old is not ABSENT else ABSENT


def readable(value: Any) -> Any:
    """Return the value as JSON data, with a digest in place of long text such as a certificate."""
    if value is ABSENT:
        return None
    if isinstance(value, BaseModel):
        return readable(value.model_dump(mode="json", by_alias=True, exclude_unset=True))
    if isinstance(value, dict):
        return {key: readable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(readable, value))
    if isinstance(value, str) and len(value) > _LONGEST_VALUE:
        digest = hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]
        return f"{redacted(value.splitlines()[:1])[0][:32]}... ({len(value):,} characters, digest {digest})"
    return to_jsonable_python(value)
