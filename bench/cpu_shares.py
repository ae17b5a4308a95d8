"""Keeps the sandbox's new machines from taking each other's CPU, which machines on AWS never do."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from keelson_sandbox.hosts import cgroups

from .figures import Unmeasured

PERIOD_MICROSECONDS = 100_000  # the kernel's default


def share_for(machines: int) -> float:
    """In cores. One is left for the machines that already run, and for Pulumi and the sandbox."""
    return max(len(os.sched_getaffinity(0)) - 1, 0.5) / machines


@contextmanager
def holding_new_machines(to_cores: float, beside: str) -> Iterator[None]:
    """`beside` is the id of a machine that runs. A quota stays with its machine."""
    name = "cpu.max" if cgroups.is_v2() else "cpu.cfs_quota_us"
    parent = next((group.parent for group in cgroups.find(beside) if (group / name).exists()), None)
    if parent is None:
        raise Unmeasured("The machines have no CPU controller in their cgroups.")
    earlier, held, finished = set(parent.glob(f"i-*/{name}")), set[Path](), threading.Event()

    def watch() -> None:
        while not finished.wait(0.1):
            for quota in set(parent.glob(f"i-*/{name}")) - earlier - held:
                with suppress(OSError):  # it is tried again, and missed below
                    quota.write_text(str(round(to_cores * PERIOD_MICROSECONDS)))
                    held.add(quota)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
    if not held or set(parent.glob(f"i-*/{name}")) - earlier - held:
        raise Unmeasured("Not every new machine was held to its share of the CPU.")
