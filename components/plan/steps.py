"""What a planner can decide, and the steps of the control plane's roll. Each can be repeated without harm."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..protocol.instances import Instance

MOST_TRIES = 3  # for one group in one run: replacing its machine, or restarting it


@dataclass(frozen=True)
class Step:
    pass


class Setting(Step):
    """A step that sets a value. A planner goes by the last one that it took, since a read may be stale."""


@dataclass(frozen=True)
class Resize(Step):
    group: str
    size: int


@dataclass(frozen=True)
class Pin(Setting):
    """Make this version of the launch template the one that the group launches."""

    group: str
    version: int


@dataclass(frozen=True)
class BeginTrial(Step):
    """Note what the group has now, unless an earlier try has."""

    group: str
    etcd: frozenset[str]


@dataclass(frozen=True)
class AwaitLaunch(Step):
    """Begin the wait anew, so that a group which has just lost its machine has its time to heal by itself."""

    group: str


@dataclass(frozen=True)
class EndTrial(Step):
    group: str


@dataclass(frozen=True)
class LimitPrefixes(Step):
    """Take from the group's interface the IP prefixes that the next machine's type may not support."""

    group: str
    count: int


@dataclass(frozen=True)
class ProvidePrefixes(Step):
    group: str
    count: int
    machine: Instance | None


@dataclass(frozen=True)
class BackUp(Step):
    pass


@dataclass(frozen=True)
class RemoveMember(Step):
    cluster: str
    member_id: str
    name: str
    through: Instance


@dataclass(frozen=True)
class ForgetEvents(Step):
    """Delete the record of the events cluster, so that its next member founds it anew."""


@dataclass(frozen=True)
class MachineStep(Step):
    machine: Instance


class Drain(MachineStep):
    pass


class DrainBooting(Drain):
    """Drain a machine whose boot has not ended. If that ends after all, it must be drained again."""


class StopApi(MachineStep):
    pass


class HaltStuck(StopApi):
    """Halt a machine whose boot has not ended, and which serves no API."""


class StopEtcd(MachineStep):
    pass


class Restart(MachineStep):
    """Start again all that was stopped."""


class Terminate(MachineStep):
    """Terminate the machine. Its group launches another."""


class Retire(MachineStep):
    """Empty the machine's group, and delete its Node."""


@dataclass(frozen=True)
class Wait:
    what: str
    launching: tuple[str, ...] = ()  # groups that have no machine
    booting: tuple[Instance, ...] = ()
    reasons: Mapping[str, str] = field(default_factory=dict)  # anything else, by what it concerns
    is_in_vain: bool = False  # nothing will change, so the roll fails at once


@dataclass(frozen=True)
class Done:
    pass


@dataclass(frozen=True)
class Stop:
    """The roll has failed, and has made safe what it could."""

    outcomes: tuple[str, ...]


Decision = list[Step] | Wait | Done | Stop
S = TypeVar("S", bound=Step)


@dataclass(frozen=True)
class History:
    """What this run has done. A run that resumes another begins with none, and may repeat a step."""

    steps: tuple[Step, ...] = ()
    waited: float = 0  # seconds since a machine last came up or went
    has_failed: bool = False
    backup_failure: str | None = None

    def of(self, kind: type[S]) -> list[S]:
        return [step for step in self.steps if isinstance(step, kind)]

    def after(self, step: Step) -> "History":
        return replace(self, steps=(*self.steps, step))

    def after_error_in(self, step: Step) -> "History":
        """Forget the values that were set, if this step may have changed one and lost its reply."""
        return replace(
            self,
            steps=tuple(s for s in self.steps if not (isinstance(step, Setting) and isinstance(s, Setting))),
        )

    @property
    def ended(self) -> set[str]:
        """The ids of the machines that this run has terminated."""
        return {step.machine.id for step in self.steps if isinstance(step, (Terminate, Retire))}

    def last_halt(self, machine: Instance) -> StopApi | None:
        """Return the step by which this run halted the machine, unless it has restarted it since."""
        last = [
            step for step in self.steps if isinstance(step, StopApi | Restart) and step.machine == machine
        ]
        return last[-1] if last and isinstance(last[-1], StopApi) else None

    def is_worn_out(self, group: str) -> bool:
        """True if this run has tried so often to replace the group's machine that it should give up."""
        tries = (self.of(kind) for kind in (Terminate, Restart, StopApi))
        terminated, restarted, halted = (sum(step.machine.group == group for step in some) for some in tries)
        return max(terminated, restarted) >= MOST_TRIES or halted > 2 * MOST_TRIES

    def pin(self, group: str, version: int) -> list[Step]:
        """Return the step that pins this version, unless this run did so last."""
        last = next((s.version for s in reversed(self.steps) if type(s) is Pin and s.group == group), None)
        return [] if last == version else [Pin(group, version)]

    def once(self, step: Step) -> list[Step]:
        return [] if step in self.steps else [step]
