"""Replaces one node group's outdated machines in waves, and drains what a smaller group loses."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass

from ..protocol.instances import Instance
from . import drain, marks
from .errors import OPERATIONAL_ERRORS, OperationFailed
from .fleet import GroupState
from .monitor import ClusterMonitor
from .plan import GroupPlan
from .records import RollNotes
from .sizing import Sizing
from .waiting import Pending, list_briefly

MAX_STALLED_WAVES = 10  # in a row, as when every new spot machine is taken back


@dataclass(frozen=True)
class Wave:
    desired: int  # machines in the group while it lasts
    leaving: int  # outdated machines to drain and terminate, once the new ones are up


def next_wave(group: GroupPlan, size: int, current: int, outdated: int) -> Wave:
    """Plan the next wave from the running machines alone, so that an interrupted roll can resume.

    The first wave launches one machine, the canary, to show that the new version works.
    """
    running = current + outdated
    surge, unavailable = group.max_surge, group.max_unavailable
    if current == 0:
        surge, unavailable = (1, 0) if surge else (0, 1)
    desired = max(running, size + max(0, min(surge, outdated, size - current)))
    return Wave(desired, min(outdated, max(1, desired - size + unavailable)))


class GroupRoll:
    """Rolls one group. Each step reads the group again, since its machines and size can change any time."""

    def __init__(self, monitor: ClusterMonitor, notes: RollNotes, name: str) -> None:
        self.monitor, self.api, self.fleet, self.say = (
            monitor,
            monitor.api,
            monitor.connection.fleet,
            monitor.connection.say,
        )
        self.name, self.group, self._notes = name, monitor.plan.groups[name], notes
        self._sizing = Sizing(self.fleet, notes, name, self.group)
        self._proven = notes.recall(name, proven=self.fleet.pinned_version(self.group.template_id))["proven"]
        self._shielded: dict[str, Instance] = {}
        self._unready: set[str] = set()
        self._trusted: set[str] = set()  # new machines that were up in two waves
        self._last_up: set[str] = set()
        self._all_checked_at = 1  # how many new machines there were when all were last checked

    def run(self) -> None:
        try:
            now = self._sizing.observe()
            # The new bounds come first, or AWS may refuse to shrink the group with a machine.
            self._sizing.change(now.size, now.size.desired)
            self._discard_broken(self.monitor.outdated(now))
            self._replace_all()
            self._refill_empty_zones({machine.zone for machine in now.machines})
        except OPERATIONAL_ERRORS as failure:
            # The first failure is the one to report, and the next run resumes the rollback.
            with suppress(*OPERATIONAL_ERRORS):
                self._roll_back()
            with suppress(*OPERATIONAL_ERRORS):
                self._lift_shields()
            raise OperationFailed(
                f"{failure}\nThe roll of {self.group.pool} stopped, and its other machines are untouched. "
                "Fix or revert the config, and run `pulumi up` again."
            ) from None
        self._pin(self.group.template_version)
        self._lift_shields()
        self._shrink()
        self._notes.forget(self.name)

    def _pin(self, version: int) -> None:
        self.fleet.pin(self.group.template_id, version)

    def _discard_broken(self, outdated: list[Instance]) -> None:
        """Terminate outdated machines that never joined. They have no pods, so need no canary or drain."""
        registered = self.api.nodes_of(outdated)
        self._unready = set(self.monitor.pending([m for m in outdated if m.id in registered]))
        if broken := [machine for machine in outdated if machine.id not in registered]:
            self._pin(self.group.template_version)
            self._terminate(broken)

    def _replace_all(self) -> None:
        fewest, stalled = float("inf"), 0
        while outdated := len(self.monitor.outdated(now := self._sizing.observe())):
            fewest, stalled = min(fewest, outdated), 0 if outdated < fewest else stalled + 1
            if stalled > MAX_STALLED_WAVES:
                raise OperationFailed(
                    f"{MAX_STALLED_WAVES} waves in a row left {self.group.pool} with no fewer outdated "
                    "machines. Something else keeps removing the new ones."
                )
            self.say(f"{self.group.pool}: {outdated} of {self._sizing.size} still to replace")
            self._wave(now, outdated)
            if not self.monitor.outdated(now := self._sizing.observe()):
                self._wait_for_new(min(now.size.desired, self._sizing.size))

    def _refill_empty_zones(self, zones: set[str]) -> None:
        """Move a machine back to each zone that the roll emptied, for the pods whose volumes are there.

        The group grows by one, which AWS puts in an empty zone, and then the fullest zone gives one up.
        """
        empty = len(zones) + 1
        while self.group.max_surge:
            now = self._sizing.observe()
            held = Counter(machine.zone for machine in now.machines)
            empty, before = len(zones - held.keys()), empty
            if (
                not 0 < empty < before
                or len(held) == len(now.machines)
                or len(now.machines) != self._sizing.size
            ):
                return
            self.say(
                f"{self.group.pool}: moving a machine back to {list_briefly(sorted(zones - held.keys()))}"
            )
            self._sizing.change(now.size, len(now.machines) + 1)
            self._wait_for_new(len(now.machines) + 1)
            self._shrink()

    def _wave(self, now: GroupState, outdated: int) -> None:
        """Launch a wave of new machines, wait for them, then drain and terminate outdated ones."""
        size, current = self._sizing.size, max(now.size.desired, len(now.machines)) - outdated
        if current and self._proven != self.group.template_version:
            self._wait_for_new(current)  # a canary is on its way
            return
        wave = next_wave(self.group, size, current, outdated)
        self._pin(self.group.template_version)
        self._sizing.change(now.size, wave.desired)
        up = self._wait_for_new(wave.desired - outdated)
        left = sorted(
            self.monitor.outdated(self._sizing.observe()), key=lambda m: str(m) not in self._unready
        )
        staying = wave.desired - wave.leaving + self._sizing.size - size
        if leaving := left[: max(0, min(wave.leaving, up + len(left) - staying))]:
            self._retire(leaving)

    def _wait_for_new(self, count: int) -> int:
        """Wait until `count` new machines are Ready, or fewer if the group can't hold that many.

        Return how many are Ready. Until the canary is, the group's default stays the last version that
        worked, except while the canary is launched.
        """
        up: list[Instance] = []

        def look() -> tuple[int, list[Instance]]:
            now = self._sizing.observe()
            new = list(filter(self.monitor.is_current, now.machines))
            return min(count, now.size.desired - len(now.machines) + len(new)), new

        def launched() -> dict[str, Pending]:
            wanted, new = look()
            return self.monitor.unlaunched({self.name: (len(new), wanted)})

        def are_up() -> dict[str, Pending]:
            wanted, new = look()
            pending = self.monitor.pending([machine for machine in new if machine.id not in self._last_up])
            if len(new) - len(pending) >= wanted:  # only now are those of earlier waves looked at again
                again = self._last_up - self._trusted
                pending |= self.monitor.pending([machine for machine in new if machine.id in again])
            up[:] = [machine for machine in new if str(machine) not in pending]
            self._shield(up)
            unlaunched = self.monitor.unlaunched({self.name: (len(new), wanted)})
            return {} if len(up) >= wanted else unlaunched | pending

        self._pin(self.group.template_version)
        if self._proven != self.group.template_version:
            self.monitor.wait(f"{self.group.pool} to launch a machine", launched)
            self._pin(self._proven)
        self.monitor.wait(f"the new machines of {self.group.pool} to be up", are_up)
        if up:
            self._proven = self._notes.note(self.name, proven=self.group.template_version)["proven"]
        self._pin(self.group.template_version)
        self._update_trusted({machine.id for machine in up})
        return len(up)

    def _update_trusted(self, up: set[str]) -> None:
        """Skip further checks of machines that were up in two waves, until the number of new ones doubles.

        Checking every new machine in every wave would take quadratic time.
        """
        self._trusted, self._last_up = up & self._last_up, up
        if len(up) >= 2 * self._all_checked_at:
            self._trusted, self._all_checked_at = set(), len(up)

    def _shield(self, machines: list[Instance]) -> None:
        """Keep the cluster autoscaler from removing these new, still empty nodes."""
        if fresh := {machine.id: machine for machine in machines if machine.id not in self._shielded}:
            self._shielded |= fresh
            marks.SHIELD.put(self.api, self.api.nodes_of(list(fresh.values())).values())

    def _lift_shields(self) -> None:
        marks.SHIELD.lift(self.api, self.api.nodes_of(list(self._shielded.values())).values())

    def _retire(self, machines: list[Instance]) -> None:
        drain.drain(self.api, machines, self.monitor.plan.drain_seconds, self.say)
        self._terminate(machines)

    def _terminate(self, machines: list[Instance]) -> None:
        self.say(f"{self.group.pool}: terminating {list_briefly([machine.id for machine in machines])}")
        self._sizing.terminate(machines)
        self.monitor.release(machines)

    def _roll_back(self) -> None:
        self._pin(self._proven)
        now = self._sizing.observe()
        self._sizing.change(now.size, max(self._sizing.size, len(now.machines)))  # ends launches that fail
        if self._proven != self.group.template_version:
            new = list(filter(self.monitor.is_current, now.machines))
            pending = self.monitor.pending(new)
            if failing := [machine for machine in new if str(machine) in pending]:
                self._terminate(failing)

    def _shrink(self) -> None:
        """Drain and terminate surplus machines. AWS would end them even against a disruption budget."""
        now = self._sizing.observe()
        if surplus := choose_surplus(now.machines, len(now.machines) - self._sizing.size):
            self._sizing.change(now.size, len(now.machines))
            self._retire(surplus)
            now = self._sizing.observe()
        self._sizing.change(now.size, self._sizing.size)


def choose_surplus(machines: list[Instance], count: int) -> list[Instance]:
    """Choose `count` machines to remove, from the fullest zones, since the group doesn't rebalance."""
    zones = defaultdict(list)
    for machine in machines:
        zones[machine.zone].append(machine)
    return [max(zones.values(), key=len).pop() for _ in range(count)]
