"""The `keelson pr` commands that run on the main branch: they apply a merge, and look for drift."""

import click

from ..review import drift as drifts
from ..review import promotion, repository
from ..review.comments import heading
from ..review.errors import ReviewError
from ..review.side import Side
from ..review.text import code
from . import job


@click.command()
@click.option("--since", default="", help="The commit before the push. Empty or unknown: every stack.")
@click.option("--only", default="", help="Just this stack.")
def stacks(since: str, only: str) -> None:
    """List the stacks to apply, as JSON. A deleted stack file destroys nothing, so it is not among them."""
    found = repository.affected(None if only else repository.commit_of(since), job.commit("HEAD"))
    for path in found.misnamed:
        click.echo(f"Skipping {code(path)}: {job.NAME_RULE}.", err=True)
    chosen = [stack for stack in found.stacks if not stack.new.is_absent and only in ("", stack.name)]
    if only and not chosen:
        raise ReviewError(f"there is no file for the stack {code(only)}")
    every = job.every_stack()
    after = {only: []} if only else job.order(every)
    names = promotion.to_apply([stack.name for stack in chosen], after)
    # With an error, a stack's order is unknown, and a later one might go first.
    if broken := [name for name in sorted(names) if len(names) > 1 and _is_order_unread(every[name].new)]:
        raise ReviewError(f"the order of {broken[0]} can't be read: {every[broken[0]].new.errors[0]}")
    followed, ordered = (
        {first for name in names for first in after[name]},
        promotion.waves({n: after[n] for n in names}),
    )
    for number, wave in enumerate([*ordered, *[[]] * (promotion.WAVES - len(ordered))], 1):
        job.output_matrix([every[name] for name in wave], f"wave{number}", followed)
    click.echo(job.output_matrix([every[name] for wave in ordered for name in wave], followed=followed))


def _is_order_unread(side: Side) -> bool:
    return side.spec is None or any(error.path.startswith("workflow") for error in side.errors)


@click.command()
@job.stack_option
@click.option("--planned", default="", help="The commit at which the stacks before this one were applied.")
def apply(stack: str, planned: str) -> None:
    """Run `pulumi up`, unless the stack's file was deleted or changed while the job was queued."""
    side = repository.Tree(job.commit("HEAD")).side(stack)
    if side.is_absent:
        click.echo(f"The stack {stack} has no file any more, so nothing is applied.")
        return
    if earlier := job.workflow_of(side).after:
        if not planned:
            raise ReviewError(
                f"{stack} must wait for {earlier[0]}, and this workflow knows no order. "
                "Copy the workflows that `keelson init` writes"
            )
        chain = {stack, *promotion.earlier_than(stack, job.order(job.every_stack()))}
        if moved := [
            s.name
            for s in repository.affected(job.commit(planned), job.commit("HEAD")).stacks
            if s.name in chain
        ]:
            raise ReviewError(
                f"a later merge has changed {moved[0]}, "
                f"so its run applies {stack} once {earlier[0]} has passed"
            )
    raise SystemExit(job.pulumi("up", stack, "--yes", "--diff", "--suppress-outputs").returncode)


@click.command()
@job.stack_option
def drift(stack: str) -> None:
    """Report cloud resources and machines that differ from the stack's config. Exits with 1 if any do."""
    lines = drifts.drift(job.previewed(stack, "--refresh"))
    text = heading(stack) + (
        "".join(f"- {line}\n" for line in lines[:500]) or "Nothing differs from the config.\n"
    )
    click.echo(text, nl=False)
    job.append("GITHUB_STEP_SUMMARY", text)
    if lines:
        raise SystemExit(1)
