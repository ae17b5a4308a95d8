"""The order of a boot, and what the operator hears when a step fails."""

import threading

import pytest

from pulumi_keelson.agent.boot import kubelet, sequence
from pulumi_keelson.agent.control_plane import static_pods
from pulumi_keelson.agent.etcd import etcdctl
from pulumi_keelson.agent.trust import issuing, joining
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.errors import Failure, PermanentFailure
from tests.agent.fakes import FakeMachine, settings_of


def all_steps(settings):
    return [step for lane in (*sequence.lanes(settings), sequence.steps(settings)) for step in lane]


def assert_in_order(settings, *wanted):
    assert tuple(step for _, step in all_steps(settings) if step in wanted) == wanted


@pytest.mark.parametrize("placement", ["masters", "dedicated"])
@pytest.mark.parametrize("group", ["master-0", "api-server-0"])
def test_etcd_answers_before_the_api_server_starts(group, placement):
    settings = settings_of(group, placement)
    stacked = (group, placement) == ("master-0", "masters")
    etcd_steps = (
        (sequence._mount_volumes, sequence._start_members) if stacked else (etcdctl.wait_for_endpoints,)
    )
    assert_in_order(settings, *etcd_steps, kubelet.start, static_pods.place, kubelet.ensure_registered)
    assert_in_order(settings, static_pods.render, joining.obtain_certificate, issuing.ensure_for_api)


@pytest.mark.parametrize("runs", [True, False])
def test_static_pods_are_replaced_by_the_kubelet_that_knows_them(monkeypatch, runs):
    assert_in_order(settings_of("master-0"), static_pods.place_if_running, kubelet.start, static_pods.place)
    placed = []

    def place(machine):
        placed.append(machine)
        raise Failure("it still listens")

    monkeypatch.setattr(static_pods.services, "is_active", lambda _: runs)
    monkeypatch.setattr(static_pods, "place", place)
    static_pods.place_if_running("master-0")
    assert placed == ["master-0"] * runs


def test_workers_have_no_control_plane_steps_and_etcd_hosts_no_kubelet():
    worker, host = (
        dict(all_steps(settings_of(group, "dedicated"))) for group in ("nodes-web", "etcd-main-0")
    )
    assert not any("etcd" in name or "static pods" in name for name in worker)
    assert [name for name in host if "etcd" not in name] == ["stop automatic upgrades"]
    assert_in_order(settings_of("nodes-web"), joining.wait_for_api_servers, kubelet.start)


@pytest.mark.parametrize(("learners", "problem"), [((), None), (("master-2",), "master-2 can't vote yet")])
def test_an_api_server_waits_until_all_its_endpoints_vote(monkeypatch, learners, problem):
    machine, names = FakeMachine("api-server-0"), ["master-0", "master-1", "master-2"]
    for name in names:
        machine.bucket.write(f"{layout.etcd_members('main')}{name}.json", {"address": name})
    monkeypatch.setattr(etcdctl.Client, "check_quorum", lambda self: None)
    monkeypatch.setattr(
        etcdctl.Client, "members", lambda self: [etcdctl.Member("", n, "", n in learners) for n in names]
    )
    if problem:
        with pytest.raises(Failure, match=problem):
            etcdctl.wait_for_endpoints(machine)
    else:
        assert etcdctl.wait_for_endpoints(machine) is None


class Impatient(threading.Event):
    def wait(self, seconds):
        return self.is_set()


@pytest.fixture
def run_boot(monkeypatch):
    """Boots through the given steps, and returns the status that the bucket held as each attempt began."""
    monkeypatch.setattr(sequence, "_halted", Impatient())
    monkeypatch.setattr(sequence, "journal", lambda unit: [f"log of {unit}"])
    monkeypatch.setattr(issuing, "earliest_expiry", lambda: None)

    def run(**outcomes):
        machine, seen = FakeMachine(), []

        def status():
            return machine.bucket.read(layout.report("AROA", "i-1", "status"))

        def step(machine):
            seen.append(status())
            if errors := outcomes[seen[-1]["step"]]:
                raise errors.pop()

        monkeypatch.setattr(sequence, "lanes", lambda settings: [])
        monkeypatch.setattr(sequence, "steps", lambda settings: [(name, step) for name in outcomes])
        sequence.boot(machine)
        return [*seen, status()]

    return run


@pytest.mark.parametrize(
    ("error", "message", "unit", "hopeless"),
    [
        (Failure("not yet", "kubelet"), "not yet", "kubelet", False),
        (PermanentFailure("never"), "never", "keelson-agent", True),
        (KeyError("x"), "KeyError: 'x'", "keelson-agent", False),
    ],
)
def test_a_failing_step_is_reported_and_repeated_until_it_works(run_boot, error, message, unit, hopeless):
    statuses = run_boot(first=[], second=[error], third=[])
    failure = {"message": message, "log": [f"log of {unit}"], "hopeless": hopeless}
    assert [(status["phase"], status["step"], status["failure"]) for status in statuses] == [
        ("booting", "first", None),
        ("booting", "second", None),
        ("booting", "second", failure),
        ("booting", "third", None),
        ("ready", None, None),
    ]


def test_a_halted_machine_runs_no_step(run_boot):
    sequence.halt()
    assert run_boot(first=[]) == [None]


@pytest.mark.usefixtures("run_boot")
def test_lanes_run_side_by_side_and_a_failing_one_is_not_hidden_by_the_others(monkeypatch):
    machine, failed, passed, seen = FakeMachine(), threading.Event(), threading.Event(), []

    def failing(machine):
        if not machine.status.failure:
            raise Failure("not yet")
        failed.set()
        assert passed.wait(30)

    def look(machine):
        seen.append((machine.status.step, passed.is_set()))
        passed.set()

    lanes = [[("slow", lambda machine: failed.wait(30)), ("next", look)], [("failing", failing)]]
    monkeypatch.setattr(sequence, "lanes", lambda settings: lanes)
    monkeypatch.setattr(sequence, "steps", lambda settings: [("last", look)])
    sequence.boot(machine)
    assert (seen, machine.is_ready) == ([("failing", False), ("last", True)], True)


@pytest.mark.usefixtures("run_boot")
def test_a_notice_calls_the_boot_off(monkeypatch):
    machine, ran = FakeMachine("nodes-web"), []
    lane = [("first", lambda machine: machine.report_status(phase="leaving")), ("second", ran.append)]
    monkeypatch.setattr(sequence, "lanes", lambda settings: [lane])
    monkeypatch.setattr(sequence, "steps", lambda settings: [("third", ran.append)])
    sequence.boot(machine)
    assert (ran, machine.status.phase) == ([], "leaving")
