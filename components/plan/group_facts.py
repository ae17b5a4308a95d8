"""What a roll of one node group aims at, what has been observed of it, and the steps that it is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..protocol.instances import Instance
from .in_place import Standing
from .steps import Setting, Step


@dataclass(frozen=True)
class Shares:
    """How a group divides its machines between on-demand and spot."""

    on_demand_base: int = 0
    on_demand_percent: int = 100
    spot_max_price: float | None = None
    spot_strategy: str = "price-capacity-optimized"


@dataclass(frozen=True)
class Launch:
    """What a group launches. One without `types` has no mixed-instances policy."""

    version: int  # of its launch template
    types: tuple[str, ...] = ()
    shares: Shares = Shares()


@dataclass(frozen=True)
class GroupGoal:
    launch: Launch
    machine_types: tuple[str, ...]
    max_surge: int
    max_unavailable: int
    zones: frozenset[str]  # in which it had machines when the roll began
    originals: frozenset[str]  # the ids of those machines
    pauses: bool = False  # after the canary
    settles: str | None = None  # the group's name, if it is changed in place
    grace_seconds: float = 0  # how long a machine that is down gets to come back and be changed


@dataclass(frozen=True)
class Worker:
    instance: Instance
    standing: Standing
    is_up: bool  # it has booted, and its Node is Ready
    has_node: bool = True

    @property
    def is_current(self) -> bool:
        return self.standing.is_current


@dataclass(frozen=True)
class Replicas:
    """How many pods each workload has, of those that a kubelet's restart makes unready for a moment."""

    by_address: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # of their machine
    totals: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class GroupFacts:
    workers: tuple[Worker, ...]
    desired: int  # the group's size now
    size: int  # the size that it would have without the roll
    proven: Launch  # the last that is known to boot
    has_tried_old_shares: bool = False  # the wanted version was launched with the former spot shares
    replicas: Replicas | None = None  # only where several machines may restart at once

    @property
    def new(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.is_current]

    @property
    def outdated(self) -> list[Worker]:
        """The outdated workers: broken ones first, and last those that can be changed in place."""
        found = [worker for worker in self.workers if not worker.is_current]
        return sorted(found, key=lambda worker: (worker.has_node, worker.is_up, bool(worker.standing.change)))


@dataclass(frozen=True)
class Bound(Step):
    """Give the group its minimum and maximum, widened to include its present size."""


@dataclass(frozen=True)
class SetSize(Step):
    desired: int


@dataclass(frozen=True)
class SetLaunch(Setting):
    launch: Launch


@dataclass(frozen=True)
class Prove(Step):
    """Note that the wanted launch boots. The `spent` machines showed that, but must be replaced too."""

    spent: tuple[Instance, ...] = ()


@dataclass(frozen=True)
class BeginWave(Step):
    """Wait for this many new machines from here on, and not for those that an autoscaler adds meanwhile."""

    new: int
    outdated: int


@dataclass(frozen=True)
class RefillZones(Step):
    zones: tuple[str, ...]


@dataclass(frozen=True)
class Shield(Step):
    """Keep the cluster autoscaler from removing these new, still empty nodes."""

    machines: tuple[Instance, ...]


@dataclass(frozen=True)
class DrainWorkers(Step):
    machines: tuple[Instance, ...]


@dataclass(frozen=True)
class TerminateWorkers(Step):
    """Terminate the machines. The group shrinks with each, until it is down to its own size."""

    machines: tuple[Instance, ...]


class TerminateFailed(TerminateWorkers):
    """Terminate the new machines that are not up. Only once, or it would hit their booting successors."""
