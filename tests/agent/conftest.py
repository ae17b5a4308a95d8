import pytest

from pulumi_keelson.agent import kube, metadata, system
from pulumi_keelson.agent.trust import keys, secrets
from tests.agent.fakes import Clock, Kubernetes


@pytest.fixture(autouse=True)
def off_any_machine(monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("HELD", "HAS_LOOKED", "TAKEN"):
        monkeypatch.setattr(keys, name, folder / name)
    for name in ("KEPT", "WRITTEN"):
        monkeypatch.setattr(secrets, name, folder / name)
    monkeypatch.setattr(metadata, "read", lambda path: pytest.fail(f"asked instance metadata for {path}"))
    monkeypatch.setattr(system, "time", Clock())


@pytest.fixture
def api(monkeypatch):
    fake = Kubernetes()
    monkeypatch.setattr(kube, "as_master", lambda: fake)
    return fake
