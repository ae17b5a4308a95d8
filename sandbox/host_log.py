"""Appends to the log that outlives `stop` and a crash of the host. Sandboxes that share a cache share it."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from .files import locked
from .paths import cache_dir, sandbox_name

FILE_BYTES = 4 * 2**20  # a full file replaces the one before it, so the log takes twice this at most


def path() -> Path:
    return cache_dir() / "recorder" / "host.log"


def note(*lines: str) -> None:
    """Append lines to the log and sync it. A failure is ignored: a full disk must not prevent a `stop`."""
    prefix = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + f"Z {sandbox_name().rpartition('-')[2]}"
    text = "".join(f"{prefix} {line}\n" for line in lines).encode(errors="replace")
    file = path()
    with suppress(OSError), locked(file.with_name("lock")):
        if file.exists() and file.stat().st_size + len(text) > FILE_BYTES:
            file.replace(file.with_suffix(".log.1"))
        is_new = not file.exists()
        file.touch(0o600)  # kernel messages are for root alone
        with file.open("ab", buffering=0) as log:
            log.write(text)
            os.fsync(log.fileno())
        if is_new:
            _sync_folder(file.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
