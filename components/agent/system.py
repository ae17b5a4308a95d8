"""Runs commands, writes files, installs systemd units and waits, on this machine."""

import os
import stat
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from ..protocol.errors import Failure, PermanentFailure
from ..protocol.systemd import unit_file

T = TypeVar("T")

ARCHIVE = Path(__file__).parents[2]  # on a machine, the agent as Python runs it
BIN = Path("/usr/local/bin")
RUNTIME = Path("/run/keelson")  # a reboot empties it
STATE = Path("/var/lib/keelson")
UNITS = Path("/etc/systemd/system")


def run(*command: str | Path, timeout: float = 60, stdin: str = "", env: Mapping[str, str] = {}) -> str:
    """Run a command and return its output. Raise Failure if it exits with an error."""
    done = attempt(*command, timeout=timeout, stdin=stdin, env=env)
    if done.returncode:
        output = "\n".join((done.stderr or done.stdout).strip().splitlines()[-8:])
        raise Failure(f"{Path(command[0]).name} exited with {done.returncode}: {output}")
    return done.stdout


def attempt(
    *command: str | Path, timeout: float = 60, stdin: str = "", env: Mapping[str, str] = {}
) -> subprocess.CompletedProcess[str]:
    """Run a command, and leave its exit code to the caller."""
    try:
        return subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            errors="replace",
            timeout=timeout,
            env={**os.environ, **env},
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"{Path(command[0]).name} did not finish within {timeout:.0f} s") from None


def write(path: Path, content: str, mode: int = 0o600) -> bool:
    """Write a file atomically, by default for root alone. Return whether its content changed."""
    if path.exists() and path.read_text() == content:
        if stat.S_IMODE(path.stat().st_mode) != mode:
            path.chmod(mode)
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")  # the kubelet skips dot files among static pods
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        os.fchmod(file.fileno(), mode)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    return True


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """Give an empty folder in `parent`, and delete it afterwards. Debian's /tmp would take memory."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=parent) as folder:
        yield Path(folder)


def end_agent() -> None:
    """End the agent. systemd starts it again, and it runs the boot from its first step."""
    os._exit(0)


def install_service(name: str, command: str, **service: str) -> None:
    """Write a systemd unit without enabling it: after a reboot, the agent starts services in a safe order."""
    sections = {
        "Unit": {"StartLimitIntervalSec": "0"},
        "Service": {"ExecStart": command, "Restart": "always", "RestartSec": "2", **service},
    }
    file = UNITS / f"{name}.service"
    is_known = file.exists()  # systemd reads a new unit by itself
    if write(file, unit_file(sections)) and is_known:
        run("systemctl", "daemon-reload")


def journal(unit: str, lines: int = 12) -> list[str]:
    text = attempt("journalctl", "--unit", unit, "--lines", str(lines), "--output", "cat").stdout
    return [line[:400] for line in text.splitlines()]


def wait_for(what: str, probe: Callable[[], T], seconds: float = 20, unit: str | None = None) -> T:
    """Repeat `probe` until it raises no Failure. Keep `seconds` short, so that a failure is reported soon."""
    start = time.monotonic()
    while True:
        try:
            return probe()
        except PermanentFailure:
            raise
        except Failure as failure:
            waited = time.monotonic() - start
            if waited > seconds:
                raise Failure(f"waited {seconds:.0f} s for {what}: {failure}", unit or failure.unit) from None
        # A wait overshoots by a tenth or so, and a thousand machines that wait long ask only once a second.
        time.sleep(min(max(waited / 10, 0.2), 1))
