"""Rolls one node group: it observes, has `plan.node_group` decide, acts, and observes again."""

from contextlib import suppress
from dataclasses import asdict, replace

from ..plan import group_facts, in_place, steps
from ..plan.changing_workers import most_restarts
from ..plan.group_facts import GroupFacts, GroupGoal, Launch, Shares
from ..plan.in_place import Standing
from ..plan.node_group import decide
from ..protocol.instances import Instance
from ..spec.topology import pace
from . import drain, marks
from .errors import OPERATIONAL_ERRORS, OperationFailed, Overdue
from .monitor import ClusterMonitor
from .observe_group import WorkerWatch
from .records import RollNotes
from .replicas import ReplicaWatch
from .rounds import Rounds
from .sizing import Sizing
from .waiting import Pending, list_briefly

DISRUPTIVE = (group_facts.DrainWorkers, in_place.MakeRoom, in_place.Apply)


class GroupRoll(Rounds[GroupFacts]):
    advances = (group_facts.Prove, group_facts.BeginWave, group_facts.TerminateWorkers, in_place.Apply)

    def __init__(self, monitor: ClusterMonitor, notes: RollNotes, sizing: Sizing) -> None:
        state = sizing.observe()
        super().__init__(monitor)
        self.name, self.group, self._notes, self._sizing = sizing.name, sizing.group, notes, sizing
        self.advice = (
            f"The roll of {self.group.pool} stopped, and its other machines are untouched. "
            "Fix or revert the config, and run `pulumi up` again."
        )
        self._watch, group = WorkerWatch(monitor), self.group
        self._replicas = ReplicaWatch(monitor.api)
        zones = frozenset(machine.zone for machine in state.machines)
        self.goal = GroupGoal(
            group.launch,
            tuple(group.machine_types),
            *pace(group.max_surge, group.max_unavailable, sizing.size),
            zones,
            frozenset(machine.id for machine in state.machines),
            pauses=bool(self.plan.canary_pause_seconds),
            settles=self.name if self.plan.files else None,
            grace_seconds=self.plan.grace_seconds,
        )
        now = state.launch(self.fleet.pinned_version(group.template_id))
        self._may_be_mixed = bool(now.types or group.is_mixed)
        notes.recall(self.name, **_as_note(now))
        if not state.machines and not needs_canary(monitor, self.name, self._proven.version):
            notes.note(self.name, **_as_note(group.launch))

    def run(self) -> None:
        try:
            self.run_rounds()
        except OperationFailed:
            with suppress(*OPERATIONAL_ERRORS):  # the next run lifts what is left
                self._lift_shields()
            raise
        self.close()

    def close(self) -> None:
        self._sizing.bound(self._sizing.size)
        self._lift_shields()
        self._notes.forget(self.name)

    @property
    def _proven(self) -> Launch:
        noted = self._notes.groups[self.name]
        return Launch(noted["proven"], tuple(noted["types"]), Shares(**noted["shares"]))

    def _decide(self, history: steps.History) -> tuple[GroupFacts, steps.Decision]:
        before = self._waiting.waited
        state, noted = self._sizing.observe(), self._notes.groups[self.name]
        self._waiting.leave_out(self._waiting.waited - before)  # it may have waited out a stale read
        spent, has_tried = noted.get("spent", []), noted.get("triedOldShares") == self.goal.launch.version
        facts = GroupFacts((), state.size.desired, self._sizing.size, self._proven, has_tried)
        standings = self._standings(state.machines) | {
            m: Standing(False) for m in state.machines if m.id in spent
        }
        restarts = sum(bool(one.change and not one.change.drains) for one in standings.values())
        if min(restarts, most_restarts(self.goal, facts.size)) > 1 and not history.has_failed:
            facts = replace(facts, replicas=self._replicas.look())
        for before_drain in (False, True):
            facts = replace(facts, workers=tuple(self._watch.workers(standings, before_drain=before_drain)))
            decision = decide(self.goal, facts, history)
            if not (isinstance(decision, list) and any(isinstance(step, DISRUPTIVE) for step in decision)):
                break
            self._watch.forget(
                m for step in decision if isinstance(step, in_place.InPlaceStep) for m in step.machines
            )
        return facts, decision

    def _standings(self, machines: list[Instance]) -> dict[Instance, Standing]:
        standings, version = self.monitor.standings, self._proven.version
        statuses = standings.statuses(machines)
        return {
            m: self._changer.with_its_pods(m, standings.of(m, statuses.get(m), version)) for m in machines
        }

    def _wait(self, wait: steps.Wait, facts: GroupFacts) -> None:
        pending = (
            self.monitor.unlaunched({self.name: (len(facts.new), facts.desired - len(facts.outdated))})
            | self._watch.pending
            | self.monitor.pending([m for m in wait.booting if str(m) not in self._watch.pending])
            | {subject: Pending(why, is_permanent=wait.is_in_vain) for subject, why in wait.reasons.items()}
        )
        if report := self._waiting.check(f"{self.group.pool}'s {wait.what}", pending, self.plan.boot_seconds):
            raise Overdue(report)
        self._waiting.pause()

    def _act(self, step: steps.Step, facts: GroupFacts) -> bool:
        api, say, pool = self.monitor.api, self.connection.say, self.group.pool
        match step:
            case group_facts.Bound():
                self._sizing.bound(facts.desired)
            case group_facts.SetSize(desired):
                self._sizing.change(facts.desired, desired)
            case group_facts.SetLaunch(launch):
                if launch not in (self._proven, self.goal.launch):
                    self._notes.note(self.name, triedOldShares=launch.version)
                self.fleet.pin(self.group.template_id, launch.version)
                if self._may_be_mixed or self._proven.types:
                    self.fleet.set_mixture(self.name, self.group.template_id, launch)
            case group_facts.Prove(spent):
                self._notes.note(
                    self.name, **_as_note(self.goal.launch), spent=[machine.id for machine in spent]
                )
            case group_facts.BeginWave(_, outdated):
                if outdated:
                    say(f"{pool}: {self._progress.text(outdated)}")
            case group_facts.RefillZones(zones):
                say(f"{pool}: moving a machine back to {list_briefly(list(zones))}")
            case group_facts.Shield(machines):
                marks.SHIELD.put(api, api.nodes_of(list(machines)).values())
            case group_facts.DrainWorkers(machines):
                try:
                    drain.drain(api, list(machines), self.plan.drain_seconds, say)
                except OperationFailed as failure:  # it has had its time
                    raise Overdue(str(failure)) from None
            case group_facts.TerminateWorkers(machines):
                say(f"{pool}: terminating {list_briefly([machine.id for machine in machines])}")
                self._sizing.terminate(list(machines))
                self.monitor.release(list(machines))
            case in_place.Apply(machines):
                say(f"{pool}: {self._progress.text(len(facts.outdated))}")
                self._watch.forget(machines)
                self._changer.act(step)
            case in_place.Pause():
                self._watch.forget(worker.instance for worker in facts.new)
                self._changer.act(step)
            case _:
                self._changer.act(step)
        return True

    def _lift_shields(self) -> None:
        shielded = [machine for step in self._history.of(group_facts.Shield) for machine in step.machines]
        marks.SHIELD.lift(self.monitor.api, self.monitor.api.nodes_of(shielded).values())


def needs_canary(monitor: ClusterMonitor, name: str, version: int) -> bool:
    """True if the group may have machines, and should launch other settings than `version` has."""
    group = monitor.plan.groups[name]
    if group.max_size == 0 or version == group.template_version:
        return False
    return monitor.connection.fleet.launched_by(group.template_id, version)[0] != group.revision


def _as_note(launch: Launch) -> dict[str, object]:
    return {"proven": launch.version, "types": list(launch.types), "shares": asdict(launch.shares)}
