"""Starting and stopping, as a user who can't boot machines."""

import os
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from keelson_sandbox import cli, control, lifecycle, registry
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


@pytest.mark.parametrize("value", ["me", "0", "-1", "99999999", "9" * 30])
def test_an_owner_must_be_a_running_process(state, monkeypatch, value):
    monkeypatch.setenv("KEELSON_SANDBOX_OWNER", value)
    with pytest.raises(SandboxError, match=f"KEELSON_SANDBOX_OWNER: '{value}' is not the id of a running"):
        lifecycle.start()
    assert not state.exists()


@pytest.fixture
def quick_daemon(monkeypatch):
    """Replaces the daemon, which takes seconds to load, with one that only says that it is running."""
    script = (
        "import time, keelson_sandbox.daemon_files as d; d.announce(d.Running(*[None] * 6)); time.sleep(120)"
    )
    real = lifecycle._python
    monkeypatch.setattr(
        lifecycle, "_python", lambda name: [sys.executable, "-c", script] if name == "daemon" else real(name)
    )


@pytest.mark.slow
def test_a_sandbox_stops_when_its_owner_is_killed(state, monkeypatch, quick_daemon):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as owner:
        monkeypatch.setenv("KEELSON_SANDBOX_OWNER", str(owner.pid))
        lifecycle.start()
        assert registry.state_folders() == [state]
        owner.kill()
    wait_until(lambda: registry.state_folders() == [], "the sandbox to stop itself", 30)
    assert not state.exists()


@pytest.mark.slow
def test_stop_all_stops_the_registered_sandboxes_and_no_others(state, monkeypatch, quick_daemon):
    def use(name, cache):
        monkeypatch.setenv("KEELSON_SANDBOX_STATE", str(state.with_name(name)))
        monkeypatch.setenv("KEELSON_SANDBOX_CACHE", str(state.with_name(cache)))

    for name, cache in [("elsewhere", "other-cache"), ("first", "cache"), ("second", "cache")]:
        use(name, cache)
        lifecycle.start()
    use("state", "cache")
    assert len(registry.state_folders()) == 2
    result = CliRunner().invoke(cli.main, ["stop", "--all"])
    assert (result.exit_code, result.output.splitlines()[-1]) == (0, "sandbox: Stopped.")
    assert registry.state_folders() == []
    assert not state.with_name("first").exists()
    assert not state.with_name("second").exists()

    use("elsewhere", "other-cache")
    assert lifecycle.running()
    lifecycle.stop()
