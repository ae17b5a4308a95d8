"""Brings node groups in line with the plan, then judges the whole cluster's health."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from ..protocol import nodes, requests
from ..protocol.instances import Instance
from ..spec.changes import Facts
from ..spec.topology import Role
from . import drain, encryption, marks, records
from .cluster_api import Node
from .errors import OPERATIONAL_ERRORS, OperationFailed
from .fleet import STALE_SECONDS, GroupState, Size
from .group_roll import GroupRoll, needs_canary
from .monitor import ClusterMonitor
from .sizing import Sizing
from .tainting import spread_evicting_taints
from .waiting import Pending, wait_until

PASSES = 3


def _next_of(waiting: deque[str]) -> str | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


class _WorkersRoll:
    """The steps that the roll of a cluster's own groups shares with the roll of an added group."""

    def __init__(self, monitor: ClusterMonitor, notes_key: str) -> None:
        self.monitor = monitor
        self.connection, self.plan, self.fleet = monitor.connection, monitor.plan, monitor.connection.fleet
        self.groups = self.plan.workers
        self._notes = records.RollNotes(self.connection.bucket, notes_key)
        self._sizings = {
            name: Sizing(self.fleet, self._notes, name, group) for name, group in self.groups.items()
        }

    def _states(self, others: set[str]) -> dict[str, GroupState]:
        states = self.fleet.states(others | self.groups.keys())
        if missing := sorted(self.groups.keys() - states.keys()):
            raise OperationFailed(
                f"AWS has no auto-scaling group for {missing[0]}. Run `pulumi up --refresh`."
            )
        return states

    def _update(self, states: dict[str, GroupState]) -> None:
        """Give each group its size, and replace its outdated machines."""
        outdated = {name: self.monitor.outdated(states[name]) for name in self.groups}
        pinned = self.fleet.pinned_versions(group.template_id for group in self.groups.values())
        rolling = []
        for name, group in self.groups.items():
            state = states[name]
            if state.template_id not in (None, group.template_id):  # Pulumi has made the template anew
                self.fleet.set_mixture(name, group.template_id, state.launch(group.template_version))
            # Machines that were changed in place don't show that the group's next launch will boot.
            may_be_untried = not state.machines or self.plan.files
            is_untried = may_be_untried and needs_canary(self.monitor, name, pinned[group.template_id])
            if name in self._notes.groups or outdated[name] or is_untried:
                rolling.append(name)
        resting = {name: states[name] for name in self.groups if name not in rolling}
        # Growth comes first and shrinking last, so that drained pods have somewhere to go.
        for name, state in resting.items():
            self._update_in_place(name, state, pinned[self.groups[name].template_id])
        emptied = [m for name in rolling for m in self._to_be_drained(outdated[name], pinned)]
        with self._steering_pods_from(emptied):
            self._roll(rolling)
        for name, state in resting.items():
            if state.size.desired > self.groups[name].max_size:
                self.group_roll(name).run()

    def _to_be_drained(self, outdated: list[Instance], pinned: dict[str, int]) -> list[Instance]:
        standings = self.monitor.standings
        statuses = standings.statuses(outdated)
        found = {
            m: standings.of(m, statuses.get(m), pinned[self.groups[m.group].template_id]) for m in outdated
        }
        return [
            m for m, one in found.items() if not one.is_changing and (not one.change or one.change.drains)
        ]

    def _hold(self, states: dict[str, GroupState]) -> None:
        """While updates are paused, let groups grow, and undo what an interrupted roll has left half done."""
        for name, group in self.groups.items():
            size = states[name].size
            if name in self._notes.groups:
                self.group_roll(name).make_safe()
            elif (size.minimum, size.maximum) != (
                bounds := (group.min_size, max(group.max_size, size.desired))
            ):
                self.fleet.bound(name, *bounds)
        if not self._notes.groups:
            self._notes.close()

    def _taint_nodes(self, groups: Iterable[str]) -> None:
        tainted = [name for name in groups if any(map(nodes.evicts, self.plan.groups[name].taints))]
        for name, state in self.fleet.states(tainted).items():
            spread_evicting_taints(self.monitor, name, state.machines)

    def group_roll(self, name: str) -> GroupRoll:
        return GroupRoll(self.monitor, self._notes, self._sizings[name])

    def _label_nodes(self) -> None:
        master = self.monitor.any_ready_master()
        self.connection.agents.ask(master, requests.LabelNodes(), self.plan.boot_seconds)

    @contextmanager
    def _steering_pods_from(self, machines: list[Instance]) -> Iterator[None]:
        api = self.monitor.api
        try:
            marks.OUTDATED.put(api, api.nodes_of(machines).values())
            yield
        except OPERATIONAL_ERRORS:
            with suppress(*OPERATIONAL_ERRORS):  # the next run lifts what is left
                marks.OUTDATED.lift(api, api.nodes_of(machines).values())
            raise

    def _lift_marks(self, states: dict[str, GroupState], found: Iterable[tuple[str | None, Node]]) -> None:
        """Lift the marks that an interrupted roll left. A machine that it had terminated stays cordoned."""
        leaving = {
            key
            for state in states.values()
            for key, lifecycle in state.lifecycles.items()
            if lifecycle.startswith("Terminat")
        }
        staying = [node for key, node in found if key not in leaving]
        for mark in (marks.OUTDATED, marks.CORDON, marks.SHIELD):
            mark.lift(self.monitor.api, staying)

    def _update_in_place(self, name: str, state: GroupState, pinned: int) -> None:
        """Apply what replaces no machine: a version with other tags, the order of types, and wider bounds."""
        group = self.groups[name]
        if pinned != group.template_version:
            self.fleet.pin(group.template_id, group.template_version)
        if state.launch(group.template_version) != group.launch:
            self.fleet.set_mixture(name, group.template_id, group.launch)
        size, bounds = state.size, (group.min_size, group.max_size)
        if size.desired <= group.max_size and (size.minimum, size.maximum) != bounds:
            self.fleet.bound(name, *bounds)

    def _roll(self, names: list[str]) -> None:
        """Roll these groups, and again any that launched its former version just before it was pinned."""
        for _ in range(PASSES):
            for order in sorted({self.groups[name].update_order for name in names}):
                self._roll_at_once([name for name in names if self.groups[name].update_order == order])
            states = self.monitor.wait_for_all()
            if not (names := [name for name in self.groups if self.monitor.outdated(states[name])]):
                return
        raise OperationFailed(f"{names[0]} keeps launching outdated machines. Run `pulumi up --refresh`.")

    def _roll_at_once(self, names: list[str]) -> None:
        """Roll up to `parallelGroups` at a time. After a failure no further one begins."""
        waiting = deque(names)
        failures: list[Exception] = []

        def work(_: object) -> None:
            while not failures and (name := _next_of(waiting)):
                try:
                    self.group_roll(name).run()
                except OPERATIONAL_ERRORS as failure:
                    failures.append(failure)

        if (lanes := min(self.plan.parallel_groups, len(names))) == 1:
            work(None)
        else:
            with ThreadPoolExecutor(lanes) as pool:
                list(pool.map(work, range(lanes)))
        if failures:
            raise OperationFailed("\n\n".join(map(str, failures)))

    def _empty(self, departing: list[str]) -> None:
        machines = [machine for state in self.fleet.states(departing).values() for machine in state.machines]
        drain.drain(self.monitor.api, machines, self.plan.drain_seconds, self.connection.say)
        for name in departing:
            self.fleet.resize(name, Size(0, 0, 0))
        self.monitor.release(machines)


class NodeRoll(_WorkersRoll):
    """Rolls the groups of the cluster's spec, and empties those that the spec has dropped."""

    def __init__(self, monitor: ClusterMonitor) -> None:
        super().__init__(monitor, records.NODE_ROLL)

    def begin(self) -> dict[str, GroupState]:
        """Tidy up after an interrupted roll. Return the spec's groups, and any other with machines."""
        if not self.plan.is_paused:
            self._refuse_before_the_control_plane()
        self.monitor.wait_for_api(self.plan.boot_seconds)
        states = self._states({m.group for m in self.fleet.machines() if m.role == Role.WORKER})
        self._lift_marks(states, self.monitor.api.nodes().items())
        return states

    def run(self, facts: Facts) -> None:
        states = self.begin()
        if self.plan.is_paused:
            self._hold(states)
            return
        self._update(states)
        self._empty(sorted(name for name in states.keys() - self.groups.keys() if not states[name].is_added))
        self._taint_nodes(self.plan.groups)
        self._label_nodes()
        self.monitor.wait_for_pod_network()
        encryption.rewrite_secrets(self.monitor)
        self.connection.bucket.write(records.COMPLETED, facts)
        self._notes.close()

    def _refuse_before_the_control_plane(self) -> None:
        """Fail if the control plane has not been rolled, as when --target leaves its roll out."""

        def probe() -> dict[str, Pending]:
            behind = self.monitor.standings.outdated(self.connection.control_plane())
            return dict.fromkeys(map(str, behind), Pending("is outdated. Run `pulumi up` with no --target"))

        wait_until("the control plane to be rolled first", probe, STALE_SECONDS, self.connection.say)


class AddedGroupRoll(_WorkersRoll):
    """Rolls the one group that its plan names, and touches no other."""

    def __init__(self, monitor: ClusterMonitor) -> None:
        super().__init__(monitor, records.added_group_roll(*monitor.plan.workers))

    def run(self) -> None:
        self.monitor.wait_for_api(self.plan.boot_seconds)
        states = self._states(set())
        machines = [machine for state in states.values() for machine in state.machines]
        self._lift_marks(states, self.monitor.api.nodes_of(machines).items())
        if self.plan.is_paused:
            self._hold(states)
            return
        self._update(states)
        self._taint_nodes(self.groups)
        self._label_nodes()
        self._notes.close()

    def empty(self) -> None:
        """Drain and terminate the group's machines, before Pulumi deletes it."""
        if self.plan.is_paused:
            raise OperationFailed(
                "A group can't be removed while updates.paused is on. End the pause with the group still in "
                "the program, and then remove it."
            )
        self.monitor.wait_for_api(self.plan.boot_seconds)
        self._empty(sorted(self.fleet.states(self.groups)))
        self._notes.close()
