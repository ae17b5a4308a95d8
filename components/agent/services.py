"""Starts systemd services, and restarts one only if something that it reads at its start has changed."""

from collections.abc import Callable
from dataclasses import dataclass

from ..protocol.machine_files import digest
from .system import RUNTIME, attempt, run, write


@dataclass(frozen=True)
class Service:
    name: str
    reads: object  # as JSON data: its config, its flags, and which release its program is from

    @property
    def is_outdated(self) -> bool:
        """True unless it has been started with `reads` since the machine booted."""
        note = RUNTIME / f"{self.name}.started"
        return not note.exists() or note.read_text() != digest(self.reads)

    def start(self, renewal: str = "restart", before_restart: Callable[[], None] | None = None) -> None:
        is_outdated = self.is_outdated
        if is_outdated and before_restart and is_active(self.name):
            before_restart()
        run("systemctl", renewal if is_outdated else "start", self.name, timeout=150)
        write(RUNTIME / f"{self.name}.started", digest(self.reads))


def is_active(name: str) -> bool:
    return attempt("systemctl", "is-active", "--quiet", name).returncode == 0


def last_start(name: str) -> tuple[int, int]:
    """Return when the service's process began, in Unix time, and how often systemd has had to restart it."""
    shown = run("systemctl", "show", "--timestamp=unix", "--property=ExecMainStartTimestamp,NRestarts", name)
    found = dict(line.partition("=")[::2] for line in shown.splitlines())
    return int(found["ExecMainStartTimestamp"].lstrip("@") or 0), int(found["NRestarts"])
