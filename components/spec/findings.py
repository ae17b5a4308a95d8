"""Errors and warnings about a stack's config, and the wording that they share."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise


@dataclass(frozen=True)
class Finding:
    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class ConfigError(Exception):
    """Everything that is wrong with a stack's config."""

    def __init__(self, errors: Iterable[Finding], warnings: Iterable[Finding] = ()) -> None:
        self.errors = list(errors)
        self.warnings = list(warnings)
        super().__init__(self.errors, self.warnings)

    def __str__(self) -> str:
        count = "1 error" if len(self.errors) == 1 else f"{len(self.errors)} errors"
        return "\n".join([f"The stack's config has {count}:", *(f"  {error}" for error in self.errors)])


class Report:
    """Collects findings, each once.

    A value that could not be read is replaced by its default, so that the rest can still be checked.
    A finding that rests on such a stand-in would mislead, and is dropped: `using` lists the other paths
    that a finding rests on.
    """

    def __init__(self) -> None:
        self._errors: dict[Finding, None] = {}
        self._warnings: dict[Finding, None] = {}
        self._unread: set[str] = set()
        self._holds_unread: set[str] = set()

    @property
    def errors(self) -> list[Finding]:
        return list(self._errors)

    @property
    def warnings(self) -> list[Finding]:
        return list(self._warnings)

    def error(self, path: str, message: str, using: Iterable[str] = ()) -> None:
        if self._is_sound(path, using):
            self._errors[Finding(path, message)] = None

    def warn(self, path: str, message: str, using: Iterable[str] = ()) -> None:
        if self._is_sound(path, using):
            self._warnings[Finding(path, message)] = None

    def mark_unread(self, path: str) -> None:
        self._unread.add(path)
        self._holds_unread.update(_lineage(path))

    def was_read(self, path: str) -> bool:
        """Whether this value, and all that it holds, is as the stack wrote it."""
        return path not in self._holds_unread and self._unread.isdisjoint(_lineage(path))

    def _is_sound(self, path: str, using: Iterable[str]) -> bool:
        return not self._unread or (
            self._unread.isdisjoint(_lineage(path)) and all(map(self.was_read, using))
        )


def _lineage(path: str) -> Iterator[str]:
    yield from (path[: edge.start()] for edge in re.finditer(r"[.\[]", path))
    yield path


def join(path: str, *steps: str | int) -> str:
    """A path as `pulumi config set --path` takes it."""
    for step in steps:
        if isinstance(step, int):
            path += f"[{step}]"
        elif re.fullmatch(r"[\w/:-]+", step):
            path += f".{step}" if path else step
        else:
            path += f"[{json.dumps(step)}]"
    return path


def is_output(value: object) -> bool:
    """True for a Pulumi output. The type is asked, since an output answers for any attribute."""
    return hasattr(type(value), "apply")


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    if is_output(value):
        return "a Pulumi output, which can stand only for a single id or ARN"
    if isinstance(value, dict | list):
        return "a map" if isinstance(value, dict) else "a list"
    text = json.dumps(value, default=str)
    return text if len(text) <= 80 else f"{text[:76]}..."


def listed(words: Iterable[object], conjunction: str = "or") -> str:
    *first, last = map(str, words)
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def suggestion(word: str, choices: Iterable[str]) -> str:
    """An ending for a message that names the nearest choice, if one is near."""
    return _suggestion(word[:100].lower(), tuple(choices))


@lru_cache(maxsize=4096)
def _letter_pairs(word: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(f" {word} "))


@lru_cache(maxsize=1024)
def _suggestion(word: str, choices: tuple[str, ...]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    # difflib is slow, and a file may hold thousands of unknown names: it sees only the likely choices.
    pairs = _letter_pairs(word)
    likely = [choice for choice in by_lower_case if len(pairs & _letter_pairs(choice)) >= len(pairs) // 3]
    near = get_close_matches(word, likely, n=1, cutoff=0.7)
    return f"; did you mean {by_lower_case[near[0]]}?" if near else ""
