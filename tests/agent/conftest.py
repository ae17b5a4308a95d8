import pytest

from pulumi_keelson.agent import kube, metadata, system
from tests.agent.fakes import Clock, Kubernetes


@pytest.fixture(autouse=True)
def off_any_machine(monkeypatch):
    monkeypatch.setattr(metadata, "read", lambda path: pytest.fail(f"asked instance metadata for {path}"))
    monkeypatch.setattr(system, "time", Clock())


@pytest.fixture
def api(monkeypatch):
    fake = Kubernetes()
    monkeypatch.setattr(kube, "as_master", lambda: fake)
    return fake
