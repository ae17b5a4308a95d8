import pytest

from pulumi_keelson.operations import node_roll, sizing
from pulumi_keelson.protocol import lease
from tests.operations import conftest as of_operations

clock = of_operations.clock


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    """Every tick of a wait is a state to explore, so each wait is just longer than what it must outlast."""
    for module in (node_roll, sizing):
        monkeypatch.setattr(module, "STALE_SECONDS", 3)
    monkeypatch.setattr(lease, "PERIOD_SECONDS", 3)
    monkeypatch.setattr(lease, "TRUSTED_SECONDS", 2)
