"""`keelson doctor`: checks a stack against its AWS account."""

import sys

import click

from ..operations.account.capacity import Capacity
from ..operations.account.expected import Expected
from ..operations.account.needs import needs_of
from ..operations.account.outcomes import Verdict, run_checks
from ..operations.connection import ClusterConnection
from ..spec.models.cluster import ClusterSpec
from .live import with_stack
from .table import table


@click.command()
@with_stack
def doctor(spec: ClusterSpec, connection: ClusterConnection) -> None:
    """Check that the AWS account is ready for the stack. Changes nothing; exits with 1 if `up` would fail."""
    aws, names = connection.aws, connection.names
    found = run_checks(Capacity(aws, names, needs_of(spec, names)).checks | Expected(aws, spec).checks)
    rows = [("sign-in", Verdict.OK, f"account {names.account}, in {names.region}")]
    rows += [(subject, outcome.verdict, outcome.text) for subject, outcome in dict.fromkeys(found)]
    click.echo(table(("CHECK", "RESULT", "FINDING"), rows))
    if any(outcome.verdict is Verdict.FAILS for _, outcome in found):
        sys.exit(1)
