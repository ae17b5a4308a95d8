"""Rolls the control plane: it observes, has `plan.control_plane` decide, acts, and observes again."""

from dataclasses import replace

from ..plan import in_place, steps
from ..plan.control_plane import decide
from ..plan.facts import Facts
from ..plan.stopping import awaited_groups
from ..protocol import layout, requests
from ..protocol.instances import Instance
from ..spec.topology import API_ROLES, Role
from . import backups, drain, records
from .batches import in_parallel
from .errors import OperationFailed, Overdue
from .fleet import Size
from .monitor import ClusterMonitor
from .observe_control_plane import goal_of, observe
from .rounds import Rounds
from .waiting import Pending

PATH_SECONDS = 300  # a new load balancer takes minutes to send anything on
STOP_SECONDS = 200
OBSERVE_SECONDS = 15  # while machines boot, only their statuses are read more often than this


class ControlPlaneRoll(Rounds[Facts]):
    advice = "The roll stopped here. Fix or revert the config, and run `pulumi up` again."
    advances = (steps.Terminate, steps.Retire, steps.EndTrial, steps.AwaitLaunch, in_place.Apply)

    def __init__(self, monitor: ClusterMonitor) -> None:
        super().__init__(monitor)
        self.goal = goal_of(self.plan)
        self.groups = {name: self.plan.groups[name] for name in self.goal.groups}
        self._notes = records.RollNotes(self.connection.bucket, records.CONTROL_PLANE_ROLL)
        self._has_completed = self.connection.bucket.read(records.COMPLETED) is not None
        self._announced: set[Instance] = set()

    def run(self) -> None:
        self.close(self.run_rounds())

    def hold(self) -> None:
        """While updates are paused, only undo what an interrupted roll has left half done."""
        self.make_safe()
        self.monitor.wait_for_api(self.plan.boot_seconds)
        self._wait_for_names(
            {n for n, group in self.groups.items() if self._has_completed or group.role is Role.MASTER}
        )
        if not self._notes.groups:  # else they name the proven versions, for the roll that ends the pause
            self._notes.close()

    def close(self, facts: Facts) -> None:
        self._wait_for_names(awaited_groups(self.goal, facts))
        self.monitor.wait_for_api(self.plan.boot_seconds)
        self._notes.close()

    def _decide(self, history: steps.History) -> tuple[Facts, steps.Decision]:
        facts = observe(self.monitor, self.goal, self._notes, has_completed=self._has_completed)
        return facts, decide(self.goal, facts, history)

    def _wait(self, wait: steps.Wait, facts: Facts) -> None:
        until = self._waiting.waited + min(OBSERVE_SECONDS, self.goal.grace_seconds)
        awaited = len(wait.launching) + len(wait.booting)
        while True:
            pending = self._pending(wait)
            if report := self._waiting.check(wait.what, pending, self.plan.boot_seconds):
                raise Overdue(report)
            self._waiting.pause()
            if wait.reasons or len(pending) < awaited or self._waiting.waited >= until:
                return

    def _pending(self, wait: steps.Wait) -> dict[str, Pending]:
        present = self.connection.control_plane() if wait.launching else []
        launched = {machine.group for machine in present if machine.id not in self._history.ended}
        booting = self.connection.booting(list(wait.booting))
        booted = [machine for machine in wait.booting if str(machine) not in booting]
        return (
            self.monitor.unlaunched({name: (name in launched, 1) for name in wait.launching})
            | booting
            | (self.monitor.unready(booted) if self._has_completed else {})
            | {
                subject: Pending(reason, is_permanent=wait.is_in_vain)
                for subject, reason in wait.reasons.items()
            }
        )

    def _announce(self, machine: Instance, facts: Facts) -> None:
        if machine not in self._announced:
            self._announced.add(machine)
            self._tell_progress(facts)
            verb = "rolling it back" if self._failure else "replacing it"
            self.connection.say(f"{machine}: {verb if machine.group in self.groups else 'retiring it'}")

    def _tell_progress(self, facts: Facts) -> None:
        if not self._failure:
            left = sum(not machine.is_current for machine in facts.machines)
            self.connection.say(f"The control plane: {self._progress.text(left)}")

    def _act(self, step: steps.Step, facts: Facts) -> bool:
        if isinstance(step, steps.MachineStep) and not isinstance(step, steps.Restart):
            self._announce(step.machine, facts)
        if isinstance(step, in_place.Apply):
            self._tell_progress(facts)
        connection, fleet, ask = self.connection, self.fleet, self.connection.agents.ask
        match step:
            case steps.Resize(name, size):
                fleet.resize(name, Size(size, size, size))
            case steps.Pin(name, version):
                fleet.pin(self.groups[name].template_id, version)
            case steps.BeginTrial(name, held):
                self._notes.recall(
                    name,
                    proven=fleet.pinned_version(self.groups[name].template_id),
                    prefixes=len(fleet.prefixes(self._interface(name))),
                    **{cluster: int(cluster in held) for cluster in layout.ETCD_CLIENT_PORTS},
                )
            case steps.AwaitLaunch():
                pass
            case steps.EndTrial(name):
                self._notes.forget(name)
            case steps.LimitPrefixes(name, count):
                fleet.limit_prefixes(self._interface(name), count)
            case steps.ProvidePrefixes(name, count):
                fleet.provide_prefixes(self._interface(name), count)
            case steps.BackUp():
                return self._back_up(facts)
            case steps.RemoveMember(cluster, member_id, name, through):
                connection.say(f"etcd {cluster}: removing {name or 'a learner that never started'}")
                ask(through, requests.RemoveMember(cluster, member_id))
            case steps.ForgetEvents():
                connection.bucket.delete(layout.etcd_record("events"))
            case steps.Drain(machine):
                self._drain(machine)
            case steps.StopApi(machine):
                if machine.role in API_ROLES:
                    connection.say(f"{machine}: stopping its API server")
                ask(machine, requests.StopApi(), STOP_SECONDS)
            case steps.StopEtcd(machine):
                ask(machine, requests.StopEtcd(), STOP_SECONDS)
            case steps.Restart(machine):
                connection.say(f"{machine}: starting again what was stopped")
                ask(machine, requests.Restart(), STOP_SECONDS)
            case steps.Terminate(machine):
                fleet.terminate(machine)
            case steps.Retire(machine):
                fleet.resize(machine.group, Size(0, 0, 0))
                self.monitor.wait_until_gone([machine])
            case _:
                self._changer.act(step)
        return True

    def _interface(self, group: str) -> str:
        return str(self.groups[group].interface_id)

    def _back_up(self, facts: Facts) -> bool:
        try:
            self.connection.say(f"etcd main: backed up as {backups.back_up(self.connection, facts.survey)}")
        except OperationFailed as failure:
            self._history = replace(self._history, backup_failure=str(failure))
            return False
        return True

    def _drain(self, machine: Instance) -> None:
        try:
            self.monitor.wait_for_api(min(PATH_SECONDS, self.plan.boot_seconds))
            drain.drain(self.monitor.api, [machine], self.plan.drain_seconds, self.connection.say)
        except OperationFailed as failure:  # it has had its time, so trying again would only triple that
            raise Overdue(str(failure)) from None

    def _wait_for_names(self, groups: set[str]) -> None:
        """Wait until each API server's certificate has all the names. Only then may the DNS record move."""

        def probe() -> dict[str, Pending]:
            servers = [
                m for m in self.connection.control_plane() if m.role in API_ROLES and m.group in groups
            ]
            in_parallel(
                lambda machine: self.connection.agents.ask(machine, requests.Synchronise(), 120), servers
            )
            answers = self.connection.agents.inspect(servers)
            served = {machine: answer.api_names or [] for machine, answer in answers.items()}
            lacking = {m: set(self.plan.api_names) - set(served.get(m, [])) for m in servers}
            return {
                str(m): Pending(f"doesn't present {', '.join(sorted(n))} yet")
                for m, n in lacking.items()
                if n
            }

        self.monitor.wait("every API server to present its names", probe)
