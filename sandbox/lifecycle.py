"""Starts and stops the daemon, and says whether it runs.

With machines, the daemon lives in pid and mount namespaces of its own. Ending one process therefore
ends every machine, mount and network namespace, however that process ends.
"""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from . import progress
from .errors import SandboxError
from .hosts import cgroups, loop
from .hosts.system import sandbox_name, search_path, wait_until
from .paths import cache_dir, state_dir

PID_FILE = "daemon.pid"  # locked by the process that it names, so a recycled pid is never believed
READY_FILE = "running.json"
LOG_FILE = "daemon.log"
START_SECONDS = 120


@dataclass(frozen=True)
class Running:
    machines: bool  # False without root or Linux: then only the APIs run
    vpn: bool
    api_url: str  # the APIs on the host's loopback
    operator_api_url: str  # the same, as the operator sees them
    enter_operator: list[str]  # argv prefix that enters the operator's network namespace
    operator_resolver: str | None
    mirror: str | None = None  # the one download site of a closed network


def running() -> Running | None:
    if daemon_pid() is None:
        return None
    try:
        return Running(**json.loads((state_dir() / READY_FILE).read_text()))
    except FileNotFoundError:
        return None


def start(vpn: bool = False, mirror: str | None = None) -> Running:
    """Starts the sandbox, unless it runs already."""
    if mirror is not None and not re.fullmatch(r"([a-z0-9][a-z0-9-]*\.)+[a-z][a-z0-9-]*", mirror):
        raise SandboxError(
            f"--mirror: {mirror!r} is not a host name. Give one in lower case, with no scheme, port or path, "
            "such as mirror.example.com."
        )
    machines = sys.platform == "linux" and os.geteuid() == 0
    with _one_at_a_time():
        if current := running():
            if vpn and not current.vpn:
                raise SandboxError(
                    "The sandbox is running without a VPN. Run `keelson-sandbox stop` first, "
                    "which discards its account."
                )
            if mirror and mirror != current.mirror:
                raise SandboxError(
                    f"The sandbox is running without the mirror {mirror}. Run `keelson-sandbox stop` first, "
                    "which discards its account."
                )
            return current
        _remove_everything()
        if machines:
            _fetch_machine_tools()
        try:
            with progress.step("Starting the sandbox"):
                return _launch(machines, vpn, mirror)
        except BaseException:
            _remove_everything()
            raise


def stop() -> None:
    """Removes the sandbox, or whatever a crash left of it."""
    with _one_at_a_time():
        _remove_everything()


def daemon_pid() -> int | None:
    """The outermost process of the daemon, if it is alive."""
    try:
        with (state_dir() / PID_FILE).open() as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return int(file.read())
    except (FileNotFoundError, NotADirectoryError):
        pass
    except PermissionError:
        raise SandboxError(
            f"The sandbox in {state_dir()} belongs to another user. "
            "Run this as that user, or set KEELSON_SANDBOX_STATE to another folder."
        ) from None
    return None


def announce(description: Running) -> None:
    """Called by the daemon once it serves."""
    draft = state_dir() / f"{READY_FILE}.new"
    draft.write_text(json.dumps(asdict(description)))
    draft.replace(state_dir() / READY_FILE)


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    locks = cache_dir() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / sandbox_name()).open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


def _fetch_machine_tools() -> None:
    # Imported late, so that `running` stays cheap.
    from . import mirror, toolchain

    toolchain.runc()
    mirror.prepare()


def _launch(machines: bool, vpn: bool, mirror: str | None) -> Running:
    state = state_dir()
    state.mkdir(parents=True, mode=0o700)
    command = [sys.executable, "-P", "-m", f"{__package__}.daemon"]
    command += ["--vpn"] if vpn else []
    command += ["--mirror", mirror] if mirror else []
    if machines:
        command = ["unshare", "--pid", "--kill-child", "--mount-proc", *command, "--machines"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "KEELSON_SANDBOX_CACHE": str(cache_dir()),
        "KEELSON_SANDBOX_STATE": str(state),
        "PATH": search_path(),
    }
    with (state / PID_FILE).open("w") as pid_file, (state / LOG_FILE).open("w") as log:

        def claim_pid_file() -> None:
            os.write(pid_file.fileno(), str(os.getpid()).encode())
            fcntl.lockf(pid_file, fcntl.LOCK_EX)

        fcntl.flock(log, fcntl.LOCK_EX)  # unlike the other lock, this one is shared by the daemon's children
        daemon = subprocess.Popen(
            command,
            cwd="/",
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[pid_file.fileno()],
            preexec_fn=claim_pid_file,
            start_new_session=True,
        )
    wait_until(lambda: daemon.poll() is not None or bool(running()), "the sandbox to start", START_SECONDS)
    if started := running():
        return started
    last_lines = (state / LOG_FILE).read_text(errors="replace").splitlines()[-20:]
    raise SandboxError("\n".join(["The sandbox failed to start:", *last_lines]))


def _remove_everything() -> None:
    state = state_dir()
    if pid := daemon_pid():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_until(_log_is_closed, "the daemon to end", 30)
    if sys.platform == "linux" and os.geteuid() == 0:
        cgroups.remove(cgroups.find(sandbox_name()))
        loop.remove_leftovers()
    if state.exists():
        _remove_state(state)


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
