"""Reads and writes the files that tell other processes whether the daemon runs, and how to reach it."""

import fcntl
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from .errors import SandboxError
from .files import write_atomically
from .paths import state_dir

PID_FILE = "daemon.pid"
READY_FILE = "running.json"
LOG_FILE = "daemon.log"


@dataclass(frozen=True)
class Running:
    """The settings and addresses of a sandbox that is running."""

    machines: bool  # False without root or Linux: then only the APIs run
    vpn: bool
    api_url: str  # the APIs on the host's loopback
    operator_api_url: str  # the same, as the operator sees them
    enter_operator: list[str]  # argv prefix that enters the operator's network namespace
    operator_resolver: str | None
    mirror: str | None = None  # the one download site of a closed network
    harsh_seed: int | None = None  # None if AWS is calm
    virtualization: str | None = None  # kvm or emulated, if machines are not containers


def running() -> Running | None:
    """Describe the sandbox, or return None if its daemon is not serving."""
    if daemon_pid() is None:
        return None
    try:
        return Running(**json.loads((state_dir() / READY_FILE).read_text()))
    except FileNotFoundError:
        return None


def announce(description: Running) -> None:
    """Tell other processes that the daemon is ready for requests."""
    write_atomically(state_dir() / READY_FILE, json.dumps(asdict(description)))


def daemon_pid() -> int | None:
    """Return the id of the daemon's outermost process, if it is alive."""
    try:
        return live_pid(state_dir() / PID_FILE)
    except PermissionError:
        raise SandboxError(
            f"The sandbox in {state_dir()} belongs to another user. "
            "Run this as that user, or set KEELSON_SANDBOX_STATE to another folder."
        ) from None


def live_pid(pid_file: Path) -> int | None:
    """Return the pid in the file if that process still holds the file's lock. A reused pid never does."""
    try:
        with pid_file.open() as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return int(file.read())
    except (FileNotFoundError, NotADirectoryError):
        pass
    return None
