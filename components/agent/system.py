"""The local machine: commands, files, systemd units and waiting."""

import os
import stat
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from ..protocol.errors import Failure, PermanentFailure
from ..protocol.systemd import unit_file

T = TypeVar("T")

ARCHIVE = Path(__file__).parents[2]  # on a machine, the agent as Python runs it
BIN = Path("/usr/local/bin")
STATE = Path("/var/lib/keelson")
UNITS = Path("/etc/systemd/system")


def run(*command: str | Path, timeout: float = 60, stdin: str = "", env: Mapping[str, str] = {}) -> str:
    done = attempt(*command, timeout=timeout, stdin=stdin, env=env)
    if done.returncode:
        output = "\n".join((done.stderr or done.stdout).strip().splitlines()[-8:])
        raise Failure(f"{Path(command[0]).name} exited with {done.returncode}: {output}")
    return done.stdout


def attempt(
    *command: str | Path, timeout: float = 60, stdin: str = "", env: Mapping[str, str] = {}
) -> subprocess.CompletedProcess[str]:
    """Runs a command whose exit code is an answer rather than a failure."""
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
    """Replaces a file in one step, and says whether its content changed. It is root's alone by default."""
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


def install_service(name: str, command: str, **service: str) -> None:
    """Services aren't enabled: after a reboot the agent starts them, in the order that is safe."""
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
    """Repeats `probe` until it raises no Failure. Waits are short so that failures are reported soon."""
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
