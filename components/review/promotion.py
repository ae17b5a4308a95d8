"""Puts stacks in the order that their `workflow.after` asks for."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from .errors import ReviewError

WAVES = 4  # the jobs that apply.yaml has, since GitHub can't make their number depend on the stacks

After = Mapping[str, Collection[str]]  # by stack, those that come before it


def waves(after: After) -> list[list[str]]:
    """Return the stacks in groups, each of which needs only those before it."""
    for stack, earlier in after.items():
        if missing := sorted(set(earlier) - after.keys()):
            raise ReviewError(f"{stack}: workflow.after names {missing[0]}, which has no stack file")
    sorter, found = TopologicalSorter(after), []
    try:
        sorter.prepare()
    except CycleError as circle:
        raise ReviewError(f"workflow.after goes round in a circle: {', '.join(circle.args[1])}") from None
    while sorter.is_active():
        found.append(sorted(sorter.get_ready()))
        sorter.done(*found[-1])
    if len(found) > WAVES:
        raise ReviewError(
            f"{found[-1][0]}: workflow.after makes {len(found)} steps, and the workflow has {WAVES}"
        )
    return found


def earlier_than(stack: str, after: After) -> set[str]:
    return {name for first in after.get(stack, ()) for name in (first, *earlier_than(first, after))}


def to_apply(affected: Collection[str], after: After) -> set[str]:
    """Return the affected stacks, those that follow them, and all that must pass before any of these.

    A stack that follows may still lack an earlier change, which a failure before it had held back.
    """
    reached = {stack for stack in after if not {stack, *earlier_than(stack, after)}.isdisjoint(affected)}
    return reached.union(*(earlier_than(stack, after) for stack in reached))
