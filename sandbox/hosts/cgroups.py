"""Creates, limits and removes the sandbox's cgroups, on cgroup v1 and v2.

    CALLER/keelson-sandbox      has the limits, shared by every sandbox that was started from CALLER
        SANDBOX                 has the daemon on v1
            daemon              has the daemon on v2
            SANDBOX/INSTANCE    has a machine

runc is given the relative path SANDBOX/INSTANCE. It starts from its own cgroup on v1 but from that cgroup's
parent on v2, which is why the daemon's place differs. In a v1 host's extra `unified` hierarchy, which has no
controllers, it starts from the root. The repeated name lets `stop` find the machines there too.
"""

import errno
import fcntl
import glob
import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import SandboxError
from ..paths import sandbox_name
from .system import wait_until

ROOT = Path("/sys/fs/cgroup")
PROC = Path("/proc/self")
PARENT = "keelson-sandbox"
# On v2 a cgroup can have processes or limited children, not both. The caller's processes move to this child.
CALLERS = "keelson-callers"
EXIT_SECONDS = 60

_MEMORY_LIMIT_FILES = ("memory.limit_in_bytes", "memory.max")
_TASK_LIMIT_FILES = ("pids.max",)


@dataclass(frozen=True)
class Limits:
    memory: int  # in bytes
    tasks: int


def is_v2() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def create(limits: Limits) -> list[Path]:
    """Create this sandbox's cgroups under the caller's, and return those that the daemon must join."""
    try:
        with _exclusive():
            callers = _of_this_process()
            groups = [_create_v2(callers[0])] if is_v2() else [_create_v1(caller) for caller in callers]
            parents = [group.parent for group in groups]
            _set_limit(parents, "memory", _MEMORY_LIMIT_FILES, limits.memory)
            _set_limit(parents, "pids", _TASK_LIMIT_FILES, limits.tasks)
    except OSError as error:
        raise SandboxError(
            f"The sandbox could not create the cgroup that limits it: {error}. "
            f"It needs write access to {ROOT}, with the memory and pids controllers."
        ) from error
    return [groups[0] / "daemon"] if is_v2() else groups


def join(groups: Iterable[Path]) -> None:
    """Move the calling process into the cgroups."""
    for group in groups:
        (group / "cgroup.procs").write_text("0")


def of_this_sandbox() -> list[Path]:
    """Return the sandbox's cgroup in each hierarchy. Only the daemon may call this; others use `find`."""
    return [group.parent if is_v2() else group for group in _of_this_process()]


def find(name: str, under: Path | None = None) -> list[Path]:
    """Return every cgroup of that name, since a sandbox may have been started from any cgroup."""
    found = []
    for folder, children, _ in os.walk(under or ROOT):
        if name in children:
            found.append(Path(folder, name))
            children.remove(name)
        if Path(folder).name.startswith("i-"):
            children.clear()  # the cgroups inside machines are many, and never searched for
    return found


def tightest_limits(groups: list[Path]) -> Limits:
    """Return the lowest limits that hold for a cgroup, whether its own or those of a cgroup above it."""

    def lowest(names: tuple[str, ...]) -> int:
        files = [folder / name for group in groups for folder in (group, *group.parents) for name in names]
        values = [file.read_text().strip() for file in files if file.exists()]
        return min(int(value) for value in values if value != "max")

    return Limits(lowest(_MEMORY_LIMIT_FILES), lowest(_TASK_LIMIT_FILES))


def count_other_machines(groups: list[Path]) -> tuple[int, int]:
    """Count the machines of other sandboxes: those under the same parent as `groups`, and all on the host."""
    own = next(group for group in groups if (group / "memory.stat").exists())
    hierarchy = ROOT if is_v2() else ROOT / own.relative_to(ROOT).parts[0]
    parents = [
        parent
        for parent in find(PARENT, hierarchy)
        # Unlike Path.glob, this skips a cgroup that is removed while it is read.
        for machine in glob.glob("*/*/i-*", root_dir=parent)  # noqa: PTH207
        if not (parent / machine).is_relative_to(own)
    ]
    return parents.count(own.parent), len(parents)


def thaw(groups: Iterable[Path]) -> None:
    """Unfreeze the cgroups and all below them. On v1 a frozen process outlives SIGKILL until then."""
    for file in _files(groups, "freezer.state"):
        with suppress(OSError):  # the cgroup has just been removed
            file.write_text("THAWED")


def end_processes(groups: list[Path], except_pid: int | None) -> None:
    """Kill the processes in the cgroups and below them, except one, and wait until all have ended."""

    def none_is_left() -> bool:
        pids = {pid for file in _files(groups, "cgroup.procs") for pid in _processes(file.parent)}
        for pid in pids:
            if pid != except_pid:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        return not pids

    wait_until(none_is_left, "the sandbox's processes to end", EXIT_SECONDS)


def remove(groups: list[Path]) -> None:
    """Remove the cgroups and all below them, waiting for the kernel to let go of each."""
    wait_until(lambda: all(map(_remove_tree, groups)), "the sandbox's cgroups to empty", EXIT_SECONDS)


def remove_unused_parents(groups: Iterable[Path]) -> None:
    """Remove the parents of a sandbox's removed cgroups, unless another sandbox uses them."""
    with _exclusive():
        for parent in (group.parent for group in groups if group.parent.name == PARENT):
            with suppress(OSError):  # EBUSY: another sandbox is in it
                parent.rmdir()
                _move_callers_back(parent.parent)


def _of_this_process() -> list[Path]:
    """Return the calling process's cgroup in each mounted hierarchy."""
    memberships = [line.split(":", 2)[1:] for line in (PROC / "cgroup").read_text().splitlines()]
    found = []
    for line in (PROC / "mountinfo").read_text().splitlines():
        mount, _, source = line.partition(" - ")
        (shown, mount_point), kind, options = mount.split()[3:5], source.split()[0], source.split()[-1]
        if kind == ("cgroup2" if is_v2() else "cgroup") and Path(mount_point).is_relative_to(ROOT):
            wanted = options.split(",") if kind == "cgroup" else [""]
            for controllers, path in memberships:
                # In a container, the mount may show only a part of the hierarchy.
                if controllers.split(",")[0] in wanted and Path(path).is_relative_to(shown):
                    found.append(mount_point / Path(path).relative_to(shown))
    return list(dict.fromkeys(found))


def _create_v1(caller: Path) -> Path:
    group = caller / PARENT / sandbox_name()
    group.mkdir(parents=True, exist_ok=True)
    for folder in (group.parent, group):
        for name in ("cpuset.cpus", "cpuset.mems"):  # these start empty, and an empty cpuset takes no process
            if (folder / name).exists() and not (folder / name).read_text().strip():
                (folder / name).write_text((caller / name).read_text())
    return group


def _create_v2(caller: Path) -> Path:
    caller = caller.parent if caller.name == CALLERS else caller
    group = caller / PARENT / sandbox_name()
    (group / "daemon").mkdir(parents=True, exist_ok=True)
    if (caller / "cgroup.type").exists():  # the root cgroup lacks this file, and may keep its processes
        (caller / CALLERS).mkdir(exist_ok=True)
        _move_processes(caller, caller / CALLERS)
    for folder in (caller, group.parent, group):
        (folder / "cgroup.subtree_control").write_text("+memory +pids")
    return group


def _move_callers_back(caller: Path) -> None:
    """Undo on v2 what `create` did to the caller's cgroup, unless something else now has children there."""
    if [child.name for child in caller.iterdir() if child.is_dir()] == [CALLERS]:
        control = caller / "cgroup.subtree_control"
        control.write_text(" ".join(f"-{name}" for name in control.read_text().split()))
        _move_processes(caller / CALLERS, caller)
        (caller / CALLERS).rmdir()


def _move_processes(source: Path, target: Path) -> None:
    moved: set[int] = set()
    while pids := set(_processes(source)) - moved:  # a process may fork before it is moved
        for pid in pids:
            with suppress(ProcessLookupError):
                (target / "cgroup.procs").write_text(str(pid))
        moved |= pids


def _set_limit(groups: list[Path], controller: str, names: tuple[str, ...], value: int) -> None:
    files = [group / name for group in groups for name in names if (group / name).exists()]
    if not files:
        raise OSError(f"the {controller} controller is not available")
    files[0].write_text(str(value))


def _processes(group: Path) -> list[int]:
    try:
        listed = (group / "cgroup.procs").read_text().split()
    except OSError:  # the cgroup has just been removed
        return []
    return [int(pid) for pid in listed if pid != "0"]  # 0 stands for a process of another pid namespace


def _files(groups: Iterable[Path], name: str) -> list[Path]:
    return [Path(folder, name) for group in groups for folder, _, files in os.walk(group) if name in files]


def _remove_tree(group: Path) -> bool:
    for folder, _, _ in os.walk(group, topdown=False):
        try:
            Path(folder).rmdir()
        except OSError as error:
            if error.errno == errno.EBUSY:
                return False
            if error.errno != errno.ENOENT:
                raise
    return True


@contextmanager
def _exclusive() -> Iterator[None]:
    """Keep other sandboxes from creating or removing a shared parent meanwhile."""
    descriptor = os.open(ROOT, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
