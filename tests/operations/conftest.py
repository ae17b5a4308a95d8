from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from pulumi_keelson.operations import (
    batches,
    changing,
    cluster_api,
    lookups,
    monitor,
    pod_renewal,
    progress,
    replicas,
    sizing,
    waiting,
)
from pulumi_keelson.protocol import lease
from tests.agent.fakes import Clock


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Waits take no time, and nothing runs beside them."""
    fake = Clock()
    for module in (changing, cluster_api, lease, monitor, pod_renewal, progress, replicas, sizing, waiting):
        monkeypatch.setattr(module, "time", fake)
    monkeypatch.setattr(batches, "ThreadPoolExecutor", lambda threads: nullcontext(SimpleNamespace(map=map)))
    monkeypatch.setattr(lease.Lease, "_keep", lambda *arguments: None)
    return fake


@pytest.fixture(autouse=True)
def new_sign_in():
    """A provider keeps its sign-in, whose clients would go on calling an earlier test's emulator."""
    caches = (lookups._signed_in, lookups._connected)
    for cached in caches:
        cached.cache_clear()
    yield
    for cached in caches:
        cached.cache_clear()
