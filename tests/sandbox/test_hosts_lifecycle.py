"""Starting and stopping, as a user who can't boot machines."""

import os
import signal
import subprocess

import pytest

from keelson_sandbox import control, lifecycle
from keelson_sandbox.errors import SandboxError
from keelson_sandbox.hosts.system import wait_until


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("KEELSON_SANDBOX_STATE", str(tmp_path / "state"))
    monkeypatch.setenv("KEELSON_SANDBOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    return tmp_path / "state"


@pytest.mark.slow
def test_only_the_apis_run_and_a_start_after_a_crash_begins_afresh(state):
    try:
        started = lifecycle.start()
        assert (started.machines, started.enter_operator) == (False, [])
        assert lifecycle.start() == started
        assert control.status()["instances"] == []
        with pytest.raises(SandboxError, match="running without a VPN"):
            lifecycle.start(vpn=True)
        with pytest.raises(SandboxError, match="needs Linux and root"):
            control.logs("web")

        (state / "leftover").touch()
        os.kill(lifecycle.daemon_pid(), signal.SIGKILL)
        wait_until(lambda: lifecycle.running() is None, "the daemon to end", 30)
        assert lifecycle.start() == lifecycle.running()
        assert not (state / "leftover").exists()
    finally:
        lifecycle.stop()
    assert not state.exists()
    with pytest.raises(SandboxError, match="not running"):
        control.status()


def test_stop_spares_a_process_that_was_given_the_daemons_old_pid(state):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        state.mkdir()
        (state / lifecycle.PID_FILE).write_text(str(bystander.pid))
        lifecycle.stop()
    assert bystander.returncode == 0
    assert not state.exists()


@pytest.mark.parametrize("action", [lifecycle.start, lifecycle.stop])
def test_a_folder_that_is_not_a_sandboxs_is_left_alone(state, action):
    state.mkdir()
    (state / "thesis.txt").write_text("the only copy")
    with pytest.raises(SandboxError, match="is not a sandbox's state"):
        action()
    assert (state / "thesis.txt").read_text() == "the only copy"


def test_a_mirror_is_a_bare_host_name(state):
    with pytest.raises(SandboxError, match="is not a host name"):
        lifecycle.start(mirror="https://mirror.example.com/files")
    assert not state.exists()
