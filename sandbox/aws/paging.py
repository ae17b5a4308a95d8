"""Splits a listing into pages, for the calls that moto cuts short or lacks."""

from collections.abc import Sequence
from typing import Any

from moto.core.responses import ActionResult


def page(field: str, items: Sequence[Any], token: str | None, size: int) -> ActionResult:
    start = int(token or 0)
    end = start + size
    return ActionResult({field: items[start:end], "NextToken": str(end) if end < len(items) else None})
