"""Waits with a deadline, and reports progress meanwhile."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .errors import OperationFailed

Say = Callable[[str], None]

MOST_SUBJECTS = 8
LONGEST_PAUSE_SECONDS = 5


@dataclass(frozen=True)
class Pending:
    """The state of one thing that is still being waited for."""

    state: str
    details: Callable[[], list[str]] = list  # asked for only when the wait fails
    is_permanent: bool = False
    is_unknown: bool = False  # it could not be looked at


class Waiting:
    """Keeps the time of a wait, and reports each change in what is pending."""

    def __init__(self, say: Say) -> None:
        self._say = say
        self._said: dict[str, str] = {}
        self.restart()

    @property
    def waited(self) -> float:
        return time.monotonic() - self._started

    def restart(self) -> None:
        self._started = time.monotonic()

    def leave_out(self, seconds: float) -> None:
        """Don't count this much time as waited."""
        self._started += seconds

    def check(self, what: str, pending: Mapping[str, Pending], seconds: float) -> str | None:
        """Show the progress. Return a report of the failure if time is up, or if waiting won't help."""
        states = {subject: found.state for subject, found in pending.items()}
        for line in _progress_lines(what, self._said, states):
            self._say(line)
        self._said = states
        permanent = {subject: found for subject, found in pending.items() if found.is_permanent}
        if permanent or (pending and self.waited > seconds):
            return _failure_report(f"Waited {self.waited:.0f} s for {what}.", permanent or pending)
        return None

    def pause(self, seconds: float = 1) -> None:
        """Sleep until the next poll. A long wait polls less often."""
        time.sleep(max(seconds, min(self.waited / 60, LONGEST_PAUSE_SECONDS)))


def wait_until(
    what: str, probe: Callable[[], Mapping[str, Pending]], seconds: float, say: Say, pause: float = 1
) -> None:
    """Repeat `probe` until nothing is pending, and report each change."""
    waiting = Waiting(say)
    while True:
        pending = probe()
        if report := waiting.check(what, pending, seconds):
            raise OperationFailed(report)
        if not pending:
            return
        waiting.pause(pause)


def list_briefly(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _progress_lines(what: str, before: dict[str, str], now: dict[str, str]) -> list[str]:
    """Return a line for each change, or one summary if there are too many to read."""
    if now == before:
        return []
    if max(len(before), len(now)) <= MOST_SUBJECTS:
        done = [f"{subject}: done" for subject in before if subject not in now]
        return done + [
            f"{subject}: {state}" for subject, state in now.items() if before.get(subject) != state
        ]
    commonest = [f"{state} ({count})" for state, count in Counter(now.values()).most_common()]
    return [f"Waiting for {what}: " + (f"{len(now)} left: {list_briefly(commonest)}" if now else "done")]


def _failure_report(headline: str, pending: Mapping[str, Pending], most: int = MOST_SUBJECTS) -> str:
    lines = [headline]
    for subject, found in list(pending.items())[:most]:
        lines.append(f"{subject}: {found.state}")
        lines += [f"    {line}" for detail in found.details() for line in detail.splitlines()]
    if len(pending) > most:
        lines.append(f"... and {len(pending) - most} more")
    return "\n".join(lines)
