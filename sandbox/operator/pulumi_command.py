"""Wraps `pulumi`: it runs the real one in the project's shadow folder, creating the stack if need be."""

import hashlib
import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from .. import toolchain
from ..errors import SandboxError
from ..files import locked
from . import home
from .project import Project, original, shadow
from .session import become, unwrapped

DEADLINE_SECONDS = 120
SELECTING = ("up", "update", "preview", "pre")
# These are about a stack's existence, so they must find it as it is.
MANAGING = (["stack", "init"], ["stack", "rm"], ["stack", "ls"], ["new"])
FILE_FLAGS = (
    *("--file", "--out", "--plan", "--save-plan", "--import-file", "--event-log"),
    *("--policy-pack", "--policy-pack-config", "--profiling"),
)
VALUE_FLAGS = (
    *FILE_FLAGS,
    "--cwd",
    "--stack",
    "--config-file",
    "--config",
    "--color",
    "--verbose",
    "--message",
)
LONG_FORMS = {"-C": "--cwd", "-s": "--stack", "-v": "--verbose", "-m": "--message"}


@dataclass
class Invocation:
    """A command line, with the values of the flags that concern the sandbox set apart."""

    arguments: list[tuple[str, str | None]] = field(default_factory=list)
    literal: list[str] = field(default_factory=list)  # `--` and all that follows it

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "Invocation":
        parsed, pending = cls(), list(arguments)
        while pending and pending[0] != "--":
            argument = pending.pop(0)
            if argument[:2] in LONG_FORMS:
                flag, attached, value = LONG_FORMS[argument[:2]], argument[2:], argument[2:].removeprefix("=")
            else:
                flag, attached, value = argument.partition("=")
            if flag in VALUE_FLAGS and (attached or pending):
                parsed.arguments.append((flag, value if attached else pending.pop(0)))
            elif (
                argument[:1] == "-" and argument[1:].isalpha() and argument[1:2] in "yfrdejq" and argument[2:]
            ):
                pending[:0] = [argument[:2], f"-{argument[2:]}"]  # switches in a bunch, as in -ys dev
            else:
                parsed.arguments.append((argument, None))
        parsed.literal = pending
        return parsed

    def value(self, flag: str) -> str | None:
        return dict(self.arguments).get(flag)

    @property
    def words(self) -> list[str]:
        return [argument for argument, _ in self.arguments if not argument.startswith("-")]

    @property
    def stack(self) -> str | None:
        selected = self.words[2:] if self.words[:2] == ["stack", "select"] else []
        name = self.value("--stack") or next(iter(selected), None)
        return name.rpartition("/")[2] if name else None

    def for_shadow(self, folder: Path) -> list[str]:
        """Rewrite the arguments for a Pulumi that runs in the shadow of `folder`."""
        rewritten = []
        for flag, value in self.arguments:
            if value and flag in FILE_FLAGS:
                value = str(folder / value)
            elif value and flag == "--config-file":
                value = str(shadow(original(folder / value)))
            if flag != "--cwd" or value is None:
                rewritten.append(flag if value is None else f"{flag}={value}")
        return rewritten + self.literal


def program() -> Path:
    return unwrapped("pulumi") or toolchain.pulumi()


def ask(project: Project, *arguments: str) -> str:
    """Run a Pulumi command that the sandbox itself needs, and return its output."""
    command = [str(program()), "--non-interactive", "--cwd", str(shadow(project.file.parent)), *arguments]
    what = f"`pulumi {' '.join(arguments)}`"
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=DEADLINE_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise SandboxError(f"{what} did not finish within {DEADLINE_SECONDS} s.") from error
    if done.returncode:
        raise SandboxError(f"{what} failed: {done.stderr.strip()}")
    return done.stdout


def selected_stack(project: Project) -> str | None:
    """Return the selected stack's name from Pulumi's workspace file, which is quicker than running Pulumi."""
    path = hashlib.sha1(bytes(shadow(project.file).parent.resolve() / project.file.name)).hexdigest()
    record = home.pulumi_home() / "workspaces" / f"{project.name}-{path}-workspace.json"
    settings = json.loads(record.read_text()) if record.exists() else {}
    name = settings.get("stack") or next(iter(settings.get("stacks", {}).values()), "")
    return str(name).rpartition("/")[2] or None


def checkpoint(project: Project, stack: str) -> Path:
    return home.checkpoints(project.name) / f"{stack}.json"


def _prepare_stack(project: Project, stack: str, words: list[str]) -> None:
    with locked(home.folder() / "stacks.lock"):
        if not checkpoint(project, stack).exists():
            if not project.has_file_for(stack):
                return  # Pulumi says that there is no such stack
            ask(project, "stack", "init", "--no-select", stack)
        selected = selected_stack(project)
        if selected != stack and (not selected or words[0] in SELECTING):
            ask(project, "stack", "select", stack)


def main(arguments: Sequence[str]) -> NoReturn:
    invocation = Invocation.parse(arguments)
    named = Path(invocation.value("--cwd") or ".")
    if not named.is_dir():
        raise SandboxError(f"There is no folder {named}.")
    folder = original(named.resolve())
    if not (project := Project.around(folder)):
        become([program(), *arguments])
    config_file = invocation.value("--config-file")
    project.refresh_shadow(*([original(folder / config_file)] if config_file else []))
    project.remember()
    words = invocation.words
    if invocation.stack and words and not any(words[: len(verb)] == verb for verb in MANAGING):
        _prepare_stack(project, invocation.stack, words)
    command = [str(program()), *invocation.for_shadow(folder)]
    workplace = shadow(project.file.parent).resolve()
    os.chdir(workplace)
    become(command, os.environ | {"PWD": str(workplace)})
