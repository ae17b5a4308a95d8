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
    """Return the cores that each new machine gets. One is kept for older machines, Pulumi and the sandbox."""
    return max(len(os.sched_getaffinity(0)) - 1, 0.5) / machines


@contextmanager
def holding_new_machines(to_cores: float, beside: str) -> Iterator[None]:
    """Limit the CPU of each machine that starts meanwhile, for the rest of its life.

    `beside` is the id of any running machine, by which the machines' cgroups are found.
    """
    name = "cpu.max" if cgroups.is_v2() else "cpu.cfs_quota_us"
    parent = next((group.parent for group in cgroups.find(beside) if (group / name).exists()), None)
    if parent is None:
        raise Unmeasured("The machines have no CPU controller in their cgroups.")
    earlier, held, finished = set(parent.glob(f"i-*/{name}")), set[Path](), threading.Event()

    def watch() -> None:
        while not finished.wait(0.1):
            for quota in set(parent.glob(f"i-*/{name}")) - earlier - held:
                with suppress(OSError):  # it is retried, and reported below if it never works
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
