"""Replaces, adds and removes etcd hosts, API servers and masters to match the plan, one at a time."""

from functools import partial

from ..protocol import layout, requests
from ..protocol.instances import Instance
from ..protocol.status import Phase
from ..render.roll_order import role_order
from ..spec.topology import API_ROLES, Role
from . import backups, records, retirement
from .batches import in_parallel
from .errors import OPERATIONAL_ERRORS, OperationFailed
from .fleet import Size
from .monitor import ClusterMonitor
from .quorum import Survey
from .waiting import Pending

ONE, NONE = Size(1, 1, 1), Size(0, 0, 0)
PATH_SECONDS = 300  # a new load balancer takes minutes to send anything on


class ControlPlaneRoll:
    def __init__(self, monitor: ClusterMonitor) -> None:
        self.monitor = monitor
        self.connection, self.plan, self.fleet = monitor.connection, monitor.plan, monitor.connection.fleet
        self.groups = {
            name: group for name, group in self.plan.groups.items() if group.role is not Role.WORKER
        }
        self._notes = records.RollNotes(self.connection.bucket, records.CONTROL_PLANE_ROLL)
        self._backed_up = False

    def run(self) -> None:
        for name, state in self.fleet.states(self.groups).items():
            if state.size != ONE:  # emptied by a roll that was then reverted
                self.fleet.resize(name, ONE)
        if self._has_come_up_before():
            self._update_running_cluster()
        else:
            self._boot_new_cluster()
        self._notes.close()

    def _has_come_up_before(self) -> bool:
        """True if the cluster has come up before, so that its machines must be replaced one at a time."""
        if self.connection.bucket.read(records.COMPLETED) is not None:
            return True
        # The first `up` may have failed for the workers alone, or before it had installed a pod network.
        self.monitor.needs_ready_nodes = False
        machines = self.connection.control_plane()
        changes = not all(map(self.monitor.is_current, machines))
        return changes and not self.monitor.pending(
            [m for m in machines if m.group in self.groups], registered=False
        )

    def _boot_new_cluster(self) -> None:
        """Boot a new cluster's control plane all at once; there is no data to protect yet.

        API-server nodes are waited for later, together with the workers.
        """
        for group in self.groups.values():
            self.fleet.pin(group.template_id, group.template_version)
        for machine in self.connection.control_plane():
            if machine.group in self.groups and not self.monitor.is_current(machine):
                self._terminate(machine)
        for name in self.groups:
            self._wait_for_successor(name)
        founders = [name for name, group in self.groups.items() if group.role is not Role.API_SERVER]
        self.monitor.wait_for(founders, "the control plane to boot", registered=False)
        self.monitor.wait_for_api(self.plan.boot_seconds)
        if any(machine.group not in self.groups for machine in self.connection.control_plane()):
            self._retire_departing()

    def _update_running_cluster(self) -> None:
        survey = self.connection.survey()
        if survey.serving:
            self.monitor.wait_for_api(min(PATH_SECONDS, self.plan.boot_seconds))
        self._restart_halted(survey)
        self._replace_idle(survey)
        for role in role_order(self._masters_gain_etcd(survey)):
            self._roll([name for name, group in self.groups.items() if group.role is role])
        self._retire_departing()
        self._wait_for_names()
        self.monitor.wait_for_api(self.plan.boot_seconds)

    def _is_outdated(self, machine: Instance) -> bool:
        return machine.group in self.groups and not self.monitor.is_current(machine)

    def _masters_gain_etcd(self, survey: Survey) -> bool:
        return any(
            set(self.groups[machine.group].etcd) - answer.etcd.keys()
            for machine, answer in survey.answers.items()
            if machine.role == Role.MASTER and self._is_outdated(machine)
        )

    def _restart_halted(self, survey: Survey) -> None:
        for machine in survey.answers:
            status = self.connection.agents.status(machine) if self.monitor.is_current(machine) else None
            if status and status.phase == Phase.HALTED:
                self.connection.say(f"{machine}: starting again what an interrupted roll stopped")
                self.connection.agents.ask(machine, requests.Restart())

    def _replace_idle(self, survey: Survey) -> None:
        """If the API is down, replace together the outdated machines that neither it nor etcd depends on.

        One by one they might never come up, since one may need another to boot.
        """
        idle = [m for m in self.connection.control_plane() if self._is_outdated(m) and survey.is_idle(m)]
        if len(idle) > 1 and not survey.serving and not retirement.missing_answers(self.monitor, survey):
            for machine in idle:
                group = self.groups[machine.group]
                self.fleet.pin(group.template_id, group.template_version)
                self._terminate(machine)
            for machine in idle:
                self._wait_for_successor(machine.group)

    def _roll(self, names: list[str]) -> None:
        while True:
            machines = {m.group: m for m in self.connection.control_plane() if m.group in names}
            outdated = list(filter(self._is_outdated, machines.values()))
            survey = self.connection.survey() if outdated else Survey({})
            next_machine = min(outdated, key=partial(self._replacement_order, survey), default=None)
            if next_machine and not survey.is_healthy(next_machine):
                self._replace(next_machine, survey)
            elif self._wait_for_current([name for name in names if name not in {m.group for m in outdated}]):
                continue
            elif next_machine:
                self._replace(next_machine, survey)
            else:
                return

    def _replacement_order(self, survey: Survey, machine: Instance) -> tuple[bool, ...]:
        """Sort key: machines that are safe to stop come first, of those the broken ones, and leaders last."""
        needed = bool(retirement.objections(self.plan, survey, machine))
        return (
            needed,
            survey.is_healthy(machine),
            *(view.leader == machine.group for view in survey.clusters),
        )

    def _wait_for_current(self, names: list[str]) -> bool:
        """Wait for groups whose machines need no replacing. Return True if one had to launch a machine first.

        That machine may be outdated, so the caller must then list the machines again.
        """
        present = {machine.group: machine for machine in self.connection.control_plane()}
        if absent := [name for name in names if name not in present]:
            for name in absent:
                self.fleet.pin(self.groups[name].template_id, self.groups[name].template_version)

            def probe() -> dict[str, Pending]:
                launched = {machine.group for machine in self.connection.control_plane()}
                return {
                    n: Pending(self.fleet.launch_problem(n) or "launching")
                    for n in absent
                    if n not in launched
                }

            self.monitor.wait("the control plane's groups to launch", probe)
            return True
        for name in names:
            self._provide_prefixes(name)
        if names:
            self.monitor.wait_for(names, f"{', '.join(names)} to be up")
        for name in names:
            self.fleet.pin(self.groups[name].template_id, self.groups[name].template_version)
            self._notes.forget(name)
        return False

    def _replace(self, machine: Instance, survey: Survey) -> None:
        name, group = machine.group, self.groups[machine.group]
        self._back_up(survey)
        self.connection.say(f"{machine}: replacing it")
        before = self._notes.recall(
            name,
            proven=self.fleet.pinned_version(group.template_id),
            prefixes=len(self.fleet.prefixes(str(group.interface_id))),
        )
        retirement.take_out_of_service(self.monitor, self.plan, machine)
        try:
            self.fleet.pin(group.template_id, group.template_version)
            self._terminate(machine)
            self._wait_for_successor(name)
            # If this run ends now, the group must replace a dead machine with the version known to work.
            self.fleet.pin(group.template_id, before["proven"])
            self.monitor.wait_for([name], f"the new {name} to be up")
        except OPERATIONAL_ERRORS as failure:
            self.fleet.pin(group.template_id, before["proven"])
            held = list(survey.answers[machine].etcd) if machine in survey.answers else group.etcd
            try:
                outcome = self._roll_back(name, held, **before)
            except OPERATIONAL_ERRORS as second:
                outcome = f"{name} could not be rolled back either: {second}"
            advice = "The roll stopped here. Fix or revert the config, and run `pulumi up` again."
            raise OperationFailed(f"{failure}\n{outcome}\n{advice}") from None
        self.fleet.pin(group.template_id, group.template_version)
        self._notes.forget(name)

    def _roll_back(self, name: str, held: list[str], proven: int, prefixes: int) -> str:
        """Terminate a new machine that failed, so that its group launches the last version that worked."""
        group, survey = self.groups[name], self.connection.survey()
        # The proven version runs only the etcd members that it `held`: any other must leave first.
        as_it_was = self.plan.groups | {name: group.model_copy(update={"etcd": held})}
        plan = self.plan.model_copy(update={"groups": as_it_was})
        failed = list(filter(self.monitor.is_current, self.fleet.state(name).machines))
        if proven == group.template_version or not failed or retirement.objections(plan, survey, failed[0]):
            return f"{name} is left as it is."
        retirement.take_out_of_service(self.monitor, plan, failed[0])
        self.fleet.limit_prefixes(str(group.interface_id), prefixes)
        self.fleet.terminate(failed[0])
        if prefixes > group.prefix_count:

            def probe() -> dict[str, Pending]:
                launched = set(self.fleet.state(name).machines) - set(failed)
                return {} if launched else {name: Pending("launching")}

            self.monitor.wait(f"{name} to launch its former version", probe)
            self.fleet.provide_prefixes(str(group.interface_id), prefixes)
        return f"{name} is going back to the version it had."

    def _terminate(self, machine: Instance) -> None:
        """Terminate a machine, after removing the IP prefixes that its successor's type may not support."""
        group = self.groups[machine.group]
        self.fleet.limit_prefixes(str(group.interface_id), group.prefix_count)
        self.fleet.terminate(machine)

    def _wait_for_successor(self, name: str) -> None:
        self.monitor.wait_for_launch(name)
        self._provide_prefixes(name)

    def _provide_prefixes(self, name: str) -> None:
        group = self.groups[name]
        if group.prefix_count:
            self.fleet.provide_prefixes(str(group.interface_id), group.prefix_count)

    def _back_up(self, survey: Survey) -> None:
        if not self._backed_up and survey.etcd("main").healthy:
            self.connection.say(f"etcd main: backed up as {backups.back_up(self.connection, survey)}")
            self._backed_up = True

    def _retire_departing(self) -> None:
        """Shut down the machines, and remove the etcd members, that the plan no longer has."""
        while departing := [m for m in self.connection.control_plane() if m.group not in self.groups]:
            survey = self.connection.survey()
            leaders = [view.leader for view in survey.clusters]
            machine = min(
                departing, key=lambda m: (survey.is_healthy(m), m.role not in API_ROLES, m.group in leaders)
            )
            self._back_up(survey)
            self.connection.say(f"{machine}: retiring it")
            retirement.take_out_of_service(self.monitor, self.plan, machine)
            self.fleet.resize(machine.group, NONE)
            self.monitor.wait_until_gone([machine])
        survey = self.connection.survey()
        for view in survey.clusters:
            if wanted := self.plan.etcd_members(view.cluster):
                retirement.remove_members(self.monitor, survey, view, set(view.members.values()) - wanted)
            else:
                # Without its record, the cluster starts empty if it is ever turned on again.
                self.connection.bucket.delete(layout.etcd_record(view.cluster))

    def _wait_for_names(self) -> None:
        """Wait until each API server's certificate has all the names. Only then may the DNS record move."""

        def probe() -> dict[str, Pending]:
            servers = [machine for machine in self.connection.control_plane() if machine.role in API_ROLES]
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
