"""Refuses, in the preview, an update whose machines the account would not launch."""

from typing import Any

from ..engine import warn
from ..lookups import connection_for
from .capacity import Capacity, Update
from .needs import Needs
from .outcomes import Verdict, run_checks


def refusals(olds: dict[str, Any], news: dict[str, Any]) -> list[str]:
    """Judge the Guard's inputs. Signing in comes first, so that a wrong identity stops all at once."""
    connection, needs = connection_for(news), Needs.model_validate(news["needs"])
    found = run_checks(Capacity(connection.aws, connection.names, needs, _update(olds, needs)).checks)
    for subject, outcome in found:
        if outcome.verdict is Verdict.WARNING:
            warn(outcome.text)
        elif outcome.verdict is Verdict.UNCHECKED:
            warn(f"{subject} not checked: {outcome.text}")
    return [outcome.text for _, outcome in found if outcome.verdict is Verdict.FAILS]


def _update(olds: dict[str, Any], needs: Needs) -> Update:
    if olds and "needs" not in olds:  # version 1 stored none, and an upgrade from it rolls every machine
        return Update(set(), set(needs.groups))
    before = Needs.model_validate(olds["needs"]).groups if olds else {}
    kept = needs.groups.keys() & before.keys()
    return Update(
        needs.groups.keys() - kept,
        {name for name in kept if before[name].settings != needs.groups[name].settings},
    )
