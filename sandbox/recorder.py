"""Records kernel messages, memory, tasks and free disk in the host log, so that a crash leaves evidence."""

import os
import select
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .host_log import note
from .hosts import cgroups, usage
from .paths import sandbox_name, state_dir

SAMPLE_SECONDS = 2
KERNEL_LOG = Path("/dev/kmsg")
_MESSAGES_PER_WRITE = 200


@contextmanager
def recording() -> Iterator[None]:
    """Record kernel messages as they come, and a sample every few seconds, until the block ends."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    note(f"recording begins: state {state_dir()}, Linux {os.uname().release}, boot {boot}")
    finished = threading.Event()
    thread = threading.Thread(target=_record, args=[_open_kernel_log(), finished], daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
        note(_sample(), "recording ends")


def _record(kernel_log: list[int], finished: threading.Event) -> None:
    next_sample = 0.0
    while True:
        is_last_round = finished.is_set()
        ready = select.select(kernel_log, [], [], 0 if is_last_round else 0.1)[0]
        lines = _kernel_messages(ready[0]) if ready else []
        if time.monotonic() >= next_sample:
            next_sample = time.monotonic() + SAMPLE_SECONDS
            lines.append(_sample())
        if lines:
            note(*lines)
        if is_last_round:
            return


def _open_kernel_log() -> list[int]:
    """Return a descriptor that yields new kernel messages, in a list that is empty if that is forbidden."""
    try:
        descriptor = os.open(KERNEL_LOG, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        note(f"kernel messages are not recorded: {error}")
        return []
    os.lseek(descriptor, 0, os.SEEK_END)
    return [descriptor]


def _kernel_messages(descriptor: int) -> list[str]:
    """Read the waiting messages. The kernel gives one for each read, as `priority,number,time,flags;text`."""
    lines: list[str] = []
    with suppress(BlockingIOError):
        while len(lines) < _MESSAGES_PER_WRITE:
            try:
                lines.append("kernel " + os.read(descriptor, 8192).decode().partition("\n")[0])
            except BrokenPipeError:
                lines.append("kernel messages were lost: they came faster than they were read")
    return lines


def _sample() -> str:
    memory, groups = usage.meminfo(), cgroups.find(sandbox_name())
    figures = {
        "available_mib": memory["MemAvailable"] >> 20,
        "free_mib": memory["MemFree"] >> 20,
        "dirty_mib": (memory["Dirty"] + memory["Writeback"]) >> 20,
        "slab_mib": memory["Slab"] >> 20,
        "tasks": usage.host_tasks(),
        "load": f"{os.getloadavg()[0]:.1f}",
        "disk_free_mib": usage.free_disk() >> 20,
        "sandbox_mib": usage.unreclaimable_memory(groups) >> 20,
        "sandbox_tasks": usage.tasks(groups),
    }
    return "sample " + " ".join(f"{name}={value}" for name, value in figures.items())
