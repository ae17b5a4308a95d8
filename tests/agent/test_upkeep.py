"""The duties that the agent repeats after the boot."""

import pytest

from pulumi_keelson.agent import kube, system
from pulumi_keelson.agent.boot import kubelet
from pulumi_keelson.agent.control_plane import leases
from pulumi_keelson.agent.upkeep import duties, schedule
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.errors import Failure
from tests.agent.fakes import FakeMachine, node


def test_a_failure_that_the_bucket_missed_is_sent_later(monkeypatch):
    def fail(*arguments, **options):
        raise Failure("broken")

    machine = FakeMachine("etcd-main-0", etcd="dedicated")
    with monkeypatch.context() as outage:
        outage.setattr(machine.bucket.client, "put_object", fail)
        schedule.perform(machine, schedule.Duty("work", 1, fail))
    duties.refresh(machine)
    assert machine.bucket.read(layout.report("AROA", "i-1", "status"))["cannot work"] == "broken"


@pytest.mark.parametrize(("seconds", "reported"), [(60, "full"), (1, "nearly full")])
def test_a_failure_that_changes_is_reported_again_unless_its_duty_is_frequent(seconds, reported):
    causes = iter(["nearly full", "full"])

    def fail(machine):
        raise Failure(next(causes))

    machine = FakeMachine("etcd-main-0", etcd="dedicated")
    for _ in range(2):
        schedule.perform(machine, schedule.Duty("work", seconds, fail))
    assert machine.bucket.read(layout.report("AROA", "i-1", "status"))["cannot work"] == reported


def test_only_the_master_with_the_lease_runs_a_shared_duty(api):
    done = []
    duty = schedule.Duty(
        "work", 3600, lambda machine: done.append(machine.identity.instance_id), lease="work"
    )
    for number in (1, 2):
        schedule.perform(FakeMachine(number=number), duty)
    api.listed(leases.LEASES)["work"]["spec"]["renewTime"] = "2020-01-01T00:00:00.000000Z"
    for number in (3, 1):
        schedule.perform(FakeMachine(number=number), duty)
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
