"""Operators and agents of this release and of version 1 understand each other. Version 1's code is run."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from pulumi_keelson.operations.agents import Agents
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.protocol import requests
from pulumi_keelson.protocol.bucket import Bucket
from pulumi_keelson.protocol.inspection import Inspection, ListedMember, MemberHealth
from pulumi_keelson.protocol.status import Phase, Status, StepFailure
from pulumi_keelson.protocol.version import VERSION
from tests.agent import scripted_agent
from tests.agent.fakes import S3, instance
from tests.agent.scripted_agent import ScriptedAgent
from tests.upgrade.releases import check_out

SAME_MODULES = {"machine": "agent.machine", "agents": "operations.agents"}
MODULES = SAME_MODULES | {
    "boot": "agent.boot.sequence",
    "commands": "agent.upkeep.commands",
    "errors": "protocol.errors",
    "etcd": "agent.etcd.etcdctl",
    "settings": "protocol.settings",
    "upkeep": "agent.upkeep.schedule",
}
V1_MODULES = {name: f"agent.{name}" for name in MODULES} | SAME_MODULES

MEMBERS = [ListedMember("a1", "master-0", False), ListedMember("b2", "", True)]
# Each request, its result, and what the agent does for it.
EXCHANGES = [
    (requests.Inspect(), Inspection({"main": MemberHealth(True, True, MEMBERS)}, ["kubernetes"]), []),
    (requests.Synchronise(), None, ["renew"]),
    (requests.LabelNodes(), None, ["label"]),
    (requests.Resolve("shop.", "10.0.0.10"), "shop. has an address", []),
    (requests.BackUp(), "prune-True.db", []),
    (requests.BackUp(prune=False), "prune-False.db", []),
    (requests.RemoveMember("main", "b2"), None, ["remove b2"]),
    (requests.StopApi(), None, ["halt", "stop the API"]),
    (requests.StopEtcd(), None, ["stop etcd"]),
    (requests.Restart(), None, ["stop the kubelet", "exit"]),
]
REQUESTS = [request.to_document("id") | {"until": 1} for request, _, _ in EXCHANGES]
REQUESTS_WHEN_BROKEN = [requests.Inspect().to_document("id"), {"id": "id", "action": "new", "arguments": {}}]


@pytest.fixture(scope="module")
def present():
    healthy, broken = ScriptedAgent(MODULES), ScriptedAgent(MODULES, is_healthy=False)
    return {
        "statuses": healthy.statuses(),
        "answers": list(map(healthy.answer, REQUESTS)),
        "answers when broken": list(map(broken.answer, REQUESTS_WHEN_BROKEN)),
    }


@pytest.fixture(scope="module")
def v1(present, tmp_path_factory):
    job = {
        "modules": V1_MODULES,
        "requests": REQUESTS,
        "requests when broken": REQUESTS_WHEN_BROKEN,
        "statuses": present["statuses"],
    }
    done = subprocess.run(
        [sys.executable, "-P", scripted_agent.__file__],
        input=json.dumps(job),
        env=os.environ | check_out("v1", tmp_path_factory.mktemp("v1")),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(params=["v1", "present"])
def agent(request):
    return request.getfixturevalue(request.param)


def ask(request, answer):
    """Returns what the operator makes of this answer to its request."""
    s3, machine = S3(), instance(1)
    bucket, put = Bucket(s3, "bucket"), s3.put_object
    bucket.write("config/groups/worker.json", {"roleId": "AROA"})

    def put_and_answer(Bucket, Key, Body, **condition):
        put(Bucket, scripted_agent.ANSWER, json.dumps(answer | {"id": json.loads(Body)["id"]}).encode())

    s3.put_object = put_and_answer
    return Agents(bucket).ask(machine, request, seconds=-1)


def test_every_request_of_version_1_is_tried_here():
    later = {
        "inspect-nodes",
        "apply",
        "take-keys",
        "forget-retired-keys",
        "ring",
        "read-logs",
        "count-policies",
    }
    assert {request.action for request, _, _ in EXCHANGES} | later == requests.REQUEST_TYPES.keys()


def test_the_agent_carries_out_each_request_and_the_operator_reads_its_result(agent):
    for (request, result, done), found in zip(EXCHANGES, agent["answers"], strict=True):
        assert (ask(request, found["answer"]), found["done"]) == (result, done)


def test_the_operator_reads_of_a_broken_machine_and_of_a_refusal(agent):
    inspection, refusal = (found["answer"] for found in agent["answers when broken"])
    assert ask(requests.Inspect(), inspection) == Inspection(
        {"main": MemberHealth(False)}, None, "it is down"
    )
    with pytest.raises(OperationFailed, match="could not carry out 'restart'"):
        ask(requests.Restart(), refusal)


@pytest.mark.parametrize(("release", "protocol"), [("v1", 1), ("present", VERSION)])
def test_the_operator_reads_each_status(request, release, protocol):
    booting = Status(Phase.BOOTING, "download", protocol=protocol)
    ready = Status(Phase.READY, expires="2030-01-01T00:00:00+00:00", protocol=protocol)
    statuses = map(Status.from_document, request.getfixturevalue(release)["statuses"])
    assert [replace(status, updated=None, metadata_endpoint=None, trust=None) for status in statuses] == [
        booting,
        replace(booting, failure=StepFailure("no such version", ["a line"], is_permanent=True)),
        ready,
        replace(ready, problems={"back up etcd": "division by zero"}),
        ready,
    ]


def test_an_operator_of_version_1_finds_all_that_it_knows_in_todays_reports(present, v1):
    assert v1["statuses are accepted"] == [True] * len(present["statuses"])
    for old, new in zip(v1["statuses"], present["statuses"], strict=True):
        assert {key: new.get(key) for key in old} == old | {"updated": new["updated"]}
    assert present["answers"] == v1["answers"]
    assert present["answers when broken"][0] == v1["answers when broken"][0]


@pytest.mark.parametrize(
    ("action", "arguments", "reason"),
    [("new", {}, "has no such request"), ("stop-etcd", {"only": "events"}, "argument 'only'")],
)
def test_what_a_newer_operator_asks_is_refused_whole(action, arguments, reason):
    found = ScriptedAgent(MODULES).answer({"id": "id", "action": action, "arguments": arguments})
    assert f"protocol version {VERSION}" in found["answer"]["error"]
    assert (reason in found["answer"]["error"], found["done"]) == (True, [])


def test_an_argument_of_the_wrong_type_is_refused():
    found = ScriptedAgent(MODULES).answer({"id": "id", "action": "back-up", "arguments": {"prune": "false"}})
    assert found["answer"] == {"id": "id", "error": "prune is missing, or is not of type bool"}


def test_a_newer_agents_status_is_read():
    status = Status.from_document({"protocol": 9, "phase": "updating", "more": [1]})
    assert status == Status("updating", protocol=9)


@pytest.mark.parametrize(
    ("asked", "answer", "message"),
    [
        (requests.Inspect(), {"result": {"etcd": {"main": {"members": []}}}}, "healthy is missing"),
        (requests.BackUp(), {"result": None}, "expected str"),
        (requests.StopEtcd(), {}, "Waited"),
        (requests.StopEtcd(), {"error": ""}, "could not carry out"),
    ],
)
def test_an_answer_that_shows_no_success_fails_the_operation(asked, answer, message):
    with pytest.raises(OperationFailed, match=message):
        ask(asked, answer)
