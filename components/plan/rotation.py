"""Plans a rotation of keys: trust both generations, use the new one, drop the old one.

Machines that are one stage apart work together. So the bucket's record goes to the next stage only when
every machine that works has been seen to hold the present one.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice

from ..protocol.instances import Instance
from ..protocol.trust import KeyState, Stage, Trust
from .changing_workers import GROWTH, RESTARTED_SHARE, apart
from .group_facts import Replicas
from .quorum import Survey
from .steps import MOST_TRIES, Decision, Done, History, Step, Stop, Wait

ADVICE = "reboot it, or name it in `replace`"


@dataclass(frozen=True)
class Goal:
    wanted: Trust
    groups: Mapping[str, frozenset[str]]  # of the control plane, with the etcd clusters that each holds
    named: Set[str] = frozenset()  # the instances in `replace`, which the roll of their group will end


@dataclass(frozen=True)
class Holder:
    """A machine, and the keys that it holds."""

    instance: Instance
    trust: Trust | None  # None if it has not said
    has_booted: bool = False
    has_ready_node: bool = False
    can_rotate: bool = True  # its agent is new enough

    def holds(self, trust: Trust) -> bool:
        role = self.instance.role
        return self.trust is not None and self.trust.merged(trust).for_role(role) == self.trust.for_role(role)


@dataclass(frozen=True)
class Facts:
    record: Trust | None
    machines: tuple[Holder, ...]
    survey: Survey
    replicas: Replicas | None = field(default=None, compare=False)


@dataclass(frozen=True)
class AtStage(Step):
    trust: Trust


class Record(AtStage):
    """Write the bucket's record, from which machines take their keys."""


class PublishKeys(AtStage):
    """Publish the trusted service-account keys for IAM, and put the Secrets keys beside the backups."""


class AwaitIam(AtStage):
    """Wait until IAM takes a token that the new key has signed."""


class RenewPods(AtStage):
    """Restart the pods that began before the new CA was trusted, or the new service-account key used."""


class RewriteSecrets(AtStage):
    pass


class ForgetRetiredKeys(AtStage):
    pass


@dataclass(frozen=True)
class TakeKeys(AtStage):
    machines: tuple[Instance, ...]


def latest(record: Trust | None, machines: tuple[Holder, ...]) -> Trust | None:
    """Return the furthest state that the record or any machine has, or None if nothing tells.

    Only the control plane's word counts, since a worker that a pod has taken over can say anything.
    """
    said = [one.trust for one in machines if one.instance.role != "worker"]
    known = [trust for trust in (record, *said) if trust]
    return reduce(Trust.merged, known) if known else None


def decide(goal: Goal, facts: Facts, history: History) -> Decision:
    if history.has_failed:
        return Stop(("Every machine that is up holds keys that work with the others'.",))
    trust = latest(facts.record, facts.machines)
    if trust is None:
        return Wait("a machine of the control plane to say which keys it holds", reasons={"all": ADVICE})
    if trust != facts.record:
        return [Record(trust)]
    machines = [one for one in facts.machines if one.instance.id not in goal.named]
    if old := [one for one in machines if not one.can_rotate]:
        reason = "its agent is too old to rotate keys. Name it in `replace`"
        return Wait("every agent", reasons={str(one.instance): reason for one in old}, is_in_vain=True)
    return (
        history.once(PublishKeys(trust))
        or _on_control_plane(goal, facts, history, trust)
        or _on_workers([one for one in machines if one.instance.role == "worker"], facts, history, trust)
        or _end_stage(goal, history, trust)
    )


def following(trust: Trust, wanted: Trust) -> Trust:
    """Return the next state. The CAs switch after the other keys, so that pods restart only once."""
    if trust.is_settled:
        pairs = zip(trust.states, wanted.states, strict=True)
        return Trust(*(KeyState(to.new, Stage.TRUSTED, now.new) if to > now else now for now, to in pairs))
    authorities, *others = (
        state.at(Stage.USED) if state.stage is Stage.TRUSTED else state for state in trust.states
    )
    if (switched := Trust(trust.authorities, *others)) != trust:
        return switched
    if authorities != trust.authorities:
        return replace(trust, authorities=authorities)
    return Trust(*(state.at(Stage.DONE) for state in trust.states))


def _on_control_plane(goal: Goal, facts: Facts, history: History, trust: Trust) -> list[Step] | Wait:
    """Have one machine take the keys, and only while all are well: it may restart etcd and its API server."""
    survey, machines = facts.survey, [one for one in facts.machines if one.instance.group in goal.groups]
    launching = tuple(sorted(goal.groups.keys() - {one.instance.group for one in machines}))
    booting = tuple(one.instance for one in machines if not one.has_booted)
    unwell = {
        str(one.instance): f"its agent, its etcd member or its API server doesn't answer: {ADVICE}"
        for one in machines
        if one.has_booted and not _is_well(goal, survey, one.instance)
    }
    if launching or booting or unwell:
        return Wait(
            f"the control plane to be up. If a machine stays down, {ADVICE}", launching, booting, unwell
        )

    def rank(machine: Instance) -> tuple[int, bool, bool]:
        """API-server nodes need the masters' signature, and a leader's restart is the one that shows."""
        is_leader = any(view.leader == machine.group for view in survey.clusters)
        return _asked(history, trust).count(machine), machine.role == "api-server", is_leader

    behind = [one.instance for one in machines if not one.holds(trust)]
    return _take(history, trust, [min(behind, key=rank)]) if behind else []


def _is_well(goal: Goal, survey: Survey, machine: Instance) -> bool:
    votes = all(machine.group in survey.etcd(cluster).healthy for cluster in goal.groups[machine.group])
    return votes and survey.is_healthy(machine)


def _on_workers(workers: list[Holder], facts: Facts, history: History, trust: Trust) -> list[Step] | Wait:
    """Have one worker take the keys, and then batches. One that is down catches up when it is back."""
    asked = set(_asked(history, trust))
    late = [
        one.instance
        for one in workers
        if (one.instance in asked or (one.has_ready_node and one.trust))
        and not (one.has_booted and one.has_ready_node)
    ]
    if late:
        return Wait(f"workers to be up. If one stays down, {ADVICE}", booting=tuple(late))
    if not (due := [one for one in workers if one.has_ready_node and not one.holds(trust)]):
        return []
    done = sum(one.has_ready_node and one.holds(trust) for one in workers)
    most = max(1, min(GROWTH * done, int(RESTARTED_SHARE * len(workers))))
    return _take(history, trust, list(islice(apart([one.instance for one in due], facts.replicas), most)))


def _asked(history: History, trust: Trust) -> list[Instance]:
    return [machine for step in history.of(TakeKeys) if step.trust == trust for machine in step.machines]


def _take(history: History, trust: Trust, machines: list[Instance]) -> list[Step] | Wait:
    if worn := [machine for machine in machines if _asked(history, trust).count(machine) >= MOST_TRIES]:
        reasons = {
            str(machine): f"{MOST_TRIES} tries have not given it the keys: {ADVICE}" for machine in worn
        }
        return Wait("machines to take the keys", reasons=reasons, is_in_vain=True)
    return [TakeKeys(trust, tuple(machines))]


def _end_stage(goal: Goal, history: History, trust: Trust) -> Decision:
    """Do what must come before the next stage, one thing at a time, and then begin that."""
    after = following(trust, goal.wanted)
    if after == trust:
        return history.once(ForgetRetiredKeys(trust)) or Done()

    def reaches(stage: Stage) -> list[bool]:
        return [
            old != new and new.stage is stage for old, new in zip(trust.states, after.states, strict=True)
        ]

    switches_authorities, switches_accounts, _ = reaches(Stage.USED)
    _, drops_accounts, drops_secrets = reaches(Stage.DONE)
    needs: list[tuple[bool, Step]] = [
        (switches_accounts, AwaitIam(trust)),
        (switches_authorities or drops_accounts, RenewPods(trust)),
        (drops_secrets, RewriteSecrets(trust)),
    ]
    return [next((step for is_due, step in needs if is_due and step not in history.steps), Record(after))]
