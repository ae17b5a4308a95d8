"""Tells the user, on stderr, what the sandbox is doing."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

REMINDER_SECONDS = 15


def say(text: str) -> None:
    # One write per line, so that steps running side by side don't garble each other.
    sys.stderr.write(f"sandbox: {text}\n")
    sys.stderr.flush()


@contextmanager
def step(text: str) -> Iterator[None]:
    """Announce a long step, show that it is still going, and say how it ended."""
    started = time.monotonic()
    over = threading.Event()

    def report(state: str) -> None:
        say(f"{text}: {state} ({time.monotonic() - started:.0f} s)")

    def remind() -> None:
        while not over.wait(REMINDER_SECONDS):
            report("still working")

    say(f"{text} ...")
    threading.Thread(target=remind, daemon=True).start()
    outcome = "failed"
    try:
        yield
        outcome = "done"
    finally:
        over.set()
        report(outcome)
