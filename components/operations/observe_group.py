"""Finds out which of a node group's machines are up, for the planner of its roll."""

from collections import Counter
from collections.abc import Iterable, Mapping

from ..plan.group_facts import Worker
from ..plan.in_place import Standing
from ..protocol.instances import Instance
from .monitor import ClusterMonitor
from .waiting import Pending


class WorkerWatch:
    """Remembers which machines are up, since asking about each in every wave would take quadratic time."""

    def __init__(self, monitor: ClusterMonitor) -> None:
        self._monitor = monitor
        self._drains: Counter[str] = Counter()  # for each new machine that is up: how many have counted on it
        self._all_checked_at = 1  # how many were up when all were last checked
        self._sound: set[str] = set()  # outdated machines that were up when first seen
        self.pending: dict[str, Pending] = {}  # why each new machine isn't up

    def forget(self, machines: Iterable[Instance]) -> None:
        """Look at these machines afresh."""
        for machine in machines:
            self._sound.discard(machine.id)
            self._drains.pop(machine.id, None)

    def workers(self, standings: Mapping[Instance, Standing], *, before_drain: bool) -> list[Worker]:
        """Look at the machines that aren't known to be up. Before a drain, also at those that lately were."""
        machines, is_current = list(standings), {m: standing.is_current for m, standing in standings.items()}
        self.forget(machine for machine, standing in standings.items() if standing.is_changing)
        self._check_new([machine for machine in machines if is_current[machine]], before_drain)
        doubtful = [m for m in machines if not is_current[m] and m.id not in self._sound]
        registered = self._monitor.api.nodes_of(doubtful)
        unready = self._monitor.pending([machine for machine in doubtful if machine.id in registered])
        self._sound |= {m.id for m in doubtful if m.id in registered and str(m) not in unready}
        return [
            Worker(m, standings[m], m.id in self._drains)
            if is_current[m]
            else Worker(m, standings[m], m.id in self._sound, m.id in self._sound or m.id in registered)
            for m in machines
        ]

    def _check_new(self, new: list[Instance], before_drain: bool) -> None:
        """Check a wave's machines until all are up, again in the next wave, and when their number doubles."""
        booting = [machine for machine in new if machine.id not in self._drains]
        if not before_drain:
            due = [machine for machine in new if booting and not self._drains[machine.id]]
        elif len(self._drains) >= 2 * self._all_checked_at:
            due, self._all_checked_at = new, len(self._drains)
        else:
            due = booting + [machine for machine in new if self._drains[machine.id] == 1]
        self.pending = self._monitor.pending(due)
        for machine in new:
            if str(machine) in self.pending:
                self._drains.pop(machine.id, None)
            else:
                self._drains[machine.id] += before_drain
