"""Finds the stacks that a range of commits affects. It reads files from git, and never checks them out."""

import hashlib
import posixpath
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass

from ..spec.findings import ConfigError, Finding, Report
from ..spec.loading.layers import Place, layered
from ..spec.loading.stack_file import parse_stack_file
from ..spec.models import workflow
from .errors import ReviewError
from .side import Side, read_side, stack_named_by

PROJECT_FILE = "Pulumi.yaml"
GIT_SECONDS = 300
MOST_STACKS = 256  # GitHub runs no more jobs from one matrix
# Nothing that a shell, Markdown or a path would act on gets past it.
STACK_NAME = re.compile(workflow.STACK_NAME)
# Any other file could be read by the program, and so affects every stack.
_NOT_PROGRAM = re.compile(r"(docs|tests|\.github)/.*|.*\.md|LICENSE|\.gitignore|.*\.schema\.json", re.DOTALL)


@dataclass(frozen=True)
class Stack:
    name: str
    old: Side
    new: Side

    @property
    def key(self) -> str:
        """An id for GitHub's concurrency groups and artifacts, which ignore case as stack names don't."""
        return f"{self.name}-{hashlib.sha256(self.name.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Affected:
    stacks: list[Stack]
    program_files: list[str]  # those that changed
    misnamed: list[str]  # stack files that Pulumi can have no stack for


def git(*arguments: str) -> bytes:
    try:
        return subprocess.run(
            ["git", *arguments], capture_output=True, check=True, timeout=GIT_SECONDS
        ).stdout
    except subprocess.CalledProcessError as error:
        raise ReviewError(
            f"git {arguments[0]} failed: {error.stderr.decode(errors='replace').strip()}"
        ) from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ReviewError(f"git {arguments[0]} failed: {error}") from None


def commit_of(revision: str) -> str | None:
    with suppress(ReviewError):
        return git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    return None


def merge_of(number: int, head: str) -> str | None:
    """Fetch GitHub's test merge of a pull request. Return its commit, or None if it isn't of `head`."""
    git("fetch", "--no-tags", "--depth=2", "origin", f"refs/pull/{number}/merge")
    return commit_of("FETCH_HEAD") if commit_of("FETCH_HEAD^2") == head else None


class Tree:
    """The files of one commit, in and below the current folder."""

    def __init__(self, commit: str | None) -> None:
        self._commit, self._contents = commit, dict[str, bytes]()
        listing = git("ls-tree", "-r", "-z", commit).decode(errors="replace") if commit else ""
        entries = (entry.split("\t", 1) for entry in listing.split("\0") if entry)
        self.blobs = {path: about.split()[2] for about, path in entries if about.split()[1] == "blob"}
        folder = self._stack_folder()
        self.stack_files = {
            name: path
            for path in self.blobs
            if posixpath.dirname(path) == folder and (name := stack_named_by(posixpath.basename(path)))
        }

    def _stack_folder(self) -> str:
        if PROJECT_FILE not in self.blobs:
            return ""
        try:
            project = parse_stack_file(self.read(PROJECT_FILE), PROJECT_FILE, Report())
        except ConfigError as refusal:
            raise ReviewError(str(refusal.errors[0])) from None
        folder = project.get("stackConfigDir") if isinstance(project, dict) else None
        return posixpath.dirname(posixpath.normpath(f"{folder or '.'}/{PROJECT_FILE}"))

    def read(self, path: str) -> bytes:
        """Return a file of the commit. A base may lie outside the current folder."""
        if path not in self._contents:
            try:
                self._contents[path] = git(
                    "cat-file", "blob", self.blobs.get(path) or f"{self._commit}:./{path}"
                )
            except ReviewError:
                raise ConfigError([Finding("", f"can't read {path}: no such file is committed")]) from None
        return self._contents[path]

    def inputs_of(self, stack: str) -> dict[str, bytes]:
        """Return the content of the stack's file, and of each base as far as those can be read."""
        if not (path := self.stack_files.get(stack)):
            return {}
        found = {"": self.read(path)}

        def noting(base: str) -> bytes:
            found[base] = self.read(base)
            return found[base]

        with suppress(ConfigError):
            document = parse_stack_file(found[""], path, Report())
            if isinstance(document, dict) and isinstance(config := document.get("config"), dict):
                layered(config, Place(posixpath.dirname(path), read=noting), Report())
        return found

    def side(self, stack: str) -> Side:
        if not (path := self.stack_files.get(stack)):
            return Side()
        project = PROJECT_FILE if PROJECT_FILE in self.blobs else None
        return read_side(path, stack, Place(posixpath.dirname(path), project, self.read))


def affected(base: str | None, head: str) -> Affected:
    """Return the stacks that the changes from `base` to `head` affect. With no base, that is all of them."""
    old, new = Tree(base), Tree(head)
    if PROJECT_FILE not in old.blobs | new.blobs:
        raise ReviewError(
            f"there is no committed {PROJECT_FILE} here; run this in the Pulumi project's folder"
        )
    stack_files = {*old.stack_files.values(), *new.stack_files.values()}
    changed = {path for path, _ in old.blobs.items() ^ new.blobs.items()}
    inputs = {name: (old.inputs_of(name), new.inputs_of(name)) for name in old.stack_files | new.stack_files}
    bases = {path for pair in inputs.values() for side in pair for path in side}
    program = sorted(path for path in changed - stack_files - bases if not _NOT_PROGRAM.fullmatch(path))
    names = sorted(name for name, (before, after) in inputs.items() if program or before != after)
    if len(names) > MOST_STACKS:
        raise ReviewError(
            f"{len(names)} stacks are affected, and one run takes {MOST_STACKS}; split the change"
        )
    stacks = [Stack(name, old.side(name), new.side(name)) for name in names if STACK_NAME.fullmatch(name)]
    misnamed = [new.stack_files[n] for n in names if n in new.stack_files and not STACK_NAME.fullmatch(n)]
    return Affected([s for s in stacks if not (s.old.is_absent and s.new.is_absent)], program, misnamed)
