"""What the `keelson pr` commands need from the GitHub Actions job that runs them, and hand back to it."""

import json
import os
import subprocess
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click

from ..review import promotion, repository
from ..review.errors import ReviewError
from ..review.github import GitHub
from ..review.preview import Preview, parse_preview
from ..review.repository import STACK_NAME, Stack
from ..review.side import Side
from ..spec.models.workflow import WorkflowSpec

NAME_RULE = "a stack's name has up to 100 letters, digits, hyphens, underscores and periods"


def _stack_name(_context: click.Context, _parameter: click.Parameter, name: str) -> str:
    if not STACK_NAME.fullmatch(name):
        raise click.BadParameter(NAME_RULE)
    return name


stack_option: Callable[..., Any] = click.option(
    "--stack", required=True, callback=_stack_name, help="Its name."
)


def variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise ReviewError(f"{name} is not set; this command is a step of a GitHub workflow")
    return value


def github() -> GitHub:
    return GitHub(variable("GITHUB_API_URL"), variable("GITHUB_REPOSITORY"), variable("GITHUB_TOKEN"))


def append(name: str, text: str) -> None:
    """Append text to the GitHub Actions file that this variable names. Outside a workflow, do nothing."""
    if path := os.environ.get(name):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)


def output_matrix(stacks: list[Stack], name: str = "stacks", followed: Collection[str] = ()) -> str:
    """Set one of the step's outputs to a job matrix, and return it. The region picks an STS endpoint."""
    matrix = json.dumps(
        [
            {
                "stack": one.name,
                "key": one.key,
                "region": one.new.spec.region if one.new.spec else "us-east-1",
                "environment": workflow_of(one.new).environment,
                "verify": one.name in followed,
            }
            for one in stacks
        ]
    )
    append("GITHUB_OUTPUT", f"{name}={matrix}\n")
    return matrix


def workflow_of(side: Side) -> WorkflowSpec:
    return side.spec.workflow if side.spec else WorkflowSpec()


def every_stack() -> dict[str, Stack]:
    return {stack.name: stack for stack in repository.affected(None, commit("HEAD")).stacks}


def order(every: dict[str, Stack]) -> dict[str, list[str]]:
    """Return the stacks that come before each. It fails unless they can be put in order."""
    after = {name: workflow_of(stack.new).after for name, stack in every.items()}
    promotion.waves(after)
    return after


def commit(revision: str) -> str:
    if not (found := repository.commit_of(revision)):
        raise ReviewError(f"this folder's git repository has no commit {revision}; fetch it first")
    return found


def pulumi(verb: str, stack: str, *flags: str, capture: bool = False) -> subprocess.CompletedProcess[bytes]:
    """Run a Pulumi command on the stack. It has no timeout, because the workflow's job has one."""
    command = ["pulumi", verb, f"--stack={stack}", "--non-interactive", *flags]
    try:
        return subprocess.run(command, stdout=subprocess.PIPE if capture else None, check=False)
    except OSError as error:
        raise ReviewError(f"can't run pulumi: {error.strerror}") from None


def previewed(stack: str, *flags: str) -> Preview:
    click.echo(f"Previewing {stack} ...")
    result = pulumi("preview", stack, "--json", *flags, capture=True)
    try:
        found = parse_preview(result.stdout)
    except ReviewError:
        found = None
    if found is None or (result.returncode and not found.messages("error")):
        return Preview.failed(f"`pulumi preview` ended with status {result.returncode}; see the job's log")
    return found
