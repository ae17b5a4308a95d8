"""Reads Kubernetes' quantities, Go's durations and Linux's CPU lists."""

import re
from decimal import Decimal

from ..findings import shown
from .values import expected, text_or_number

MIB = 2**20
GIB = 2**30

_NUMBER = r"(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})"
_SUFFIXES = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(rf"([-+]?{_NUMBER})(?:([eE][-+]?\d\d?)|({'|'.join(_SUFFIXES)}))", re.ASCII)
# Go takes both Unicode spellings of micro.
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"({_NUMBER})({'|'.join(_SECONDS)})", re.ASCII)
_LONGEST_SECONDS = 2**63 / 1e9


def amount(quantity: str) -> Decimal:
    """Return the number that a quantity such as 500Mi stands for."""
    parts = _QUANTITY.fullmatch(quantity)
    if not parts:
        unit = re.fullmatch(rf"({_NUMBER}) ?([kmgt])i?b?", quantity, re.IGNORECASE)
        hint = f"; did you mean {unit[1]}{unit[2].upper()}i?" if unit else ""
        raise ValueError(f"{expected('a quantity such as 500Mi, 2Gi or 250m', quantity)}{hint}")
    return Decimal(parts[1] + (parts[2] or "")) * _SUFFIXES[parts[3] or ""]


def quantity(value: object) -> str:
    """Read a quantity and return it as text, since the kubelet refuses `cpu: 1` as a number."""
    found = text_or_number(value)
    if amount(found) < 0:
        raise ValueError(f"must not be negative, but is {found}")
    if amount(found) >= 2**63:
        raise ValueError(f"is too large for Kubernetes: {found}")
    return found


def whole_quantity(value: object) -> str:
    """Read a quantity of bytes, inodes or processes, where the suffix m (thousandths) is a mistake."""
    found = quantity(value)
    if found.endswith("m"):
        raise ValueError(f"{found} is {found[:-1]} thousandths; did you mean {found[:-1]}Mi?")
    return found


def size(count: Decimal | float) -> str:
    """Format a number of bytes in Mi or Gi, for a message."""
    return f"{count / GIB:.1f}Gi".replace(".0G", "G") if count >= 10 * GIB else f"{count / MIB:.0f}Mi"


def seconds(duration: str) -> float:
    return sum(float(count) * _SECONDS[unit] for count, unit in _DURATION_PART.findall(duration))


def duration(value: object) -> str:
    found = text_or_number(value)
    if found == "0":
        return "0s"
    if found.startswith("-"):
        raise ValueError(f"must not be negative, but is {shown(found)}")
    if not re.fullmatch(rf"\+?(?:{_DURATION_PART.pattern})+", found, re.ASCII):
        raise expected("a duration with a unit (ms, s, m or h), such as 30s or 1h30m", value)
    if seconds(found) >= _LONGEST_SECONDS:
        raise ValueError(f"is longer than Kubernetes can count: {shown(found)}")
    return found


def cpu_ranges(cpus: str) -> list[range]:
    ranges = []
    for part in cpus.split(",") if cpus else ():
        ends = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", part)
        if not (ends and (found := range(int(ends[1]), int(ends[2] or ends[1]) + 1))):
            raise expected('a list of CPU numbers such as "0" or "0-1,4"', cpus)
        ranges.append(found)
    return ranges
