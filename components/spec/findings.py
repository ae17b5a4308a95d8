"""Errors and warnings about a stack's config, and helpers that word them."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise

_LOGIN = re.compile(r"""(?<=://)[^\s"]*@|(?<=^")[^\s/:@]+:[^\s/]+@(?!sha256:)""")  # in a URL


@dataclass(frozen=True)
class Finding:
    """An error or a warning, with the config path that it is about."""

    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class ConfigError(Exception):
    """Raised with all of a config's errors at once, and its warnings."""

    def __init__(self, errors: Iterable[Finding], warnings: Iterable[Finding] = ()) -> None:
        self.errors = list(errors)
        self.warnings = list(warnings)
        super().__init__(self.errors, self.warnings)

    def __str__(self) -> str:
        count = "1 error" if len(self.errors) == 1 else f"{len(self.errors)} errors"
        return "\n".join([f"The stack's config has {count}:", *(f"  {error}" for error in self.errors)])


class Report:
    """Collects errors and warnings, without repeats.

    An invalid value is replaced by its default, so that the rest of the config can still be checked. A
    finding based on that default would mislead, so it is dropped. `using` lists the paths, other than its
    own, of the values that a finding is based on.
    """

    def __init__(self) -> None:
        self._errors: dict[Finding, None] = {}
        self._warnings: dict[Finding, None] = {}
        self._unread: set[str] = set()
        self._holds_unread: set[str] = set()
        self.inherited: dict[
            str, str
        ] = {}  # for a value that a section takes from elsewhere, where it is set

    @property
    def errors(self) -> list[Finding]:
        return list(self._errors)

    @property
    def warnings(self) -> list[Finding]:
        return list(self._warnings)

    def error(self, path: str, message: str, using: Iterable[str] = ()) -> None:
        if self._uses_only_valid_values(path, using):
            self._errors[Finding(self.inherited.get(path, path), message)] = None

    def warn(self, path: str, message: str, using: Iterable[str] = ()) -> None:
        if self._uses_only_valid_values(path, using):
            self._warnings[Finding(self.inherited.get(path, path), message)] = None

    def mark_unread(self, path: str) -> None:
        """Record that the value at this path was invalid, and that a default is used in its place."""
        self._unread.add(path)
        self._holds_unread.update(_path_and_parents(path))

    def was_read(self, path: str) -> bool:
        """True if this value, and everything inside it, is as the stack wrote it."""
        return path not in self._holds_unread and self._unread.isdisjoint(_path_and_parents(path))

    def _uses_only_valid_values(self, path: str, using: Iterable[str]) -> bool:
        return not self._unread or (
            self._unread.isdisjoint(_path_and_parents(path)) and all(map(self.was_read, using))
        )


def _path_and_parents(path: str) -> Iterator[str]:
    yield from (path[: edge.start()] for edge in re.finditer(r"[.\[]", path))
    yield path


def join(path: str, *steps: str | int) -> str:
    """Append keys and indexes to a config path, in the syntax of `pulumi config set --path`."""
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
    """Format a user's value for a message, and shorten it if it is long."""
    if is_output(value):
        return "a Pulumi output, which can stand only for a single id or ARN"
    if isinstance(value, dict | list):
        return "a map" if isinstance(value, dict) else "a list"
    text = _LOGIN.sub("[hidden]@", json.dumps(value, default=str))
    return text if len(text) <= 80 else f"{text[:76]}..."


def listed(words: Iterable[object], conjunction: str = "or") -> str:
    """Join words as a sentence does: "a, b or c"."""
    *first, last = map(str, words)
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return "; did you mean X?" for the choice nearest to `word`, or "" if none is near."""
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
