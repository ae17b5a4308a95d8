import os
from pathlib import Path

import pytest

from pulumi_keelson.cli.table import table
from tests.cluster.rehearsal import HARSH, Rehearsal, merged
from tests.cluster.watch import RESULTS

# Names a folder in which the sandbox is left running, to look into a failure or to try a drill again.
KEEP = os.environ.get("KEELSON_TEST_KEEP")


@pytest.fixture(scope="package")
def rehearsal(tmp_path_factory):
    """One sandbox at a time: two clusters at once would starve each other."""
    made = Rehearsal(Path(KEEP) if KEEP else tmp_path_factory.mktemp("rehearsal"))
    yield made
    if not KEEP:
        made.stop()


@pytest.fixture
def running(rehearsal, request):
    """Gives a healthy stack with these settings, in a harsh sandbox: the one that runs, if it fits."""
    sound = rehearsal.folder / "sound"
    failures = request.session.testsfailed

    def provide(stack, **settings):
        fits = sound.exists() and rehearsal.stack == stack
        if not (fits and merged(rehearsal.settings, settings) == rehearsal.settings):
            rehearsal.begin(stack, *HARSH, **settings)
            rehearsal.up()
        sound.unlink(missing_ok=True)
        return rehearsal

    yield provide
    if request.session.testsfailed == failures:
        sound.touch()


def pytest_terminal_summary(terminalreporter):
    if RESULTS:
        terminalreporter.section("drills")
        headings = ("DRILL", "WRITES MADE", "ACKNOWLEDGED", "LOST", "LONGEST API GAP", "TIME TAKEN")
        terminalreporter.write_line(table(headings, RESULTS))
