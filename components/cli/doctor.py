"""`keelson doctor`: checks a stack against its AWS account."""

import sys
from functools import partial

import click

from ..operations.account import public_access
from ..operations.account.capacity import Capacity
from ..operations.account.expected import Expected
from ..operations.account.needs import needs_of
from ..operations.account.outcomes import Check, Verdict, run_checks
from ..operations.account.permissions import check_permissions
from ..operations.connection import ClusterConnection
from ..spec.models.cluster import ClusterSpec
from .live import with_stack
from .table import table


@click.command()
@with_stack
def doctor(spec: ClusterSpec, connection: ClusterConnection) -> None:
    """Check that the AWS account is ready for the stack. Changes nothing; exits with 1 if `up` would fail."""
    aws, names = connection.aws, connection.names
    needs = needs_of(spec, names)
    checks: dict[str, Check] = {"permissions": partial(check_permissions, aws, spec, names)}
    checks |= Capacity(aws, names, needs).checks | Expected(aws, spec).checks
    if needs.publishes_issuer:
        checks["public access"] = partial(public_access.check_account, aws, names)
    found = run_checks(checks)
    rows = [("sign-in", Verdict.OK, f"account {names.account}, in {names.region}")]
    rows += [(subject, outcome.verdict, outcome.text) for subject, outcome in dict.fromkeys(found)]
    click.echo(table(("CHECK", "RESULT", "FINDING"), rows))
    if any(outcome.verdict is Verdict.FAILS for _, outcome in found):
        sys.exit(1)
