"""Decides how much of the host the sandboxes may take, and whether one more machine fits."""

from collections.abc import Callable
from dataclasses import dataclass

from ..errors import SandboxError
from ..paths import state_dir
from . import cgroups, usage
from .system import run

MEMORY_SHARE = 0.75
TASK_SHARE = 0.5


@dataclass(frozen=True)
class Budget:
    """What a machine is expected to use of one resource. docs/sandbox.md has the measurements."""

    resource: str
    per_machine: int
    spare: int  # kept back from machines: within the limit for the daemon, and on the host for others
    show: Callable[[int], str]


def _gib(size: int) -> str:
    return f"{size / 2**30:.1f} GiB"


MEMORY = Budget("memory", 640 * 2**20, 512 * 2**20, _gib)
TASKS = Budget("tasks", 400, 1000, "{:,}".format)
DISK = Budget("disk space", 1280 * 2**20, 2 * 2**30, _gib)


@dataclass(frozen=True)
class Limit:
    """A ceiling on one resource, which the machines of other sandboxes may share."""

    amount: int
    other_machines: int


@dataclass(frozen=True)
class Supply:
    """The present state of one resource."""

    budget: Budget
    free: int  # on the host
    used: int  # by this sandbox
    limits: tuple[Limit, ...] = ()

    def shortage(self, machines: int) -> str | None:
        """Say why this sandbox can't have that many machines in all, or return None if it can."""
        budget, show = self.budget, self.budget.show
        for limit in self.limits:
            total = machines + limit.other_machines
            if (needed := total * budget.per_machine + budget.spare) > limit.amount:
                others = f" ({limit.other_machines} in other sandboxes)" if limit.other_machines else ""
                return (
                    f"not enough {budget.resource}: {total} machines{others} need {show(needed)}, "
                    f"and the limit is {show(limit.amount)}"
                )
        # Machines that are still booting have yet to take their part.
        needed = max(machines * budget.per_machine - self.used, budget.per_machine) + budget.spare
        if needed > self.free:
            return (
                f"not enough {budget.resource}: machine {machines} needs {show(needed)} free on the host, "
                f"which has {show(self.free)}"
            )
        return None


def host_share() -> cgroups.Limits:
    """Return the part of the host that all sandboxes together may take."""
    return cgroups.Limits(
        memory=int(usage.meminfo()["MemTotal"] * MEMORY_SHARE),
        tasks=int(usage.host_task_limit() * TASK_SHARE),
    )


class Capacity:
    """Tells the daemon whether the host has room for its machines."""

    def __init__(self, share: cgroups.Limits) -> None:
        self._share = share

    def shortage(self, machines: int) -> str | None:
        """Say why this sandbox can't have that many machines in all, or return None if it can."""
        groups = cgroups.of_this_sandbox()
        own = cgroups.tightest_limits(groups)
        beside, on_host = cgroups.count_other_machines(groups)
        memory_limits = (Limit(own.memory, beside), Limit(self._share.memory, on_host))
        task_limits = (Limit(own.tasks, beside), Limit(self._share.tasks, on_host))
        free_tasks = int(self._share.tasks / TASK_SHARE) - usage.host_tasks()
        supplies = (
            Supply(
                MEMORY, usage.meminfo()["MemAvailable"], usage.unreclaimable_memory(groups), memory_limits
            ),
            Supply(TASKS, free_tasks, usage.tasks(groups), task_limits),
            Supply(DISK, usage.free_disk(), usage.allocated_disk()),
        )
        return "; ".join(filter(None, (supply.shortage(machines) for supply in supplies))) or None


def refuse_state_in_memory() -> None:
    """Refuse a state folder on tmpfs, where machines' disks would fill the host's memory."""
    kind = run("stat", "--file-system", "--format=%T", usage.nearest_state_folder()).strip()
    if kind in ("tmpfs", "ramfs"):
        raise SandboxError(
            f"The state folder {state_dir()} is on {kind}, so machines' disks would fill the host's memory. "
            "Set KEELSON_SANDBOX_STATE to a folder on a disk. For tests, set TMPDIR=/var/tmp."
        )
