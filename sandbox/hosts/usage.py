"""Reads how much memory, how many tasks and how much disk the host has, and how much a sandbox uses."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..paths import state_dir


def meminfo() -> dict[str, int]:
    """Return the sizes in /proc/meminfo, in bytes."""
    rows = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    return {row[0].removesuffix(":"): int(row[1]) * 1024 for row in rows}


def host_tasks() -> int:
    """Count the host's processes and threads."""
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])


def host_task_limit() -> int:
    return min(int(Path("/proc/sys/kernel", name).read_text()) for name in ("pid_max", "threads-max"))


def nearest_state_folder() -> Path:
    """Return the state folder or, if it doesn't exist, the nearest folder above it that does."""
    return next(folder for folder in (state_dir(), *state_dir().parents) if folder.exists())


def free_disk() -> int:
    """Return the free bytes of the file system that holds the state folder."""
    try:
        return shutil.disk_usage(nearest_state_folder()).free
    except FileNotFoundError:  # `stop` has just removed it
        return free_disk()


def allocated_disk() -> int:
    """Return the bytes that the sandbox's sparse disk files really take."""
    total = 0
    for file in (*state_dir().glob("machines/*/disk.img"), *state_dir().glob("volumes/*")):
        with suppress(FileNotFoundError):
            total += file.stat().st_blocks * 512
    return total


def unreclaimable_memory(groups: Iterable[Path]) -> int:
    """Return the bytes that a cgroup uses, file cache aside. `groups` is its folder in each hierarchy."""
    figures = dict(line.split() for line in _read(groups, "memory.stat").splitlines())
    names = ("total_rss", "total_shmem") if "total_rss" in figures else ("anon", "shmem")  # v1 or v2
    return sum(int(figures.get(name, 0)) for name in names)


def tasks(groups: Iterable[Path]) -> int:
    """Count a cgroup's processes and threads. `groups` is its folder in each hierarchy."""
    return int(_read(groups, "pids.current") or 0)


def _read(groups: Iterable[Path], name: str) -> str:
    for group in groups:
        with suppress(OSError):  # this hierarchy lacks the controller, or the group has just been removed
            return (group / name).read_text()
    return ""
