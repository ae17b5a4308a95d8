"""Takes a sandbox off its host. Each step waits for the one before it, with a deadline.

The order is: machines, the daemon, loop devices, cgroups, files, and last the monitor, which records it all.
"""

import fcntl
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from . import control, host_log, progress, registry
from .daemon_files import LOG_FILE, PID_FILE, daemon_pid, live_pid, running
from .errors import SandboxError
from .hosts import cgroups, loop
from .hosts.system import can_boot_machines, wait_until
from .paths import sandbox_name, state_dir

MONITOR_PID_FILE = "monitor.pid"  # in the sandbox's registry entry
EXIT_SECONDS = 30


def remove_everything() -> None:
    """Remove a running sandbox, or the remains of one that crashed."""
    if (sandbox := running()) and sandbox.machines:
        _power_off_machines()
    release_host()
    try:
        if state_dir().exists():
            _remove_state(state_dir())
    finally:
        _end_monitor()
        registry.remove()


def release_host() -> None:
    """End the daemon and all that it started, then remove its loop devices and cgroups."""
    groups = cgroups.find(sandbox_name()) if can_boot_machines() else []
    cgroups.thaw(groups)
    try:
        # The outermost process ends by itself once it has reaped the daemon. Killed, it would leave a zombie.
        cgroups.end_processes(groups, except_pid=daemon_pid())
    finally:
        _signal(daemon_pid(), signal.SIGKILL)
    wait_until(_log_is_closed, "the daemon to end", EXIT_SECONDS)
    if can_boot_machines():
        # A loop device is released only when its file system has been unmounted.
        loop.remove_leftovers()
    if groups:
        cgroups.remove(groups)
        cgroups.remove_unused_parents(groups)
        host_log.note("its processes, loop devices and cgroups are gone")


def _power_off_machines() -> None:
    host_log.note("stopping")
    try:
        control.power_off_all()
    except SandboxError as error:
        message = f"The machines could not be powered off in order, so they are killed. {error}"
        host_log.note(message)
        progress.say(message)


def _end_monitor() -> None:
    pid_file = registry.entry() / MONITOR_PID_FILE
    # If the monitor itself is stopping the sandbox, this finds no pid: a process can take its own lock.
    _signal(live_pid(pid_file), signal.SIGTERM)
    wait_until(lambda: live_pid(pid_file) is None, "the sandbox's monitor to end", EXIT_SECONDS)


def _signal(pid: int | None, number: int) -> None:
    if pid:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _log_is_closed() -> bool:
    try:
        with (state_dir() / LOG_FILE).open() as log:
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except (FileNotFoundError, NotADirectoryError):
        pass
    return True


def _remove_state(state: Path) -> None:
    if not state.is_dir() or (any(state.iterdir()) and not (state / PID_FILE).exists()):
        raise SandboxError(
            f"{state} is not a sandbox's state, so it was left alone. "
            "Set KEELSON_SANDBOX_STATE to a new or empty folder."
        )
    # The pid file goes last: it marks the folder as ours, should this be interrupted.
    for entry in sorted(state.iterdir(), key=lambda entry: entry.name == PID_FILE):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    state.rmdir()
