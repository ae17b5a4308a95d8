"""What a user does around a rotation of keys, and a model of the pods and Secrets that hold them."""

from functools import partial, reduce
from itertools import combinations

from pulumi_keelson.operations import records, trust_record
from pulumi_keelson.operations.control_plane_roll import ControlPlaneRoll
from pulumi_keelson.operations.node_roll import NodeRoll
from pulumi_keelson.operations.rotation import Rotation
from pulumi_keelson.plan import rotation, steps
from pulumi_keelson.protocol import keyring, layout
from pulumi_keelson.protocol.kube_api import ApiFailure
from pulumi_keelson.protocol.trust import KINDS, Trust
from pulumi_keelson.spec.topology import Role
from tests.faults.states import States
from tests.faults.stories import ADVICE, PATIENCE, Story
from tests.operations import updates

# What is outside the machines. It is kept in the bucket, which a saved state holds.
OUTSIDE = "model/outside.json"
AT_FIRST = {"podsTrust": [0], "podsToken": 0, "secrets": [0], "iam": [0], "published": [0], "kept": [0]}


class ModelledRotation(Rotation):
    """The real one, but for the steps that work on pods, Secrets and IAM."""

    def _observe(self):
        self.connection.agents.world.has_looked = True  # it asks no group, which is what a roll's look is
        return super()._observe()

    def _act(self, step, facts):
        world = self.connection.agents.world
        if isinstance(step, rotation.Record) and not (world.is_excused or _has_lost_its_place(world)):
            left = [m for m in _working(world) if step.trust.locks_out(m.memory.trust, m.instance.role)]
            assert not left, f"a stage began that locks out {left[0].instance.id}"
        if isinstance(step, rotation.Record | rotation.TakeKeys):
            return super()._act(step, facts)
        self.connection.lease.check()
        if not isinstance(step, rotation.PublishKeys | rotation.AwaitIam):
            world.api.send("GET", "/readyz")
        world.change(_carry_out, world, step)
        return True


def _carry_out(world, step):
    outside, servers = world.bucket.read(OUTSIDE), [one.memory.trust for one in _servers(world)]
    if not servers and isinstance(step, rotation.RenewPods | rotation.RewriteSecrets):
        raise ApiFailure("no API server answers", None)
    match step:
        case rotation.PublishKeys(trust):
            outside["published"] = trust.service_account_key.trusted
            outside["kept"] = sorted({*outside["kept"], trust.secrets_key.new})
        case rotation.AwaitIam():
            outside["iam"] = outside["published"]
        case rotation.RenewPods():  # each may get its files from the API server that is furthest behind
            outside["podsTrust"] = min(one.authorities for one in servers).trusted
            outside["podsToken"] = min(one.service_account_key.used for one in servers)
        case rotation.RewriteSecrets():
            outside["secrets"] = sorted({one.secrets_key.used for one in servers})
    world.bucket.write(OUTSIDE, outside)


def _working(world):
    return [m for m in world.machines.values() if m.phase == "ready" and world.is_reachable(m)]


def _servers(world):
    return [machine for machine in world.machines.values() if world.serves(machine)]


class RotationStates(States):
    def _save_roll(self):
        roll = self.story.roll
        if not hasattr(roll, "number"):
            roll.number = self._roll_numbers.setdefault(repr(roll.goal), len(self._rolls))
            self._rolls += [(roll, self.story.planned)] * (roll.number == len(self._rolls))
        # The planner looks back only at the stage that it is in.
        stage = next((step.trust for step in reversed(roll._history.steps)), None)
        taken = tuple(sorted((step for step in roll._history.steps if step.trust == stage), key=repr))
        failure = roll._failure and " ".join(["failed.", *(one for one in ADVICE if one in roll._failure)])
        return roll.number, self._values.of(taken), roll._errors, failure, roll._waiting.waited

    def _load_roll(self, saved):
        number, taken, errors, failure, waited = saved
        roll, self.story.planned = self._rolls[number]
        self.story.roll, roll.fleet, roll._replicas._until = roll, self.world.connection.fleet, 0
        roll._history = steps.History(self._values.things[taken], has_failed=bool(failure))
        roll._errors, roll._failure, roll._waiting._started = errors, failure, self.world.clock.now - waited


class KeysRotated(Story):
    """The counters can't go down, so a user who reverts is refused, and then goes on."""

    states = RotationStates

    def prepare(self):
        super().prepare()
        self.configs["reverted"] = self.configs["resumed"]
        self.world.bucket.write(OUTSIDE, AT_FIRST)
        trust_record.mend(self.world.connection, self.wanted)
        self.world.has_rotation = True
        self.world.watch = self.check_promises

    def end_run(self, **changes):
        if self.chapter.config == "changed":
            changes.pop("config", None)
        super().end_run(**changes)

    def changed_again(self, config):
        return config | {"rotation": {kind: 2 * count for kind, count in config["rotation"].items()}}

    @property
    def wanted(self):
        return Trust.settled_at(self.config["rotation"])

    def monitor(self, planned):
        counters = dict.fromkeys(KINDS, 0) | self.config["rotation"]
        named = sorted(self.chapter.named)
        return updates.monitor_of(
            self.world, planned, boot_seconds=PATIENCE, replace=named, rotation=counters
        )

    def work(self):
        if self.roll is None:
            self.planned = updates.provision(self.world, self.config)
            trust_record.mend(self.world.connection, self.wanted)
            self.world.tick()
            hosts = {name: group for name, group in self.planned.items() if group.role is not Role.WORKER}
            if self.chapter.stage == "calm":  # its own stories try it with faults
                ControlPlaneRoll(self.monitor(hosts)).run()
            self.roll = ModelledRotation(self.monitor(hosts), lambda trust: None, len)
            return False
        if has_ended := self.roll.run_round() is not None:
            self.world.connection.bucket.write(records.ROTATED, self.wanted.to_document())
        self.check_promises()
        return has_ended

    def check_promises(self):
        world = self.world
        if world.is_excused or _has_lost_its_place(world):
            return
        outside = world.bucket.read(OUTSIDE)
        for one, other in combinations(_working(world), 2):
            role = min(one.instance.role, other.instance.role, key=lambda r: len(Trust().for_role(r)))
            assert not one.memory.trust.locks_out(other.memory.trust, role), (
                f"{one.instance.id} and {other.instance.id} can't work together"
            )
        for held in (machine.memory.trust for machine in _servers(world)):
            assert held.authorities.used in outside["podsTrust"], "pods don't trust an API server"
            assert outside["podsToken"] in held.service_account_key.trusted, "the pods' tokens are refused"
            signer = held.service_account_key.used
            assert signer in outside["iam"] and signer in outside["published"], "IAM refuses new tokens"
            writers = (other.memory.trust.secrets_key.used for other in _servers(world))
            assert max(writers) <= held.secrets_key.new, "an API server can't read another's Secrets"
            assert held.secrets_key.used in outside["kept"], "a backup needs a key that isn't beside it"

    def check_healing(self):
        pass

    def check_goal(self):
        world, wanted = self.world, self.wanted
        NodeRoll(self.monitor(self.planned)).run({})
        updates.assert_converged(world, self.planned)
        assert keyring.recorded_trust(world.bucket) == wanted
        for machine in world.machines.values():
            role = machine.instance.role
            assert machine.memory.trust.for_role(role) == wanted.for_role(role), f"{role} holds other keys"
        assert world.bucket.read(OUTSIDE)["secrets"] == [wanted.secrets_key.new], "a Secret has an old key"


def _has_lost_its_place(world):
    """True once the record and all of the control plane have forgotten a stage. It must still end well."""
    outside = world.bucket.read(OUTSIDE)
    held = [m.memory.trust for m in world.machines.values() if m.instance.role != "worker"]
    known = reduce(Trust.merged, filter(None, [keyring.recorded_trust(world.bucket), *held]), Trust())
    if "before" in outside and known.merged(Trust.from_document(outside["before"])) != known:
        world.troubles.add("notes lost")
    return "notes lost" in world.troubles


def _spoil_record(spoil, world):
    if record := world.bucket.read(layout.TRUST):
        world.bucket.write(OUTSIDE, {"before": record} | world.bucket.read(OUTSIDE))
        spoil(world.bucket)


OF_RECORD = {
    "rotation's record lost": partial(_spoil_record, lambda bucket: bucket.delete(layout.TRUST)),
    "rotation's record old": partial(
        _spoil_record, lambda bucket: bucket.write(layout.TRUST, Trust().to_document())
    ),
}
