"""Refuses, in the preview, an update that the account would not let through."""

from functools import partial
from typing import Any

from ..engine import warn
from ..lookups import connection_for
from . import public_access
from .capacity import Capacity, Update
from .needs import Needs
from .outcomes import Verdict, run_checks


def refusals(olds: dict[str, Any], news: dict[str, Any]) -> list[str]:
    """Judge the Guard's inputs. Signing in comes first, so that a wrong identity stops all at once."""
    connection, needs = connection_for(news), Needs.model_validate(news["needs"])
    checks = Capacity(connection.aws, connection.names, needs, _update(olds, needs)).checks
    # Version 1 stored no needs. A block that came after its issuer must not stop its upgrade.
    had_issuer = bool(olds) and ("needs" not in olds or olds["needs"].get("publishesIssuer"))
    if needs.publishes_issuer and not had_issuer:
        checks["public access"] = partial(public_access.check_account, connection.aws, connection.names)
    found = run_checks(checks)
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
