"""`keelson pr`: the steps of the GitHub workflows that preview and apply a change."""

import json
import os
import re
from pathlib import Path
from typing import IO, Any

import click

from ..review import repository
from ..review.comments import Run, comment_on_run, heading
from ..review.compare import compare
from ..review.errors import ReviewError
from ..review.markdown import markdown
from ..review.risks.kinds import KINDS
from ..review.text import code
from . import job, pr_merged

SUMMARY_BYTES = 1_000_000  # GitHub drops a step's summary of over 1 MiB
ACCEPTING = "Accept-risk"


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ReviewError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, commands=[pr_merged.stacks, pr_merged.apply, pr_merged.drift])
def pr() -> None:
    """The steps of the GitHub workflows that preview and apply a change."""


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
    start = repository.git("merge-base", job.commit(base), "HEAD").decode().strip()
    found = repository.affected(start, job.commit("HEAD"))
    reviews = [compare(stack.old, stack.new) for stack in found.stacks]
    pages = [f"{code(path)} is refused: {job.NAME_RULE}.\n" for path in found.misnamed]
    room = SUMMARY_BYTES // (len(reviews) + 1)
    for stack, review in zip(found.stacks, reviews, strict=True):
        pages.append(heading(stack.name) + markdown(review, limit=room))
    unaccepted = fail_on.intersection(risk.kind for review in reviews for risk in review.risks)
    if unaccepted := unaccepted and unaccepted - _accepted_risks():
        line = f"{ACCEPTING}: {', '.join(kind for kind in KINDS if kind in unaccepted)}"
        pages.insert(0, f"**To go on, add this line to the pull request's description:** {code(line)}\n")
    text = "\n".join(pages) or "No stack is affected.\n"
    click.echo(text, nl=False)
    job.append("GITHUB_STEP_SUMMARY", text)
    # A refused change is still previewed: Pulumi knows what runs, and may allow it as a revert.
    job.output_matrix([stack for stack in found.stacks if not stack.new.is_absent and not stack.new.errors])
    job.order(job.every_stack())
    if found.misnamed or unaccepted or any(review.errors for review in reviews):
        raise SystemExit(1)


@pr.command()
@click.argument("environment")
def gate(environment: str) -> None:
    """Fail unless jobs in ENVIRONMENT need an approval. GitHub creates a missing one with none."""
    if not job.github().needs_approval(environment):
        raise ReviewError(
            f"the environment {environment} has no required reviewers, so any branch could read the state "
            "and its CA keys. Add some under the repository's Settings, Environments"
        )
    click.echo(f"The environment {environment} needs an approval.")


@pr.command()
@job.stack_option
@click.option("--out", type=click.File("w", "utf-8"), required=True, help="The file to write.")
def preview(stack: str, out: IO[str]) -> None:
    """Run `pulumi preview`, and write what a comment needs of it: no value of any resource or setting."""
    found = job.previewed(stack)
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
    event = json.loads(Path(job.variable("GITHUB_EVENT_PATH")).read_bytes())
    if not (found := event.get("workflow_run")):
        raise ReviewError("this command needs a workflow that is started by `workflow_run`")
    # A fork that has been deleted has no repository, and no pull request is then found.
    origin = (found["head_repository"] or {}).get("full_name", "")
    is_fork = origin != job.variable("GITHUB_REPOSITORY")
    run = Run(found["html_url"], origin, found["head_branch"], found["head_sha"], is_fork, previews)
    for done in comment_on_run(job.github(), run):
        click.echo(done)
