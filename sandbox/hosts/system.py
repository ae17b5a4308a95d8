"""Runs the host's tools and waits for conditions, both with a deadline."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from ..errors import SandboxError

COMMAND_SECONDS = 60


def can_boot_machines() -> bool:
    return sys.platform == "linux" and os.geteuid() == 0


def search_path() -> str:
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


def run(*command: str | Path, stdin: str = "", cwd: Path | None = None) -> str:
    line = shlex.join(map(str, command))
    try:
        result = subprocess.run(
            command, cwd=cwd, input=stdin, capture_output=True, errors="replace", timeout=COMMAND_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise SandboxError(f"`{line}` did not end within {COMMAND_SECONDS} s.") from None
    if result.returncode:
        raise SandboxError(f"`{line}` failed: {result.stderr.strip()}")
    return result.stdout


def wait_until(condition: Callable[[], bool], what: str, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SandboxError(f"Waited {seconds:g} s for {what}.")
        time.sleep(0.05)
