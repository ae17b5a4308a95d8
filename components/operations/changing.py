"""Carries out the steps of a change in place, for the rolls of the control plane and of node groups."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..plan import in_place
from ..plan.in_place import Standing
from ..plan.steps import History, Step
from ..protocol import eviction, layout, requests
from ..protocol.instances import Instance
from ..render.difference import Difference, document
from ..spec.kubelet.room import holds
from ..spec.models.effects import Action
from ..spec.topology import NODE_ROLES, Role
from . import drain, marks
from .batches import in_parallel
from .errors import OPERATIONAL_ERRORS, OperationFailed, Overdue
from .monitor import ClusterMonitor
from .standings import way_between
from .waiting import Pending, list_briefly, wait_until


class Changer:
    def __init__(self, monitor: ClusterMonitor) -> None:
        self._monitor, self._plan, self._say = monitor, monitor.plan, monitor.connection.say
        self._fitting: dict[str, bool] = {}  # by machine: whether its pods fitted, when first looked at
        # A machine must also have the time to undo a change while the roll still waits for it.
        self.trial_seconds = max(1, self._plan.boot_seconds // 3)

    def with_its_pods(self, machine: Instance, standing: Standing) -> Standing:
        """Have a change that takes room from pods drain the machine, if its pods would no longer fit."""
        change = standing.change
        if not change or change.drains or not change.takes_room:
            return standing
        if machine.id not in self._fitting:
            self._fitting[machine.id] = self._pods_fit(machine)
        return (
            standing if self._fitting[machine.id] else replace(standing, change=replace(change, drains=True))
        )

    def act(self, step: Step) -> None:
        api = self._monitor.api
        match step:
            case in_place.MakeRoom(machines):
                marks.CORDON.put(api, api.nodes_of(list(machines)).values())
                self._drain([machine for machine in machines if self._must_drain(machine)])
            case in_place.Apply(machines):
                ways = {machine: self._way(machine) for machine in machines}
                way = ways[machines[0]]
                self._say(
                    f"{list_briefly(list(map(str, machines)))}: {way.action}, for {list_briefly(way.fields)}"
                )
                in_parallel(lambda machine: self._apply(machine, ways[machine]), machines)
            case in_place.Release(machines):
                self._release(list(machines))
            case in_place.Settle(group):
                self._monitor.standings.settle(group, self.trial_seconds)
            case in_place.Pause():
                self._pause(self._plan.canary_pause_seconds)
            case _:
                raise NotImplementedError(step)

    def release_all(self, history: History) -> None:
        """After a failure, open to pods again the machines that are left as they were."""
        with suppress(*OPERATIONAL_ERRORS):  # the next run lifts what is left
            self._release(list(in_place.cordoned(history)))

    def _way(self, machine: Instance) -> Difference:
        status = self._monitor.standings.statuses([machine]).get(machine)
        if not (
            status and status.files and (way := way_between(status.files, self._plan.files[machine.group]))
        ):
            raise OperationFailed(f"{machine} has not reported files that can be changed in place.")
        return way

    def _must_drain(self, machine: Instance) -> bool:
        return self._way(machine).action is not Action.RESTART or not self._pods_fit(machine)

    def _pods_fit(self, machine: Instance) -> bool:
        api, config = self._monitor.api, document(self._plan.files[machine.group], layout.KUBELET_CONFIG_FILE)
        node = api.nodes_of([machine]).get(machine.id)
        return not node or holds(
            config,
            node["status"]["capacity"],
            api.items("/api/v1/pods", eviction.pods_on(node["metadata"]["name"])),
        )

    def _drain(self, machines: list[Instance]) -> None:
        api = self._monitor.api
        try:
            drain.empty(api, list(api.nodes_of(machines).values()), self._plan.drain_seconds, self._say)
        except OperationFailed as failure:  # it has had its time
            self._release(machines)
            raise Overdue(str(failure)) from None

    def _apply(self, machine: Instance, way: Difference) -> None:
        order = requests.Apply(
            dict(self._plan.files[machine.group]),
            self.trial_seconds,
            reboots=way.action is Action.REBOOT,
            renews_pods=way.renews_pods,
            needs_ready_node=self._plan.has_pod_network and machine.role in NODE_ROLES,
        )
        self._monitor.forget(machine)
        ring = partial(self._monitor.api.ring, machine) if machine.role == Role.WORKER else None
        try:
            self._monitor.connection.agents.ask(machine, order, once_posted=ring)
        except OperationFailed as failure:
            raise OperationFailed(
                f"{failure} If its agent is dead, reboot it, or name it in `replace`."
            ) from None

    def _release(self, machines: list[Instance]) -> None:
        api = self._monitor.api
        marks.OUTDATED.lift(api, api.nodes_of(machines).values())
        marks.CORDON.lift(api, api.nodes_of(machines).values())

    def _pause(self, seconds: int) -> None:
        end = time.monotonic() + seconds

        def probe() -> dict[str, Pending]:
            return {"the canary": Pending(f"must last {seconds} s")} if time.monotonic() < end else {}

        wait_until("the canary's pause to end", probe, 2 * seconds, self._say)
