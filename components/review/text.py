"""Quotes untrusted text for Markdown. It uses code spans, in which GitHub finds no markup or mentions."""

import re
from collections.abc import Sequence

_LONGEST = 800


def code(text: str, longest: int = _LONGEST) -> str:
    """Return the text as a code span on one line, cut to about `longest` bytes."""
    text = text[: longest + 1]
    text = "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
    text = text.replace("```", r"``\u0060")  # keeps the fence short
    if len(text.encode()) > longest:
        text = text.encode()[:longest].decode(errors="ignore") + "..."
    if not text.strip():
        return '`""`'
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{text}{fence}" if len(fence) == 1 else f"{fence} {text} {fence}"


def table_row(cells: Sequence[str]) -> str:
    """Return a table row. Each | is escaped, since a table splits its cells even inside a code span."""
    # Renderers disagree on an escaped | that follows a backslash.
    escaped = (cell.replace(r"\|", r"\\u007c").replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(escaped)} |"


def codes(texts: Sequence[str], most: int = 8) -> str:
    """Return the first `most` texts as code spans, and say how many more there are."""
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(code(text, 120) for text in texts[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
