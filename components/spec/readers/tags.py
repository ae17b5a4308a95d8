"""Validates AWS tags. A tag goes on many kinds of resource, so the strictest service's rules apply."""

import unicodedata

from ..findings import Report, join, shown
from . import values
from .values import text

MAX_TAGS = 50
OWN_TAGS = 10
MAX_KEY = 128
MAX_VALUE = 256
_PUNCTUATION = "_.:/=+-@"
_RESERVED = {
    "aws:": "AWS",
    "keelson:": "Keelson",
    "kubernetes.io/cluster/": "Keelson",
}


def _check_text(what: str, written: str, longest: int) -> None:
    if len(written) > longest:
        raise ValueError(f"its {what} has {len(written)} characters, and AWS takes {longest}")
    for character in written:
        if character not in _PUNCTUATION and unicodedata.category(character)[0] not in "LNZ":
            allowed = f"letters, digits, spaces and {_PUNCTUATION}"
            raise ValueError(f"its {what} holds {shown(character)}; IAM and S3 take only {allowed}")


def tag(key: str, value: object) -> str:
    if not key.strip():
        raise ValueError("a tag needs a key")
    if key.lower() == "name":
        raise ValueError("Keelson sets Name on each resource; choose another key")
    for prefix, owner in _RESERVED.items():
        if key.lower().startswith(prefix):
            raise ValueError(f"keys that start with {prefix} are {owner}'s own; choose another")
    content = text(value)
    if content.lower().startswith("aws:"):
        raise values.expected("a value that doesn't start with aws:, which AWS reserves", value)
    _check_text("key", key, MAX_KEY)
    _check_text("value", content, MAX_VALUE)
    return content


def check_tags(path: str, own: dict[str, str], inherited: dict[str, str], report: Report) -> None:
    """Check a section's tags for their number and for clashes, together with those that it inherits."""
    if not own:
        return
    spellings = {key.lower(): key for key in inherited}
    for key in own:
        if (other := spellings.setdefault(key.lower(), key)) != key and key not in inherited:
            report.error(join(path, key), f"differs from {other} only by case, which IAM refuses; use one")
    room = MAX_TAGS - OWN_TAGS
    if len(inherited) <= room < (count := len(inherited | own)):
        counted = f"{count} tags{' with those of the cluster' if inherited else ''}"
        report.error(
            path, f"comes to {counted}; AWS takes {MAX_TAGS}, and Keelson keeps {OWN_TAGS} for its own"
        )
