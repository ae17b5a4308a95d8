"""`keelson pr`: the steps of the GitHub workflows that preview and apply a change."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Collection
from pathlib import Path
from typing import IO, Any

import click

from ..review import drift as drifts
from ..review import promotion, repository
from ..review.comments import Run, comment_on_run, heading
from ..review.compare import compare
from ..review.errors import ReviewError
from ..review.github import GitHub
from ..review.markdown import markdown
from ..review.preview import Preview, parse_preview
from ..review.repository import STACK_NAME, Stack
from ..review.risks.kinds import KINDS
from ..review.side import Side
from ..review.text import code
from ..spec.models.workflow import WorkflowSpec

SUMMARY_BYTES = 1_000_000  # GitHub drops a step's summary of over 1 MiB
ACCEPTING = "Accept-risk"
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


def _output_matrix(stacks: list[Stack], name: str = "stacks", followed: Collection[str] = ()) -> str:
    """Set one of the step's outputs to a job matrix, and return it. The region picks an STS endpoint."""
    matrix = json.dumps(
        [
            {
                "stack": one.name,
                "key": one.key,
                "region": one.new.spec.region if one.new.spec else "us-east-1",
                "environment": _workflow(one.new).environment,
                "verify": one.name in followed,
            }
            for one in stacks
        ]
    )
    _append("GITHUB_OUTPUT", f"{name}={matrix}\n")
    return matrix


def _workflow(side: Side) -> WorkflowSpec:
    return side.spec.workflow if side.spec else WorkflowSpec()


def _every_stack() -> dict[str, Stack]:
    return {stack.name: stack for stack in repository.affected(None, _commit("HEAD")).stacks}


def _order(every: dict[str, Stack]) -> dict[str, list[str]]:
    """Return the stacks that come before each. It fails unless they can be put in order."""
    after = {name: _workflow(stack.new).after for name, stack in every.items()}
    promotion.waves(after)
    return after


def _risk_kinds(_context: click.Context, _parameter: click.Parameter, text: str) -> set[str]:
    kinds = set(text.replace(",", " ").split())
    if unknown := sorted(kinds - {*KINDS, "any"}):
        raise click.BadParameter(f"{unknown[0]} is no kind of risk; choose among {', '.join(KINDS)}, or any")
    return set(KINDS) if "any" in kinds else kinds


def _accepted_risks() -> set[str]:
    """Return the kinds that the pull request's description names in lines such as "Accept-risk: outage"."""
    event = json.loads(Path(path).read_bytes()) if (path := os.environ.get("GITHUB_EVENT_PATH")) else {}
    seen = re.sub(r"(?s)<!--.*?-->", "", event.get("pull_request", {}).get("body") or "")
    return {
        kind
        for line in re.findall(rf"(?im)^{ACCEPTING}:(.*)", seen)
        for kind in re.findall(r"\w+", line.lower())
    }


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


def _previewed(stack: str, *flags: str) -> Preview:
    click.echo(f"Previewing {stack} ...")
    result = _pulumi("preview", stack, "--json", *flags, capture=True)
    try:
        found = parse_preview(result.stdout)
    except ReviewError:
        found = None
    if found is None or (result.returncode and not found.messages("error")):
        return Preview.failed(f"`pulumi preview` ended with status {result.returncode}; see the job's log")
    return found


@pr.command()
@click.option("--base", default="HEAD^1", show_default=True, help="What HEAD branched from.")
@click.option(
    "--fail-on",
    default="",
    metavar="KINDS",
    callback=_risk_kinds,
    help="Fail on these kinds of risk, unless the pull request accepts them. Separate them by commas.",
)
def check(base: str, fail_on: set[str]) -> None:
    """Check and diff each stack that HEAD affects, with no credentials. Exits with 1 if one is refused."""
    start = repository.git("merge-base", _commit(base), "HEAD").decode().strip()
    found = repository.affected(start, _commit("HEAD"))
    reviews = [compare(stack.old, stack.new) for stack in found.stacks]
    pages = [f"{code(path)} is refused: {NAME_RULE}.\n" for path in found.misnamed]
    room = SUMMARY_BYTES // (len(reviews) + 1)
    for stack, review in zip(found.stacks, reviews, strict=True):
        pages.append(heading(stack.name) + markdown(review, limit=room))
    unaccepted = fail_on.intersection(risk.kind for review in reviews for risk in review.risks)
    if unaccepted := unaccepted and unaccepted - _accepted_risks():
        line = f"{ACCEPTING}: {', '.join(kind for kind in KINDS if kind in unaccepted)}"
        pages.insert(0, f"**To go on, add this line to the pull request's description:** {code(line)}\n")
    text = "\n".join(pages) or "No stack is affected.\n"
    click.echo(text, nl=False)
    _append("GITHUB_STEP_SUMMARY", text)
    # A refused change is still previewed: Pulumi knows what runs, and may allow it as a revert.
    _output_matrix([stack for stack in found.stacks if not stack.new.is_absent and not stack.new.errors])
    _order(_every_stack())
    if found.misnamed or unaccepted or any(review.errors for review in reviews):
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
    found = _previewed(stack)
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
    every = _every_stack()
    after = {only: []} if only else _order(every)
    names = promotion.to_apply([stack.name for stack in chosen], after)
    # With an error, a stack's order is unknown, and a later one might go first.
    if broken := [name for name in sorted(names) if len(names) > 1 and _is_order_unread(every[name].new)]:
        raise ReviewError(f"the order of {broken[0]} can't be read: {every[broken[0]].new.errors[0]}")
    followed, ordered = (
        {first for name in names for first in after[name]},
        promotion.waves({n: after[n] for n in names}),
    )
    for number, wave in enumerate([*ordered, *[[]] * (promotion.WAVES - len(ordered))], 1):
        _output_matrix([every[name] for name in wave], f"wave{number}", followed)
    click.echo(_output_matrix([every[name] for wave in ordered for name in wave], followed=followed))


def _is_order_unread(side: Side) -> bool:
    return side.spec is None or any(error.path.startswith("workflow") for error in side.errors)


@pr.command()
@_stack_option
@click.option("--planned", default="", help="The commit at which the stacks before this one were applied.")
def apply(stack: str, planned: str) -> None:
    """Run `pulumi up`, unless the stack's file was deleted or changed while the job was queued."""
    side = repository.Tree(_commit("HEAD")).side(stack)
    if side.is_absent:
        click.echo(f"The stack {stack} has no file any more, so nothing is applied.")
        return
    if earlier := _workflow(side).after:
        if not planned:
            raise ReviewError(
                f"{stack} must wait for {earlier[0]}, and this workflow knows no order. "
                "Copy the workflows that `keelson init` writes"
            )
        chain = {stack, *promotion.earlier_than(stack, _order(_every_stack()))}
        if moved := [
            s.name for s in repository.affected(_commit(planned), _commit("HEAD")).stacks if s.name in chain
        ]:
            raise ReviewError(
                f"a later merge has changed {moved[0]}, so its run applies {stack} once {earlier[0]} has passed"
            )
    raise SystemExit(_pulumi("up", stack, "--yes", "--diff", "--suppress-outputs").returncode)


@pr.command()
@_stack_option
def drift(stack: str) -> None:
    """Report cloud resources and machines that differ from the stack's config. Exits with 1 if any do."""
    lines = drifts.drift(_previewed(stack, "--refresh"))
    text = heading(stack) + (
        "".join(f"- {line}\n" for line in lines[:500]) or "Nothing differs from the config.\n"
    )
    click.echo(text, nl=False)
    _append("GITHUB_STEP_SUMMARY", text)
    if lines:
        raise SystemExit(1)
