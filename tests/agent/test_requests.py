"""Requests of several operators to one agent, each under its own key or in version 1's single slot."""

import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest

from pulumi_keelson.agent.upkeep import commands, doorbell, inbox
from pulumi_keelson.operations import agents, mailboxes
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.protocol import layout, requests
from pulumi_keelson.protocol.inspection import Inspection
from tests.agent.fakes import Clock, FakeMachine, instance

MASTER = instance(1, "master", "master-0")


class Site:
    def __init__(self):
        self.machine, self.done, self.clock = FakeMachine(), [], Clock()
        self.bucket, self.inbox = self.machine.bucket, inbox.Inbox(self.machine)
        self.holder, self.onlooker = agents.Agents(self.bucket, lambda: True), agents.Agents(self.bucket)
        self.machine.report_status()

    def carry_out(self, machine, request):
        self.done.append(request.action)
        return Inspection({}).to_document()

    def serve(self):
        for letter in self.inbox.collect():
            commands.answer_letter(self.machine, self.inbox, letter)
        commands.answer_slot(self.machine)

    def post(self, request, request_id, seconds=60):
        mailboxes.OwnKey(self.bucket, "AROA", "i-1", request_id).post(
            request.to_document(request_id), seconds
        )


@pytest.fixture
def site(monkeypatch, tmp_path):
    made = Site()
    monkeypatch.setattr(commands, "carry_out", made.carry_out)
    monkeypatch.setattr(commands, "LAST_REQUEST", tmp_path / "last")
    monkeypatch.setattr(inbox, "SEEN", tmp_path / "seen")
    for module in (agents, mailboxes):
        monkeypatch.setattr(module, "time", made.clock)
    return made


@pytest.mark.parametrize("protocol", [1, 2])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_look_at_the_cluster_never_costs_the_holder_its_request(site, protocol, is_first):
    site.machine.report_status(protocol=protocol)
    calls = [lambda: site.holder.ask(MASTER, requests.StopApi()), lambda: site.onlooker.inspect([MASTER])]
    outer, inner = calls if is_first else reversed(calls)

    def meanwhile():
        site.clock.on_sleep = site.serve
        inner()

    site.clock.on_sleep = meanwhile
    outer()
    assert site.done.count("stop-api") == 1
    assert protocol == 1 or "inspect" in site.done


def test_nothing_is_left_behind_by_a_request_that_was_answered_or_given_up(site):
    with pytest.raises(OperationFailed, match="Waited 5 s"):
        site.holder.ask(MASTER, requests.StopApi(), 5)
    site.clock.on_sleep = site.serve
    site.holder.ask(MASTER, requests.StopEtcd())
    assert site.done == ["stop-etcd"]
    assert (site.bucket.names(layout.inbox("i-1")), site.bucket.names(layout.REPORTS)) == (
        [],
        ["AROA:i-1/status.json"],
    )


def test_a_request_past_its_deadline_is_not_carried_out(site):
    site.post(requests.StopEtcd(), "late", seconds=60)
    s3 = site.bucket.client
    s3.modified = {key: time - timedelta(seconds=61) for key, time in s3.modified.items()}
    site.serve()
    assert site.done == []


def test_a_request_is_carried_out_once_even_after_a_restart(site):
    site.post(requests.StopEtcd(), "once")
    site.serve()
    site.inbox = inbox.Inbox(site.machine)
    site.serve()
    assert site.done == ["stop-etcd"]


def test_the_inbox_is_listed_only_after_the_doorbell_has_changed(site):
    site.post(requests.StopEtcd(), "once")
    site.serve()
    site.bucket.entries = lambda prefix: pytest.fail("listed")
    site.serve()
    assert site.done == ["stop-etcd"]


def test_behind_a_long_request_a_look_is_answered_and_a_withdrawn_request_is_dropped(site):
    site.post(requests.StopEtcd(), "withdrawn")
    site.post(requests.Inspect(), "look")
    stop, look = (
        threading.Thread(target=commands.answer_letter, args=(site.machine, site.inbox, letter))
        for letter in site.inbox.collect()
    )
    with commands._acting:
        stop.start()
        look.start()
        look.join(30)
        assert site.done == ["inspect"]
        site.bucket.delete(layout.inbox("i-1") + "withdrawn")
    stop.join(30)
    assert site.done == ["inspect"]


def test_a_worker_reads_the_bucket_only_when_its_node_is_rung(site, monkeypatch):
    node = {"metadata": {"annotations": {}}, "spec": {"providerID": "aws:///a/i-1"}}
    listed = {"items": [node], "metadata": {"resourceVersion": "7"}}
    api = SimpleNamespace(get=lambda path: listed, next_event=lambda *arguments: None)
    monkeypatch.setattr(doorbell.kube, "as_kubelet", lambda: api)
    bell = doorbell.Doorbell()
    site.post(requests.StopApi(), "first")
    bell.listen(site.machine)
    assert site.done == []
    node["metadata"]["annotations"][layout.RING] = "first"
    bell.listen(site.machine)
    site.post(requests.StopApi(), "second")
    bell.listen(site.machine)
    assert site.done == ["stop-api"]
