"""Runs a command, and writes its time and peak memory to a file: stopwatch.py FILE one|tree COMMAND...

This is a small process of its own, because a child's peak memory starts at its parent's.
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

SAMPLE_SECONDS = 0.5


def bytes_below(root: int) -> int:
    """Return the resident memory of a process and all its descendants."""
    children: dict[int, list[int]] = {}
    pages = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            pid, fields = int(file.parent.name), file.read_text().rpartition(")")[2].split()
            children.setdefault(int(fields[1]), []).append(pid)
            pages[pid] = int(fields[21])
    family = [root]
    for pid in family:
        family += children.get(pid, [])
    return sum(pages.get(pid, 0) for pid in family) * os.sysconf("SC_PAGE_SIZE")


def main(result: str, scope: str, *command: str) -> int:
    samples = []

    def sample() -> None:
        while True:
            samples.append(bytes_below(pid))
            time.sleep(SAMPLE_SECONDS)

    started = time.monotonic()
    pid = os.posix_spawnp(command[0], command, os.environ)
    if scope == "tree":
        threading.Thread(target=sample, daemon=True).start()
    _, status, usage = os.wait4(pid, 0)
    seconds, peak = time.monotonic() - started, max([usage.ru_maxrss * 1024, *samples])
    Path(result).write_text(json.dumps({"seconds": seconds, "megabytes": peak / 1e6}))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
