"""A simulated cluster in which faults strike at chosen moments, and which holds the roll to its promises."""

from contextlib import contextmanager
from functools import partial

from pulumi_keelson.operations import records
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.protocol.kube_api import ApiFailure
from tests.agent.fakes import aws_error
from tests.operations.simulation import Agents, Killed, World


class FaultyWorld(World):
    def __init__(self, clock):
        super().__init__(clock)
        self.connection.agents = FaultyAgents(self)
        self.schedule, self.moment = [], 0
        self.may_pause = set()  # the etcd clusters that have, or are to have, a single member
        self.backups, self.is_excused = 0, False
        self.silent, self.hung, self.troubles = set(), set(), set()
        self.last_answers = {}
        for name in ("describe_instances", "describe_launch_templates"):
            setattr(self.aws, name, partial(self._read, name, getattr(self.aws, name)))
        for name in ("update_auto_scaling_group", "terminate_instance_in_auto_scaling_group"):
            setattr(self.aws, name, partial(self.call, getattr(self.aws, name)))
        self.aws.modify_launch_template = partial(self.call, self.aws.modify_launch_template)
        self.server.send = partial(self._send, self.server.send)

    def strike(self):
        """A moment passes: the roll is about to change something, or has slept."""
        self.moment += 1
        while self.schedule and self.schedule[0][0] <= self.moment:
            # No check can allow for what happens between the last look and the step that follows at once.
            self.is_excused = True
            FAULTS[self.schedule.pop(0)[1]](self)

    def act(self):
        self.strike()

    def tick(self):
        self.strike()
        super().tick()
        self.is_excused = False

    def may_launch(self):
        return "no capacity" not in self.troubles

    def _boot(self, machine):
        if machine.instance.id not in self.hung:
            super()._boot(machine)

    def terminate(self, machine):
        name = machine.instance.group
        if name in self.healthy("main") and not machine.version.is_broken:
            assert self.backups or self.is_excused, f"{name} was terminated with no backup"
        with self.keeping_quorum(f"terminating {name}"):
            super().terminate(machine)

    @contextmanager
    def keeping_quorum(self, what):
        lasting = [c for c, voters in self.voters.items() if c not in self.may_pause or len(voters) > 2]
        had = list(filter(self.healthy, lasting))
        yield
        assert self.is_excused or all(map(self.healthy, had)), f"{what} took a quorum away"

    def comes_true(self, trouble):
        """True once, if this trouble is waiting to happen."""
        is_due = trouble in self.troubles
        self.troubles.discard(trouble)
        return is_due

    def call(self, real, *arguments, **options):
        if self.comes_true("throttled"):
            raise aws_error("Throttling")
        answer = real(*arguments, **options)
        if self.comes_true("lost reply"):
            raise aws_error("RequestTimeout")
        return answer

    def _read(self, name, real, **query):
        key = (name, repr(query))
        if not (key in self.last_answers and self.comes_true(f"stale {name}")):
            self.last_answers[key] = real(**query)
        return self.last_answers[key]

    def _send(self, real, method, *rest):
        if "no path to the API" in self.troubles:
            raise ApiFailure("no route", None)
        answer = real(method, *rest)
        self.is_excused &= method == "GET"  # a drain takes minutes
        return answer

    def heal(self):
        self.schedule, self.silent, self.troubles = [], set(), set()
        for key in self.hung:
            self.machines.pop(key, None)


class FaultyAgents(Agents):
    def _is_silent(self, machine):
        world = self.world
        return machine.id not in world.machines or machine.id in world.hung or machine.group in world.silent

    def inspect(self, machines):
        self.world.is_excused = False
        return super().inspect([machine for machine in machines if not self._is_silent(machine)])

    def ask(self, asked, request, seconds=60):
        world = self.world
        world.strike()
        if self._is_silent(asked) or (request.action == "back-up" and "backups fail" in world.troubles):
            raise OperationFailed(f"{asked} did not carry out {request.action}")
        with world.keeping_quorum(f"{request.action} on {asked.group}"):
            answer = world.call(self.carry_out, asked, request)
        world.backups += request.action == "back-up"
        world.is_excused &= request.action not in ("back-up", "stop-api")  # these take long
        return answer


def _host(world, index):
    """Return the machines of one of the groups that hold etcd main. A departing one counts."""
    names = [
        name for name, group in world.groups.items() if "main" in group.versions[0].settings.etcd_members
    ]
    return world.of(sorted(names)[index % len(names)])


def _die(index, world):
    for machine in _host(world, index):
        del world.machines[machine.instance.id]


def _hang(index, world):
    for machine in _host(world, index):
        machine.runs.clear()
        world.hung.add(machine.instance.id)


def _fall_silent(index, world):
    world.silent.update(machine.instance.group for machine in _host(world, index))


def _lose_volume(index, world):
    for machine in _host(world, index):
        world.volumes.pop(("main", machine.instance.group), None)
    _die(index, world)


def _kill(world):
    raise Killed


FAULTS = {
    "operator killed": _kill,
    "all agents silent": lambda world: world.silent.update(world.groups),
    "etcd's agents silent": lambda world: world.silent.update(world.voters["main"]),
    "completed record lost": lambda world: world.bucket.delete(records.COMPLETED),
    "roll's notes lost": lambda world: world.bucket.delete(records.CONTROL_PLANE_ROLL),
    **{
        f"host {index} {what}": partial(fault, index)
        for what, fault in [
            ("dies", _die),
            ("hangs", _hang),
            ("silent", _fall_silent),
            ("blank", _lose_volume),
        ]
        for index in range(3)
    },
    **{
        trouble: lambda world, trouble=trouble: world.troubles.add(trouble)
        for trouble in (
            *("stale describe_instances", "stale describe_launch_templates", "throttled", "lost reply"),
            *("no capacity", "backups fail", "no path to the API"),
        )
    },
}
