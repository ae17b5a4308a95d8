"""What a user does around an operation: run it, run it again after a kill, and mend things when it stops.

Once the faults have ended, `up` must reach the goal, or name a command after which it does.
"""

from dataclasses import dataclass, field, replace
from itertools import count

from pulumi_keelson.operations import restore
from pulumi_keelson.operations.control_plane_roll import ControlPlaneRoll
from pulumi_keelson.operations.errors import OPERATIONAL_ERRORS
from pulumi_keelson.operations.node_roll import NodeRoll
from pulumi_keelson.protocol import lease
from pulumi_keelson.protocol.bucket import Bucket
from pulumi_keelson.spec.topology import Role
from tests.agent.fakes import S3, merge_patched
from tests.faults.world import FaultyWorld
from tests.operations import updates
from tests.operations.simulated_etcd import BACKUP
from tests.operations.simulation import Killed
from tests.operations.test_control_plane_roll import members

PATIENCE = 4  # ticks
ADVICE = ("`etcd.events.enabled` off", "keelson etcd restore", "name it in `replace`")


@dataclass(frozen=True)
class Chapter:
    """Where a story stands between two of its steps."""

    config: str = "resumed"  # or reverted, or changed
    stage: str = "troubled"  # then stopped or ended, then calm, then over
    named: frozenset = frozenset()  # the machines in `replace`
    tries: int = 0  # runs that may yet fail, since each has named a way out


@dataclass
class Operation:
    story: type
    before: dict
    after: dict
    faults: dict = field(repr=False)
    replaces: tuple = ()  # the groups whose machines are named in `replace`


class Story:
    """One operation on one cluster. Each `step` is a round of the roll, or what the user does next."""

    def __init__(self, clock, operation):
        self.operation, self.world, self.roll, self.planned = operation, FaultyWorld(clock), None, None
        self.chapter, self.leases = Chapter(), None
        self.configs = {"resumed": operation.after, "reverted": operation.before}
        self.configs["changed"] = self.changed_again(operation.after)
        self.new_operator()
        self.prepare()
        self.world.seen = None
        self.world.has_backup = False

    def prepare(self):
        world, configs = self.world, (self.operation.before, self.operation.after)
        world.is_restoring = True  # nothing is promised until the cluster stands
        updates.up(world, self.operation.before)
        world.etcd.back_up(BACKUP)
        world.is_restoring, self.first_groups = False, set(world.groups)
        world.may_pause = {c for c in ("main", "events") if min(members(one, c) for one in configs) <= 1}
        if min(one["masters"]["count"] + one["apiServers"]["count"] for one in configs) == 1:
            world.may_pause.add("api")
        named = frozenset(m.instance.id for name in self.operation.replaces for m in world.of(name))
        world.troubles |= {("named", key) for key in named}
        self.chapter = Chapter(named=named)

    def changed_again(self, config):
        if "updates" in config:
            return merge_patched(config, {"masters": {"kubelet": {"kubeAPIBurst": 200}}})
        return merge_patched(config, {"masters": {"generation": 2}})

    def new_operator(self):
        if self.leases is None or self.world.is_overtaken:
            self.leases = lease.Lease(Bucket(S3(), "lease"), len)
            self.leases._take("the operator")
            self.leases._users = 1
        self.world.connect(self.leases)

    @property
    def is_open_to_faults(self):
        return self.chapter.stage == "troubled"

    @property
    def choices(self):
        """How many things the user might do next. After a stop, a hung machine is rebooted or named."""
        return {"over": 0, "stopped": 2 if self.world.hung else 1}.get(self.chapter.stage, 1)

    def step(self, choice=0):
        if self.chapter.stage in ("stopped", "ended"):
            self.mend(names_hung_machines=choice == 1)
            return
        try:
            while not (is_done := self.work()) and self.world.is_overtaken:
                pass
        except Killed as kill:
            self.world.thaw_view()  # the next run waits out the lease, which outlasts a stale read
            self.end_run(config=kill.args[0])
        except OPERATIONAL_ERRORS as failure:
            if self.world.is_overtaken:  # the second operator's run follows
                self.end_run()
            else:
                self.after_failure(str(failure))
        else:
            if is_done:
                self.after_success()

    def end_run(self, **changes):
        self.roll, self.chapter = None, replace(self.chapter, **changes)
        self.new_operator()

    def mend(self, names_hung_machines):
        world = self.world
        world.heal(reboots=not names_hung_machines)
        hung = world.hung
        world.troubles |= {("named", key) for key in hung | self.chapter.named}
        config = "reverted" if self.is_broken else self.chapter.config
        self.chapter = Chapter(config, "calm", self.chapter.named | hung, tries=len(hung) + 1)

    @property
    def config(self):
        return self.configs[self.chapter.config]

    @property
    def is_broken(self):
        return updates.is_broken(self.config, self.config["masters"])

    def monitor(self, planned):
        return updates.monitor_of(
            self.world, planned, boot_seconds=PATIENCE, replace=sorted(self.chapter.named)
        )

    def work(self):
        """Take one round of the control plane's roll, and return True if it has ended well."""
        if self.roll is None:
            self.planned = updates.provision(self.world, self.config)
            self.world.tick()
            restore.refuse_during_restore(self.world.connection)
            planned = {name: group for name, group in self.planned.items() if group.role is not Role.WORKER}
            self.roll = ControlPlaneRoll(self.monitor(planned))
        elif facts := self.run_round():
            self.roll.close(facts)
            return True
        return False

    def run_round(self):
        """Take a round. If it only waits, no group that has its machines may be set to a broken version."""
        world, roll = self.world, self.roll
        full = [
            name
            for name in self.first_groups & world.groups.keys()
            if len(world.of(name)) >= world.groups[name].size.desired
        ]
        before, can_know = (
            (roll._history, roll._errors),
            not (world.stale or world.schedule or "notes lost" in world.troubles),
        )
        facts = roll.run_round()
        if can_know and (roll._history, roll._errors) == before:
            assert not any(world.groups[name].launches.is_broken for name in full), (
                "a group may heal with a broken version"
            )
        return facts

    def after_success(self):
        world, planned = self.world, self.planned
        for cluster, voters in world.voters.items():
            wanted = {name for name, group in planned.items() if cluster in group.etcd}
            assert world.is_excused or voters <= wanted or not wanted, (
                f"a member of etcd {cluster} was left behind"
            )
        if self.chapter.stage == "calm":
            self.check_goal()
        elif not world.is_excused:
            updates.delete_dropped(world, planned)
        self.end_run(stage="over" if self.chapter.stage == "calm" else "ended")

    def check_goal(self):
        world = self.world
        NodeRoll(self.monitor(self.planned)).run({})
        assert not any(map(world.of, world.groups.keys() - self.planned.keys())), (
            "a dropped machine still runs"
        )
        updates.delete_dropped(world, self.planned)
        updates.assert_converged(world, self.planned)

    def after_failure(self, report):
        if self.chapter.stage == "troubled":
            if (
                "could not be rolled back" not in report
                and "notes lost" not in self.world.troubles
                and self.roll
            ):
                self.check_healing()
            self.end_run(stage="stopped")
            return
        assert self.chapter.tries, f"with no fault left, `up` fails again and again:\n{report}"
        self.end_run(tries=self.chapter.tries - 1)
        self.take_way_out(report)

    def check_healing(self):
        for name in self.first_groups & self.world.groups.keys():
            group = self.world.groups[name]
            assert not group.launches.is_broken, f"{name} would heal with a broken version"
            if all(machine.version == group.launches for machine in self.world.of(name)):
                assert len(group.prefixes) >= group.launches.prefixes, f"{name} has too few prefixes to heal"

    def take_way_out(self, report):
        """Do what the report says, which must fit what is wrong."""
        world = self.world
        dropped = world.voters["main"] - {
            name for name, group in self.planned.items() if "main" in group.etcd
        }
        if not world.etcd.has_data("main"):
            assert "keelson etcd restore" in report, f"etcd's data is lost:\n{report}"
            world.settle()
            self.restore(BACKUP)
        elif world.hung:
            assert "name it in `replace`" in report, f"a machine hangs:\n{report}"
        elif "events" in world.voters and not world.etcd.has_data("events"):
            assert "`etcd.events.enabled` off" in report, f"events are lost:\n{report}"
            updates.up(world, merge_patched(self.config, {"etcd": {"events": None}}))
        else:
            assert dropped and "keeps that member" in report, f"with no fault left, `up` fails:\n{report}"
            updates.up(world, self.configs["resumed" if self.chapter.config == "reverted" else "reverted"])
        self.end_run()

    def restore(self, name):
        world = self.world
        restore.secrets, world.is_restoring = Generations(world), True
        try:
            restore.restore(world.connection, name or restore.default_backup(world.connection).name, PATIENCE)
        finally:
            restore.secrets, world.is_restoring = Generations.real, False


class Generations:
    """Stands in for `secrets`, so that histories which end alike have equal states."""

    real = restore.secrets

    def __init__(self, world):
        self.first, self.numbers = world.etcd.unused_generation(), count()

    def token_hex(self, length):
        return self.first + "'" * next(self.numbers)


class Founding(Story):
    """The first `up`. Nothing is promised of a cluster that has no data yet."""

    def prepare(self):
        self.first_groups, self.world.is_restoring = set(), True

    def check_goal(self):
        self.world.is_restoring = False
        super().check_goal()

    def take_way_out(self, report):
        self.world.etcd.back_up(BACKUP)
        super().take_way_out(report)
