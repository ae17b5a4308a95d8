import gc
import os
import sys
from collections import Counter

import pytest

# Nothing that a test starts may fall back on EC2's metadata service.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Sandboxes stop when this process ends, even if it is killed. Each xdist worker owns those that it starts.
os.environ["KEELSON_SANDBOX_OWNER"] = "" if os.environ.get("KEELSON_TEST_KEEP") else str(os.getpid())

# The SDKs load millions of objects that never die, and by default the collector keeps walking over them.
gc.set_threshold(100_000, 20, 100)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep together in one xdist worker the tests that share fixtures, and all that boot machines."""
    for item in items:
        if item.get_closest_marker("machines"):
            group = "machines"
        elif item.path.parent.name == "program":  # they share the programs that the rig has built
            group = "program"
        else:
            group = item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Fail a test that skips in CI, where nobody would notice that it no longer runs."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr}"
    return report


def pytest_runtest_setup(item):
    if item.get_closest_marker("machines") and (sys.platform != "linux" or os.geteuid() != 0):
        pytest.skip("booting machines needs Linux and root")


def pytest_terminal_summary(terminalreporter):
    """Add up what the simulation's tests have counted."""
    totals = Counter()
    for report in terminalreporter.stats.get("passed", []):
        totals.update(dict(report.user_properties))
    if totals:
        terminalreporter.section("simulation")
        terminalreporter.write_line(", ".join(f"{count:,} {what}" for what, count in totals.items()))
