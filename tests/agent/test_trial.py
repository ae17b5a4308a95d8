"""A change in place on a machine's own disk: it is kept whole, or undone whole, wherever it is cut short."""

import json
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count

import pytest

from pulumi_keelson.agent import kube, services, system
from pulumi_keelson.agent.boot import kubelet_state
from pulumi_keelson.agent.change import steps, trial
from pulumi_keelson.protocol import layout, machine_files, requests
from pulumi_keelson.protocol.errors import Failure, PermanentFailure
from pulumi_keelson.protocol.settled import Settled
from pulumi_keelson.protocol.status import Phase, StepFailure
from tests.agent.fakes import Clock, FakeMachine, node


class PowerCut(BaseException):
    pass


class Disk:
    """Moves the machine's files into a folder, and plays systemd."""

    def __init__(self, folder, monkeypatch):
        self.commands, self.fuse, self.clock, self.restarts = [], -1, Clock(), 0
        unit, kubelet, policy = paths = [
            str(folder / name) for name in ("agent.service", "kubelet", "policy")
        ]
        self.former, self.wanted = {unit: "old", kubelet: "old", policy: "old"}, {unit: "new", kubelet: "new"}
        for path, text in self.former.items():
            system.write(folder / path, text)
        (folder / "wants").mkdir()
        (folder / "agent.pyz").write_text("the old agent")
        places = {"FOLDER": "change", "UNDONE": "undone", "MUST_REBOOT": "reboot", "ARCHIVE": "agent.pyz"}
        places |= {name: f"change/{name}" for name in ("ON_TRIAL", "UNDOING", "FAILURE", "FORMER_AGENT")}
        for name, place in (places | {"WATCHDOG": "dog.service", "WATCHDOG_AT_BOOT": "wants/dog"}).items():
            monkeypatch.setattr(trial, name, folder / place)
        for name in ("HAS_LOOKED", "FIRST_SOFTWARE"):
            monkeypatch.setattr(steps, name, folder / name)
        monkeypatch.setattr(machine_files, "PATHS", paths)
        monkeypatch.setattr(machine_files, "AGENT_UNIT", unit)
        monkeypatch.setattr(services, "RUNTIME", folder)
        monkeypatch.setattr(services, "is_active", lambda _name: True)
        monkeypatch.setattr(services, "last_start", lambda _name: (int(self.clock.time()), self.restarts))
        monkeypatch.setattr(trial, "journal", lambda _unit: ["ImportError"])
        monkeypatch.setattr(trial, "write", self._write)
        monkeypatch.setattr(steps, "_end_this_agent", lambda ending: ending())
        for module in (trial, steps, system):
            monkeypatch.setattr(module, "time", self.clock)
        for module, name in ((trial, "run"), (trial, "attempt"), (services, "run")):
            monkeypatch.setattr(module, name, self._run)

    def _spend(self):
        self.fuse -= 1
        if self.fuse == -1:
            raise PowerCut

    def _write(self, *arguments):
        self._spend()
        return system.write(*arguments)

    def _run(self, *command, **_options):
        self._spend()
        self.commands.append(" ".join(map(str, command)))

    def begin(self, **options):
        trial.begin(trial.Trial(self.former, self.wanted, self.clock.time(), 300, **options))

    def machine(self, **status):
        machine = FakeMachine("nodes-web")
        machine.status = replace(machine.status, files=trial.present_files(), **status)
        return machine


@pytest.fixture
def disk(tmp_path, monkeypatch):
    return Disk(tmp_path, monkeypatch)


def test_a_change_that_comes_up_is_kept_and_leaves_nothing_behind(disk):
    disk.begin()
    disk.clock.on_sleep = lambda: trial.end(disk.wanted)
    trial.watch()
    assert (trial.present_files(), trial.last_undone()) == (disk.wanted, None)
    assert not any(path.exists() for path in (trial.FOLDER, trial.WATCHDOG, trial.WATCHDOG_AT_BOOT))


def test_an_agent_that_never_starts_is_undone_at_the_deadline(disk):
    disk.begin(reboots=True)
    trial.MUST_REBOOT.unlink()
    trial.watch()
    assert (trial.present_files(), round(disk.clock.now)) == (disk.former, 300)
    assert "ImportError" in trial.last_undone().reason
    assert (trial.MUST_REBOOT.exists(), disk.commands[-1]) == (
        True,
        "systemctl restart --no-block agent.service",
    )


def test_a_failure_that_is_final_is_undone_at_once_and_keeps_its_reason(disk):
    disk.begin()
    machine = disk.machine()
    steps.note_failure(machine, "first", StepFailure("no such version", [], is_permanent=True))
    steps.note_failure(machine, "second", StepFailure("later", [], is_permanent=False))
    trial.watch()
    assert (disk.clock.now, trial.last_undone().reason) == (0, "first: no such version")


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_an_agent_that_comes_up_too_late_keeps_nothing(disk, is_cut_short):
    disk.begin()
    disk.fuse = 1 if is_cut_short else -1
    with suppress(PowerCut):
        trial.watch()
    with pytest.raises(Failure, match="undone"):
        trial.end(disk.wanted)
    trial.watch()
    assert trial.present_files() == disk.former


def test_a_power_cut_at_any_moment_ends_with_the_former_files(tmp_path, monkeypatch):
    for moment in count():
        (folder := tmp_path / str(moment)).mkdir()
        disk = Disk(folder, monkeypatch)
        disk.fuse = moment
        with suppress(PowerCut):
            disk.begin()
            trial.watch()
            break
        if trial.WATCHDOG_AT_BOOT.is_symlink():
            trial.watch()
        assert trial.present_files() == disk.former
    assert moment > 10


def test_files_that_were_half_written_are_never_kept(disk):
    disk.fuse = 5
    with pytest.raises(PowerCut):
        disk.begin()
    assert trial.present_files() not in (disk.former, disk.wanted)
    with pytest.raises(PermanentFailure):
        steps.judge(disk.machine())


def test_the_status_says_changing_before_a_file_does(disk):
    machine, order = disk.machine(phase=Phase.READY), requests.Apply(disk.wanted, 300)
    disk.fuse = 0
    with pytest.raises(PowerCut):
        steps.apply(machine, order)
    assert machine.bucket.read(layout.report("AROA", "i-1", "status"))["changing"]
    with pytest.raises(Failure, match="not up"):
        steps.apply(machine, order)


@pytest.mark.parametrize(
    ("heartbeat", "ready", "restarts", "error"),
    [
        (0, True, 0, None),
        (-5, True, 0, "has not done so"),
        (0, False, 0, "not Ready"),
        (0, True, 2, "exiting"),
    ],
)
def test_only_the_new_kubelets_own_word_counts(disk, monkeypatch, heartbeat, ready, restarts, error):
    disk.begin(needs_ready_node=True)
    found, disk.restarts = node("10.0.0.1", "i-1", ready), restarts
    when = datetime.fromtimestamp(disk.clock.time() + heartbeat, UTC).isoformat()
    found["status"]["conditions"][0]["lastHeartbeatTime"] = when
    monkeypatch.setattr(kube.Api, "get", lambda _api, _path: found)
    with pytest.raises(Failure, match=error) if error else nullcontext():
        steps._check_trial(disk.machine(), trial.read(trial.ON_TRIAL))


def test_a_machine_catches_up_after_a_boot_and_not_when_only_its_agent_restarts(disk):
    machine = disk.machine()
    settled = Settled(disk.wanted, frozenset({machine_files.digest(disk.former)}), 300)
    steps.catch_up(machine)
    machine.bucket.write(layout.settled("nodes-web"), settled.to_document())
    steps.catch_up(machine)
    assert trial.present_files() == disk.former
    steps.HAS_LOOKED.unlink()
    steps.catch_up(machine)
    assert trial.present_files() == disk.wanted


def test_a_service_restarts_only_for_what_it_reads(disk):
    warned = []
    for config in ("a", "a", "b"):
        services.Service("etcd", config).start(before_restart=lambda: warned.append(True))
    assert ([command.split()[1] for command in disk.commands], len(warned)) == (
        ["restart", "start", "restart"],
        2,
    )


@pytest.mark.parametrize(
    ("before", "after", "is_cleared"),
    [
        ({}, {"kubeAPIQPS": 5}, False),
        ({}, {"kubeReserved": {"cpu": "2"}}, False),
        ({}, {"cpuManagerPolicy": "static"}, True),
        ({"cpuManagerPolicy": "static"}, {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "2"}}, True),
    ],
)
def test_the_cpu_managers_state_goes_with_its_settings(tmp_path, monkeypatch, before, after, is_cleared):
    state, stopped = tmp_path / "cpu", []
    state.write_text(json.dumps({}))
    monkeypatch.setattr(kubelet_state, "CPUS", str(state))
    monkeypatch.setattr(kubelet_state, "SAVED_UNDER", tmp_path / "saved")
    monkeypatch.setattr(kubelet_state, "attempt", lambda *command: stopped.append(state.exists()))
    for config in (before, after):
        kubelet_state.clear_outdated(config)
    assert (state.exists(), stopped) == (not is_cleared, [True] * is_cleared)
