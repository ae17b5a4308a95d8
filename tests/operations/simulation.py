"""A cluster in memory, for the real rolls to act on: groups, machines, their agents, etcd and the API."""

import base64
import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from pulumi_keelson.operations.cluster_api import ClusterApi
from pulumi_keelson.operations.connection import ClusterConnection
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.fleet import Fleet, Size
from pulumi_keelson.protocol import layout, machine_files
from pulumi_keelson.protocol.bucket import Bucket
from pulumi_keelson.protocol.inspection import Inspection, ListedMember, MemberHealth
from pulumi_keelson.protocol.instances import Instance
from pulumi_keelson.protocol.kube_api import ApiFailure
from pulumi_keelson.protocol.nodes import is_ready
from pulumi_keelson.protocol.settings import Settings
from pulumi_keelson.protocol.status import Status, StepFailure
from tests.agent.fakes import S3, instance, merge_patched, node
from tests.operations import simulated_changes
from tests.operations.simulated_aws import Aws
from tests.operations.simulated_changes import Memory
from tests.operations.simulated_etcd import Etcd


class Killed(BaseException):
    """Pulumi ended, with no chance to tidy up."""


@dataclass(frozen=True)
class Version:
    revision: str
    settings: Settings = field(hash=False)
    is_broken: bool  # its boot gets as far as etcd, and no further
    prefixes: int = 0  # what its pods need, and the most that its type takes
    files: dict = field(default_factory=dict, compare=False, repr=False)  # with `updates.inPlace`
    fails_in_place: bool = False  # it is broken also on a machine that has booted before

    @cached_property
    def digest(self):
        return machine_files.digest(self.files)

    @cached_property
    def software(self):
        return machine_files.software(self.files) if self.files else None

    @cached_property
    def user_data(self):
        written = [{"path": path, "content": text} for path, text in self.files.items()]
        return base64.b64encode(f"#cloud-config\n{json.dumps({'write_files': written})}".encode()).decode()


@dataclass
class Group:
    size: Size
    versions: list[Version]
    pinned: int = 1
    tags: dict = field(default_factory=dict)
    policy: dict | None = None  # for mixed instances
    prefixes: tuple[str, ...] = ()  # of its fixed interface

    @property
    def launches(self):
        return self.versions[self.pinned - 1]


@dataclass(eq=False)
class Machine:
    instance: Instance
    version: Version
    phase: str = "booting"
    runs: set[str] = field(default_factory=set)  # etcd clusters, and "api"
    node: dict | None = None
    policy: dict | None = None  # its group's, when it was launched
    lifecycle: str = "InService"
    age: int = 0
    problem: str | None = None  # why its member of etcd main doesn't start
    tags: dict = field(default_factory=lambda: defaultdict(dict))  # its own under "", and its volumes'
    memory: Memory = Memory()  # noqa: RUF009

    @property
    def is_broken(self):
        return self.version.fails_in_place or (self.version.is_broken and not self.memory.first_software)


class World:
    def __init__(self, clock):
        self.groups, self.machines, self.bucket = {}, {}, Bucket(S3(), "bucket")
        self.etcd = Etcd(self.bucket)
        self.terminated, self.numbers = [], count(1)
        self.zones, self.has_rotation = "a", False
        self.fuse, self.watch = -1, lambda: None
        self.on_act = self.on_tick = lambda: None
        self.clock, self.boot_ticks, self.launches, self.said = clock, 1, [], []
        self.aws, self.server = Aws(self), Server(self)
        self.connection = ClusterConnection.__new__(ClusterConnection)
        fleet = Fleet(self.aws, self.aws.names, self.said.append)
        vars(self.connection).update(
            say=self.said.append, bucket=self.bucket, agents=Agents(self), fleet=fleet
        )
        self.bucket.write(layout.CLUSTER_CONFIG, {"backups": {"bucket": "backups", "intervalMinutes": 60}})
        self.api = ClusterApi([self.server])
        clock.on_sleep = self.tick

    def act(self):
        """Before each change that a roll makes."""
        self.watch()
        self.on_act()
        self.fuse -= 1
        if self.fuse == -1:
            raise Killed

    def of(self, group):
        return [m for m in self.machines.values() if m.instance.group == group and m.lifecycle == "InService"]

    def terminate(self, machine):
        """A worker is held by its hook from the next tick on, and its agent never completes it."""
        self.terminated.append(machine)
        machine.lifecycle = "Terminating"
        if machine.instance.role != "worker":
            del self.machines[machine.instance.id]

    def may_launch(self, name):
        """EC2 refuses a machine whose interface has more prefixes than its type takes."""
        group = self.groups[name]
        return len(group.prefixes) <= group.launches.prefixes

    def is_reachable(self, machine):
        return True

    def settle(self):
        for _ in range(self.boot_ticks + 2):
            self.tick()

    @property
    def voters(self):
        return self.etcd.voters

    def healthy(self, cluster):
        running = [m for m in self.machines.values() if cluster in m.runs and self.is_reachable(m)]
        return self.etcd.with_quorum(cluster, {machine.instance.group for machine in running})

    def serves(self, machine):
        endpoints = machine.version.settings.etcd_remotes.get("main", [machine.instance.group])
        is_running = "api" in machine.runs and self.is_reachable(machine)
        return is_running and not self.healthy("main").isdisjoint(endpoints)

    @property
    def has_api(self):
        return any(map(self.serves, self.machines.values()))

    def tick(self):
        self.watch()
        self.on_tick()
        if self.healthy("main"):
            self.etcd.keep_record()
        for machine in self.machines.values():
            machine.age += 1
            if self.has_rotation and machine.phase != "halted" and self.is_reachable(machine):
                simulated_changes.catch_up_with_keys(self, machine)
            if machine.lifecycle == "Terminating":
                machine.lifecycle = "Terminating:Wait"
            elif machine.lifecycle == "InService" and machine.phase == "booting":
                self._boot(machine)
                if machine.version.files and self.is_reachable(machine):
                    simulated_changes.after_a_tick(machine)
        self.etcd.report_starts()
        for name, group in self.groups.items():
            running = self.of(name)
            for machine in running[group.size.desired :]:
                self.terminate(machine)
            missing = group.size.desired - len(running)
            for _ in range(missing if missing > 0 and self.may_launch(name) else 0):
                self.launch(name)

    def launch(self, name):
        group, zones = self.groups[name], [machine.instance.zone for machine in self.of(name)]
        made = self.new_instance(name, min(self.zones, key=zones.count))
        self.machines[made.id] = Machine(made, group.launches, policy=group.policy)
        self.launches.append(self.clock.now)
        return self.machines[made.id]

    def new_instance(self, name, zone):
        version = self.groups[name].launches
        return instance(next(self.numbers), version.settings.role, name, version.revision, zone)

    def can_finish_boot(self, machine):
        settings = machine.version.settings
        needs_api = settings.node and not settings.is_master
        has_prefixes = len(self.groups[machine.instance.group].prefixes) >= machine.version.prefixes
        return has_prefixes and not (machine.is_broken or (needs_api and not self.has_api))

    def _boot(self, machine):
        if machine.age < self.boot_ticks or not self.is_reachable(machine):
            return
        simulated_changes.catch_up(self, machine)
        if not simulated_changes.has_keys(self, machine):
            return
        settings = machine.version.settings
        have_started = [self._start_member(machine, cluster) for cluster in settings.etcd_members]
        if not all(have_started):
            return
        for cluster, names in settings.etcd_remotes.items():
            if not (self.healthy(cluster) and self.voters[cluster].issuperset(names)):
                return
        if self.can_finish_boot(machine):
            machine.runs |= {"api"} if settings.runs_api_server else set()
            machine.phase, machine.problem = "ready", None
            if settings.node:
                machine.node = machine.node or node(machine.instance.id, machine.instance.id)

    def _start_member(self, machine, cluster):
        name = machine.instance.group
        if problem := self.etcd.start(cluster, name, peers=self.healthy(cluster) - {name}):
            machine.runs.discard(cluster)
            machine.problem = problem if cluster == "main" else machine.problem
            return False
        machine.runs.add(cluster)
        return name in self.healthy(cluster)


class Agents:
    def __init__(self, world):
        self.world = world

    def status(self, machine):
        found = self.world.machines.get(machine.id)
        if found is None:
            return None
        more = simulated_changes.status_fields(found) if found.version.files else {}
        more["trust"] = found.memory.trust
        if found.problem and found.phase == "booting":
            return Status(found.phase, "start etcd", StepFailure(found.problem, [], False), **more)
        return Status(found.phase, **more)

    def inspect(self, machines):
        return {machine: self._inspect(self.world.machines[machine.id]) for machine in machines}

    def _inspect(self, machine):
        world, settings, name = self.world, machine.version.settings, machine.instance.group
        etcd = {}
        for cluster in settings.etcd_members:
            healthy, voters = world.healthy(cluster), world.voters.get(cluster, ())
            members = [ListedMember(voter, voter, False) for voter in sorted(voters)]
            leads = name == (max if cluster == "main" else min)(healthy, default=None)
            etcd[cluster] = MemberHealth(name in healthy, leads, members)
        if not settings.runs_api_server:
            return Inspection(etcd)
        return Inspection(etcd, []) if world.serves(machine) else Inspection(etcd, api_problem="it is down")

    def ask(self, asked, request, seconds=60, once_posted=None):
        self.world.act()
        return self.carry_out(asked, request)

    def carry_out(self, asked, request):
        world, machine, action = self.world, self.world.machines[asked.id], request.action
        if action == "inspect-nodes":
            return {key: is_ready(one.node) for key, one in world.machines.items() if one.node}
        if action == "stop-api":
            machine.phase, machine.runs = "halted", machine.runs - {"api"}
        elif action == "stop-etcd":
            machine.runs &= {"api"}
        elif action == "restart":
            machine.phase = "booting"
        elif action == "remove-member":
            cluster, member_id = request.cluster, request.member_id
            if asked.group not in world.healthy(cluster):
                raise OperationFailed(f"{asked} has no quorum to remove a member with")
            world.voters[cluster] = world.voters[cluster] - {member_id}
        elif action == "apply":
            simulated_changes.apply(world, machine, request.files)
        elif action == "take-keys":
            if machine.phase != "ready" or world.bucket.text(layout.TRUST) is None:
                raise OperationFailed(f"{asked} is not up, or finds no record")
            simulated_changes.take_keys(world, machine)
        elif action == "back-up":
            return world.etcd.back_up()
        else:
            assert action in ("synchronise", "label-nodes")
        return None


class Server:
    """The API. No pod runs, so a node that is cordoned is drained."""

    def __init__(self, world):
        self.world = world
        self.secrets = {}  # how often each was rewritten
        self.replicas = []  # pods that only a list of the whole cluster's shows

    def send(self, method, path, body, tolerate):
        if not self.world.has_api:
            raise ApiFailure("no API server answers", None)
        if method != "GET":
            self.world.act()
        path, _, query = path.partition("?")
        name, machines = path.rpartition("/")[2], self.world.machines
        if name in ("nodes", "pods", "secrets", "readyz"):
            nodes = [machine.node for machine in machines.values() if machine.node]
            secrets = [{"metadata": {"namespace": "shop", "name": secret}} for secret in self.secrets]
            pods = self.replicas if "Running" in query else []
            return {"items": {"nodes": nodes, "secrets": secrets, "pods": pods}.get(name, []), "metadata": {}}
        if "/secrets/" in path:
            if name == "forbidden":
                raise ApiFailure(f"PATCH {path}: 403", 403)
            self.secrets[name] += 1
        elif name in machines:
            machine = machines[name]
            machine.node = {"PATCH": merge_patched(machine.node, body), "GET": machine.node}.get(method)
            return machine.node
        return None
