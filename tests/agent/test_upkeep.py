"""Duties, and what lets a worker keep them with the standard library alone."""

import json
import sys
from datetime import UTC, datetime, timedelta

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from pulumi_keelson.agent import kube, kubelet, lean, metadata, plain_s3, system, turns, upkeep, web
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.bucket import Bucket
from pulumi_keelson.protocol.errors import Failure
from tests.agent.fakes import Clock, FakeMachine, node

KEYS = {"AccessKeyId": "id", "SecretAccessKey": "secret", "Token": "token"}


def test_a_workers_duties_load_none_of_the_heavy_libraries():
    script = """
import sys, types
from pulumi_keelson.agent import main, upkeep
upkeep.duties(types.SimpleNamespace(role="worker", node=True))
print({"botocore", "cryptography", "requests", "urllib3", "yaml"} & sys.modules.keys())
"""
    assert system.run(sys.executable, "-c", script) == "set()\n"


@pytest.mark.parametrize(("method", "body"), [("GET", b""), ("PUT", b"{}")])
def test_a_signature_is_the_one_that_botocore_makes(method, body):
    host, path = "b.s3.eu-west-1.amazonaws.com", "/nodes/AROA%3Ai-1/status.json"
    theirs = AWSRequest(method, f"http://{host}{path}", data=body)
    S3SigV4Auth(Credentials(*KEYS.values()), "s3", "eu-west-1").add_auth(theirs)
    now = datetime.fromisoformat(theirs.headers["X-Amz-Date"])
    ours = plain_s3.signed_headers(method, host, path, body, "eu-west-1", KEYS, now)
    assert ours["authorization"] == theirs.headers["Authorization"]


@pytest.mark.parametrize(
    ("answers", "found", "logins"),
    [
        ([(503, b""), (200, b"1")], 1, 1),
        ([(400, b"<Code>ExpiredToken</Code>"), (200, b"1")], 1, 2),
        ([(404, b"<Code>NoSuchKey</Code>")], None, 1),
    ],
)
def test_a_read_outlasts_a_hiccup_and_stale_credentials(monkeypatch, answers, found, logins):
    asked, left = [], [web.Answer(status, {}, body) for status, body in answers]
    document = json.dumps(KEYS | {"Expiration": (datetime.now(UTC) + timedelta(hours=1)).isoformat()})
    monkeypatch.setattr(metadata, "read", lambda path: asked.append(path) or document)
    monkeypatch.setattr(web, "request", lambda *request: left.pop(0))
    monkeypatch.setattr(plain_s3, "time", Clock())
    assert Bucket(plain_s3.Client("eu-west-1"), "b").read("key") == found
    assert asked.count(plain_s3.CREDENTIALS) == logins


def test_the_lean_process_carries_on_and_starts_a_child_only_after_a_renewal(monkeypatch, tmp_path):
    machine, children = FakeMachine("nodes-web"), []
    machine.report_status(phase="ready", expires="first")
    monkeypatch.setattr(lean, "HANDOVER", tmp_path / "handover.json")
    monkeypatch.setattr(kube, "KUBELET_PKI", tmp_path)
    monkeypatch.setattr(lean.os, "execv", lambda *command: None)
    monkeypatch.setattr(lean, "run", lambda *command: children.append(command) or '"second"')
    lean.hand_over(machine, upkeep.duties(machine.settings))
    after = lean.LeanMachine(machine.settings)
    assert (after.identity, after.group, after.is_ready) == (machine.identity, machine.group, True)
    assert (after.earliest_expiry(), children) == ("first", [])
    (tmp_path / "kubelet-client-current.pem").symlink_to("renewed.pem")
    assert (after.earliest_expiry(), len(children)) == ("second", 1)


def test_a_failure_that_the_bucket_missed_is_sent_later(monkeypatch):
    def fail(*arguments, **options):
        raise Failure("broken")

    machine = FakeMachine("etcd-main-0", etcd="dedicated")
    with monkeypatch.context() as outage:
        outage.setattr(machine.bucket.client, "put_object", fail)
        upkeep.perform(machine, upkeep.Duty("work", 1, fail))
    upkeep.refresh(machine)
    assert machine.bucket.read(layout.report("AROA", "i-1", "status"))["cannot work"] == "broken"


def test_masters_take_turns(api):
    done = []
    duty = upkeep.Duty("work", 3600, lambda machine: done.append(machine.identity.instance_id), lease="work")
    for number in (1, 2):
        upkeep.perform(FakeMachine(number=number), duty)
    api.listed(turns.LEASES)["work"]["spec"]["renewTime"] = "2020-01-01T00:00:00.000000Z"
    for number in (3, 1):
        upkeep.perform(FakeMachine(number=number), duty)
    assert done == ["i-1", "i-3"]


@pytest.mark.parametrize(("holder", "restarts"), [(None, 1), ("i-earlier", 0)])
def test_a_kubelet_is_restarted_only_if_its_node_is_missing(api, monkeypatch, holder, restarts):
    commands = []
    monkeypatch.setattr(kube, "as_kubelet", lambda: api)
    monkeypatch.setattr(kubelet, "start", lambda machine: commands.append(machine.group))
    machine = FakeMachine("nodes-web")
    machine.bucket.write(layout.group_config("nodes-web"), {"labels": "new"})
    monkeypatch.setattr(kubelet, "run", lambda *command: commands.append(command))
    if holder:
        api.add("/api/v1/nodes", node("10.0.0.1", holder))
    with pytest.raises(Failure, match="the kubelet to register"):
        kubelet.ensure_registered(machine)
    assert commands == [{"labels": "new"}, ("systemctl", "restart", "kubelet")] * restarts


def test_a_file_is_roots_alone_even_if_it_was_not(tmp_path):
    file = tmp_path / "file"
    file.write_text("same")
    assert (system.write(file, "same"), file.stat().st_mode & 0o777) == (False, 0o600)
