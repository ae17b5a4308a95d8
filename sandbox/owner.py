"""Watches the process that KEELSON_SANDBOX_OWNER names, so that the sandbox can stop when it ends."""

import os
import select
import sys
from collections.abc import Callable

from .errors import SandboxError

VARIABLE = "KEELSON_SANDBOX_OWNER"


def check() -> None:
    """Refuse a value that is not the id of a running process."""
    value = os.environ.get(VARIABLE)
    if value and not (value.isdecimal() and 0 < int(value) < 2**31 and _exists(int(value))):
        raise SandboxError(
            f"{VARIABLE}: {value!r} is not the id of a running process. "
            "Give the process with which the sandbox should end, or unset the variable."
        )


def watch() -> Callable[[], bool]:
    """Return a function that is True once the owner has ended. Without an owner it never is."""
    if not (value := os.environ.get(VARIABLE)):
        return lambda: False
    if sys.platform != "linux":
        return lambda: not _exists(int(value))
    try:
        # Unlike a pid, a pidfd is never reused, and it reports a process that nobody has reaped yet.
        pidfd = os.pidfd_open(int(value))
    except ProcessLookupError:
        return lambda: True
    return lambda: bool(select.select([pidfd], [], [], 0)[0])


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass  # it is another user's
    return True
