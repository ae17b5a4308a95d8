"""Takes out of a log's lines what looks like a key, a token or a password."""

import re
from collections.abc import Iterable
from typing import Any

HIDDEN = "[hidden]"
LONGEST_LINE = 2000
FREE_TEXT = frozenset({"cloudConfig", "configFiles", "pluginValues"})  # settings that may hold a credential

_SECRET_KEY = re.compile(r"(?i)(password|token|authorization|(access|api|private|secret)[_-]?key)$")
# Each has one group, which is the part that stays.
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----).*",
        r"()eyJ[\w-]{8,}\.[\w.-]*",  # a JSON Web Token
        r"\b([a-z0-9]{6}\.)[a-z0-9]{16}\b(?![.-])",  # a join token
        r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"(://[^\s/:@]*:)[^\s/]+(?=@)",
        r"(?i)(\b(?:bearer|basic) )[\w+/=.~-]{8,}",
        r"(?i)((?:password|passwd|token|secret|signature|credential|(?:access|api|private)[_-]?key|key-data)"
        r"""\\?["']?(?:=|: ?)\\?["']?)(?:(?<=")[^"]+|(?<=')[^']+|[^\s"'&]+)""",
        # Base64 that is as long as a key, or a line of one. Names and paths have dashes or dots sooner.
        r"()(?<![\w+/=.-])(?=[\w+/]*[A-Z])(?=[\w+/]*\d)[A-Za-z0-9+/]{40,}={0,2}(?![\w.-])",
    )
]


def redacted(lines: Iterable[str]) -> list[str]:
    found, is_in_key = [], False
    for whole in lines:
        line = whole[:LONGEST_LINE]
        for pattern in _SECRETS:
            line = pattern.sub(rf"\1{HIDDEN}", line)
        is_in_key = is_in_key and "-----END" not in whole
        found.append(HIDDEN if is_in_key else line)
        is_in_key = is_in_key or ("PRIVATE KEY-----" in whole and "-----END" not in whole)
    return found


def redacted_document(value: Any) -> Any:
    """Return JSON data with every text in it redacted, apart from the names of the stack's secrets."""
    if isinstance(value, dict):
        return {
            key: HIDDEN
            if item and isinstance(item, str) and _SECRET_KEY.search(key)
            else redacted_document(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return list(map(redacted_document, value))
    return "\n".join(redacted(value.split("\n"))) if isinstance(value, str) else value
