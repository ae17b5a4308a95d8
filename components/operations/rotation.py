"""Rotates keys: it observes, has `plan.rotation` decide, acts, and observes again."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from ..plan import rotation, steps
from ..plan.quorum import Survey
from ..plan.rotation import Facts
from ..protocol import keyring, layout, nodes, requests
from ..protocol.instances import Instance
from ..protocol.trust import KINDS, Stage, Trust
from ..spec.topology import Role
from . import encryption, issuer_keys, kept_keys, records, trust_record
from .batches import in_parallel
from .errors import OperationFailed, Overdue
from .monitor import ClusterMonitor
from .pod_renewal import PodRenewal
from .replicas import ReplicaWatch
from .rounds import Rounds
from .waiting import Pending, Say, list_briefly

OBSERVE_SECONDS = 15  # while machines boot, only their statuses are read more often than this
FORGET_SECONDS = 180
STAGE_NAMES = {Stage.TRUSTED: "trusting both", Stage.USED: "using the new", Stage.DONE: "dropping the old"}


class Rotation(Rounds[Facts]):
    advice = "The rotation stopped here. Mend the cause, and `pulumi up` goes on with it."
    advances = (rotation.Record, rotation.TakeKeys)

    def __init__(self, monitor: ClusterMonitor, log_in: Callable[[Trust], None], warn: Say) -> None:
        super().__init__(monitor)
        groups = {
            name: frozenset(g.etcd) for name, g in self.plan.groups.items() if g.role is not Role.WORKER
        }
        self.goal = rotation.Goal(Trust.settled_at(self.plan.rotation), groups, frozenset(self.plan.replace))
        self._log_in, self._replicas = log_in, ReplicaWatch(monitor.api)
        self._warn = cache(warn)  # each text once

    def run(self) -> None:
        bucket, wanted = self.connection.bucket, self.goal.wanted
        if bucket.read(records.ROTATED) == wanted.to_document() and keyring.recorded_trust(bucket) == wanted:
            return
        if self.plan.is_paused:
            raise OperationFailed(
                "A rotation has not ended, and can't while updates.paused is on. Turn it off."
            )
        self.run_rounds()
        bucket.write(records.ROTATED, wanted.to_document())

    def _decide(self, history: steps.History) -> tuple[Facts, steps.Decision]:
        facts = Facts(None, (), Survey({})) if history.has_failed else self._observe()
        return facts, rotation.decide(self.goal, facts, history)

    def _observe(self) -> Facts:
        """Look at the workers only while the control plane has nothing to do, since that needs the API."""
        connection, record = self.connection, keyring.recorded_trust(self.connection.bucket)
        machines = connection.fleet.machines()
        control = trust_record.holders(connection, [m for m in machines if m.role != Role.WORKER])
        trust = rotation.latest(record, control)
        if not (trust and trust == record and all(one.has_booted and one.holds(trust) for one in control)):
            return Facts(record, control, connection.survey())
        workers = trust_record.holders(connection, [m for m in machines if m.role == Role.WORKER])
        survey = connection.survey()
        if not survey.serving:
            return Facts(record, control, survey)
        ready = {key for key, node in self.monitor.api.nodes().items() if self._works(node)}
        workers = tuple(replace(one, has_ready_node=one.instance.id in ready) for one in workers)
        is_batch_due = sum(not one.holds(trust) for one in workers) > 1
        return Facts(record, (*control, *workers), survey, self._replicas.look() if is_batch_due else None)

    def _works(self, node: dict[str, object]) -> bool:
        return nodes.is_ready(node) or not self.plan.has_pod_network

    def _wait(self, wait: steps.Wait, facts: Facts) -> None:
        until = self._waiting.waited + min(OBSERVE_SECONDS, self.plan.grace_seconds)
        while True:
            booting = self.connection.booting(list(wait.booting))
            pending = {
                **{name: Pending("launching") for name in wait.launching},
                **{str(machine): Pending("its Node is not Ready") for machine in wait.booting},
                **booting,
                **{name: Pending(why, is_permanent=wait.is_in_vain) for name, why in wait.reasons.items()},
            }
            if report := self._waiting.check(wait.what, pending, self.plan.boot_seconds):
                raise Overdue(report)
            self._waiting.pause()
            if len(booting) < len(pending) or self._waiting.waited >= until:
                return

    def _act(self, step: steps.Step, facts: Facts) -> bool:
        connection, plan = self.connection, self.plan
        match step:
            case rotation.Record(trust):
                connection.bucket.write(layout.TRUST, trust.to_document())
            case rotation.PublishKeys(trust):  # the first step of each stage
                self._log_in(trust)
                self._tell(trust)
                kept_keys.keep_secrets_keys(connection, plan.backup_places)
                if plan.publishes_issuer:
                    issuer_keys.publish(connection, trust.service_account_key)
            case rotation.TakeKeys(_, machines):
                connection.say(f"{list_briefly(list(map(str, machines)))}: taking the keys")
                in_parallel(self._ask_to_take_keys, machines)
            case rotation.AwaitIam(trust):
                if plan.publishes_issuer:
                    self._patiently(issuer_keys.await_iam, self.monitor, trust.service_account_key.new)
            case rotation.RenewPods(trust):
                self._forget_retired_keys(facts)  # first, so that pods start with their Secrets' new tokens
                self._patiently(PodRenewal(self.monitor, trust, self._warn).run)
            case rotation.RewriteSecrets(trust):
                encryption.rewrite_for_key(self.monitor, trust.secrets_key.new)
            case rotation.ForgetRetiredKeys(trust):
                self._forget_retired_keys(facts)
                PodRenewal(self.monitor, trust, self._warn).forget()
        return True

    def _tell(self, trust: Trust) -> None:
        under_way = [
            f"{kind}: {STAGE_NAMES[state.stage]}"
            for kind, state in zip(KINDS, trust.states, strict=True)
            if state.stage is not Stage.DONE
        ]
        if under_way or self._history.of(rotation.Record):
            self.connection.say(f"Rotation: {'; '.join(under_way) or STAGE_NAMES[Stage.DONE]}")

    def _ask_to_take_keys(self, machine: Instance) -> None:
        ring = partial(self.monitor.api.ring, machine) if machine.role == Role.WORKER else None
        try:
            self.connection.agents.ask(machine, requests.TakeKeys(), once_posted=ring)
        except OperationFailed as failure:
            raise OperationFailed(f"{failure} If its agent is dead, {rotation.ADVICE}.") from None

    def _forget_retired_keys(self, facts: Facts) -> None:
        master = next(machine for machine in facts.survey.answers if machine.role == Role.MASTER)
        if reissued := self.connection.agents.ask(master, requests.ForgetRetiredKeys(), FORGET_SECONDS):
            self._warn(
                f"These Secrets get new tokens, and copies stop working: {list_briefly(reissued, 20)}."
            )

    def _patiently(self, work: Callable[..., None], *arguments: object) -> None:
        try:
            work(*arguments)
        except OperationFailed as failure:  # it has had its time, so trying again would only triple that
            raise Overdue(str(failure)) from None
