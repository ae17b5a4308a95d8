"""Reads a stack file by the rules of Pulumi's YAML library, so that it yields what a program is handed.

Those differ from PyYAML's: yes, no, on and off are text, 1e3 is a number, 1:30 is not, and dates become text.
"""

import math
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from ..findings import ConfigError, Finding, Report, join, shown
from ..readers.values import Location, plain
from .yaml_loader import MAX_BYTES, Loader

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
    """Return the value that Pulumi reads from an unquoted scalar."""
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


class _StackLoader(Loader):
    def scalar(self, event: yaml.ScalarEvent, location: Location) -> Any:
        if event.tag not in _TYPED_TAGS and (event.tag or event.style):
            return event.value
        found = _resolve(event.value)
        # A program is handed only the number, so it can't tell; here the spelling is still known.
        if type(found) is int and str(found) != event.value:
            is_text = not {"labels", "taints", "keelson:clusterName"}.isdisjoint(location)
            if is_text or event.value.startswith("0"):
                message = f"YAML reads {event.value} as {found}; quote it to keep it as written"
                self.report.warn(self.path(location), message)
        return found

    def key(self, written: str, value: Any) -> str:
        return value if isinstance(value, str) else shown(value)

    def check_tag(self, tag: str) -> None:
        """Accept every tag: Pulumi ignores those that it doesn't know."""

    def path(self, location: Location) -> str:
        """Name a place under `config` by its setting's path."""
        if len(location) < 2 or location[0] != "config":
            return super().path(location)
        return join(str(location[1]).removeprefix("keelson:"), *location[2:])


def read_bytes(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError([Finding("", f"can't read {path}: {error.strerror}")]) from None


def read_stack_file(path: Path, report: Report) -> Any:
    return parse_stack_file(read_bytes(str(path)), str(path), report)


def parse_stack_file(source: bytes, name: str, report: Report) -> Any:
    """Return the file's first document. A fault that leaves nothing to check raises ConfigError."""
    loader = _StackLoader(source, name, report)
    document = next(loader.documents(), None)
    if loader.has_more():
        report.warn("", "Pulumi ignores everything after the file's first YAML document (---)")
    return document
