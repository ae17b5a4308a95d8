"""`keelson pr`: the steps of the GitHub workflows that preview and apply a change."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import click

from ..review import repository
from ..review.comments import Run, comment_on_run, heading
from ..review.compare import compare
from ..review.errors import ReviewError
from ..review.github import GitHub
from ..review.markdown import markdown
from ..review.preview import Preview, parse_preview
from ..review.repository import STACK_NAME, Stack
from ..review.text import code

SUMMARY_BYTES = 1_000_000  # GitHub drops a step's summary of over 1 MiB
NAME_RULE = "a stack's name has up to 100 letters, digits, hyphens, underscores and periods"


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ReviewError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands)
def pr() -> None:
    """The steps of the GitHub workflows that preview and apply a change."""


def _stack_name(_context: click.Context, _parameter: click.Parameter, name: str) -> str:
    if not STACK_NAME.fullmatch(name):
        raise click.BadParameter(NAME_RULE)
    return name


_stack_option: Callable[..., Any] = click.option(
    "--stack", required=True, callback=_stack_name, help="Its name."
)


def _variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise ReviewError(f"{name} is not set; this command is a step of a GitHub workflow")
    return value


def _github() -> GitHub:
    return GitHub(_variable("GITHUB_API_URL"), _variable("GITHUB_REPOSITORY"), _variable("GITHUB_TOKEN"))


def _append(variable: str, text: str) -> None:
    """Append text to the GitHub Actions file that the variable names. Outside a workflow, do nothing."""
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)


def _output_matrix(stacks: list[Stack]) -> str:
    """Set the step's output `stacks` to a job matrix, and return it. The region picks an STS endpoint."""
    matrix = json.dumps(
        [
            {"stack": s.name, "key": s.key, "region": s.new.spec.region if s.new.spec else "us-east-1"}
            for s in stacks
        ]
    )
    _append("GITHUB_OUTPUT", f"stacks={matrix}\n")
    return matrix


def _commit(revision: str) -> str:
    if not (commit := repository.commit_of(revision)):
        raise ReviewError(f"this folder's git repository has no commit {revision}; fetch it first")
    return commit


def _pulumi(verb: str, stack: str, *flags: str, capture: bool = False) -> subprocess.CompletedProcess[bytes]:
    """Run a Pulumi command on the stack. It has no timeout, because the workflow's job has one."""
    command = ["pulumi", verb, f"--stack={stack}", "--non-interactive", *flags]
    try:
        return subprocess.run(command, stdout=subprocess.PIPE if capture else None, check=False)
    except OSError as error:
        raise ReviewError(f"can't run pulumi: {error.strerror}") from None


@pr.command()
@click.option("--base", default="HEAD^1", show_default=True, help="What HEAD branched from.")
def check(base: str) -> None:
    """Check and diff each stack that HEAD affects, with no credentials. Exits with 1 if one is refused."""
    start = repository.git("merge-base", _commit(base), "HEAD").decode().strip()
    found = repository.affected(start, _commit("HEAD"))
    reviews = [compare(stack.old, stack.new) for stack in found.stacks]
    pages = [f"{code(path)} is refused: {NAME_RULE}.\n" for path in found.misnamed]
    room = SUMMARY_BYTES // (len(reviews) + 1)
    for stack, review in zip(found.stacks, reviews, strict=True):
        pages.append(heading(stack.name) + markdown(review, limit=room))
    text = "\n".join(pages) or "No stack is affected.\n"
    click.echo(text, nl=False)
    _append("GITHUB_STEP_SUMMARY", text)
    # A refused change is still previewed: Pulumi knows what runs, and may allow it as a revert.
    _output_matrix([stack for stack in found.stacks if not stack.new.is_absent and not stack.new.errors])
    if found.misnamed or any(review.errors for review in reviews):
        raise SystemExit(1)


@pr.command()
@click.argument("environment")
def gate(environment: str) -> None:
    """Fail unless jobs in ENVIRONMENT need an approval. GitHub creates a missing one with none."""
    if not _github().needs_approval(environment):
        raise ReviewError(
            f"the environment {environment} has no required reviewers, so any branch could read the state "
            "and its CA keys. Add some under the repository's Settings, Environments"
        )
    click.echo(f"The environment {environment} needs an approval.")


@pr.command()
@_stack_option
@click.option("--out", type=click.File("w", "utf-8"), required=True, help="The file to write.")
def preview(stack: str, out: IO[str]) -> None:
    """Run `pulumi preview`, and write what a comment needs of it: no value of any resource or setting."""
    click.echo(f"Previewing {stack} ...")
    result = _pulumi("preview", stack, "--json", capture=True)
    try:
        found = parse_preview(result.stdout)
    except ReviewError:
        found = None
    if found is None or (result.returncode and not found.messages("error")):
        found = Preview.failed(f"`pulumi preview` ended with status {result.returncode}; see the job's log")
    out.write(found.model_dump_json())
    for message in found.messages("error"):
        click.echo(f"error: {message}", err=True)
    if found.messages("error"):
        raise SystemExit(1)
    click.echo(f"Resources that change: {len(found.changes())}.")


@pr.command()
@click.option("--previews", type=click.Path(path_type=Path), required=True, help="The run's artifacts.")
def comment(previews: Path) -> None:
    """Add or update each stack's comment, for the preview run that started this workflow."""
    event = json.loads(Path(_variable("GITHUB_EVENT_PATH")).read_bytes())
    if not (found := event.get("workflow_run")):
        raise ReviewError("this command needs a workflow that is started by `workflow_run`")
    # A fork that has been deleted has no repository, and no pull request is then found.
    origin = (found["head_repository"] or {}).get("full_name", "")
    is_fork = origin != _variable("GITHUB_REPOSITORY")
    run = Run(found["html_url"], origin, found["head_branch"], found["head_sha"], is_fork, previews)
    for done in comment_on_run(_github(), run):
        click.echo(done)


@pr.command()
@click.option("--since", default="", help="The commit before the push. Empty or unknown: every stack.")
@click.option("--only", default="", help="Just this stack.")
def stacks(since: str, only: str) -> None:
    """List the stacks to apply, as JSON. A deleted stack file destroys nothing, so it is not among them."""
    found = repository.affected(None if only else repository.commit_of(since), _commit("HEAD"))
    for path in found.misnamed:
        click.echo(f"Skipping {code(path)}: {NAME_RULE}.", err=True)
    chosen = [stack for stack in found.stacks if not stack.new.is_absent and only in ("", stack.name)]
    if only and not chosen:
        raise ReviewError(f"there is no file for the stack {code(only)}")
    click.echo(_output_matrix(chosen))


@pr.command()
@_stack_option
def apply(stack: str) -> None:
    """Run `pulumi up`, unless the stack's file was deleted while the job was queued."""
    if repository.Tree(_commit("HEAD")).side(stack).is_absent:
        click.echo(f"The stack {stack} has no file any more, so nothing is applied.")
        return
    raise SystemExit(_pulumi("up", stack, "--yes", "--diff", "--suppress-outputs").returncode)
