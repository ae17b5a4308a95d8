"""A simulated cluster that can be unwell, and that holds each of Keelson's steps to the promises."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from types import SimpleNamespace

from pulumi_keelson.operations.cluster_api import ClusterApi
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.fleet import Fleet
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.instances import Instance
from pulumi_keelson.protocol.kube_api import ApiFailure
from pulumi_keelson.protocol.lease import FencedBucket
from pulumi_keelson.protocol.nodes import is_ready
from tests.agent.fakes import aws_error
from tests.operations import simulated_changes
from tests.operations.simulation import Agents, World

CHANGES = (
    *("update_auto_scaling_group", "terminate_instance_in_auto_scaling_group", "complete_lifecycle_action"),
    *("modify_launch_template", "assign_private_ip_addresses", "unassign_private_ip_addresses"),
)
LONG_REQUESTS = ("back-up", "stop-api", "apply")
# A stale view lasts for this many looks at the groups, and this many ticks.
STALE_LOOKS = STALE_TICKS = 2


class FaultyWorld(World):
    def __init__(self, clock):
        self.troubles = set()  # lasting ones: a name, or a name and the machine or group that has it
        self.pending = set()  # what happens to the next change
        self.cut_zone, self.stale = None, None  # each with how long it has yet to last
        self.reserved_ids = set()  # of machines that something may still remember
        self.schedule, self.moment, self.counts_ticks = [], 0, True
        self.may_pause, self.has_backup = set(), False
        self.fewest_workers, self.most_workers = 0, float("inf")
        self.is_restoring = self.is_excused = self.is_overtaken = self.is_in_call = False
        self.has_looked, self.seen = True, None
        super().__init__(clock)
        self.zones, self.api = "abc", ImpatientApi([self.server])
        for name in CHANGES:
            setattr(self.aws, name, partial(self.change, getattr(self.aws, name)))
        self.aws.describe_auto_scaling_groups = partial(self._look, self.aws.describe_auto_scaling_groups)
        self.server.send = partial(self._send, self.server.send)
        self.operator_s3 = SimpleNamespace(
            **{name: getattr(self.bucket.client, name) for name in ("get_object", "get_paginator")}
        )
        for name in ("put_object", "delete_object"):
            setattr(self.operator_s3, name, partial(self.change, getattr(self.bucket.client, name)))

    def connect(self, lease):
        """Give the cluster a new operator, who remembers nothing."""
        vars(self.connection).update(
            lease=lease,
            bucket=FencedBucket(self.operator_s3, self.bucket.name, lease.check),
            fleet=Fleet(self.aws, self.aws.names, len, lease.check),
            agents=FaultyAgents(self),
            say=len,
        )
        self.is_overtaken, self.seen = False, None

    # Faults

    def strike(self):
        """A moment passes: Keelson is about to change something, or has slept."""
        self.moment, self.seen = self.moment + 1, None
        while self.schedule and self.schedule[0][0] <= self.moment:
            self.schedule.pop(0)[1](self)

    def change(self, real, *arguments, **options):
        self.seen = None
        if self.is_in_call:
            return real(*arguments, **options)
        assert not self.is_overtaken, "an operator that had lost its lease changed the cluster"
        self.strike()
        pending, self.pending = self.pending, set()
        if "throttled" in pending:
            raise aws_error("Throttling")
        self.is_in_call = True  # the model makes some changes of several
        try:
            answer = real(*arguments, **options)
        finally:
            self.is_in_call = False
        if "lost reply" in pending:
            raise aws_error("RequestTimeout")
        return answer

    def freeze_view(self):
        machines = {key: replace(machine) for key, machine in self.machines.items()}
        groups = {name: replace(group) for name, group in self.groups.items()}
        self.aws.view, self.stale = (
            SimpleNamespace(machines=machines, groups=groups),
            (STALE_LOOKS, STALE_TICKS),
        )

    def _age_view(self, looks=0, ticks=0):
        if self.stale:
            self.stale = (self.stale[0] - looks, self.stale[1] - ticks)
            if self.stale[0] < 0 or self.stale[1] <= 0:
                self.thaw_view()

    def thaw_view(self):
        self.aws.view, self.stale = self, None

    def _look(self, real, **query):
        self._age_view(looks=1)
        self.has_looked, self.seen = True, {}
        return real(**query)

    def healthy(self, cluster):
        return self._while_looking(super().healthy, cluster)

    @property
    def has_api(self):
        return self._while_looking(World.has_api.fget, self)

    def _while_looking(self, work_out, subject):
        """Work an answer out once for each look, since nothing changes while Keelson looks."""
        if self.seen is None:
            return work_out(subject)
        if subject not in self.seen:
            self.seen[subject] = work_out(subject)
        return self.seen[subject]

    def _send(self, real, method, path, *rest):
        if "no path to the API" in self.troubles:
            raise ApiFailure("no route", None)
        if method == "PATCH" and "etcd is full" in self.troubles:
            raise ApiFailure("database space exceeded", 500)
        if path.startswith("/api/v1/pods"):  # a drain takes minutes
            self.has_looked = self.is_excused = False
            self._check_capacity()
        return real(method, path, *rest)

    @property
    def hung(self):
        return frozenset(key for key in self.machines if ("hung", key) in self.troubles)

    def heal(self, *, reboots=True):
        self.seen = None
        for machine in map(self.machines.get, self.hung if reboots else ()):
            machine.phase, machine.node = "booting", None
        self.troubles &= {"notes lost", *(("hung", key) for key in self.hung if not reboots)}
        self.schedule, self.pending, self.cut_zone = [], set(), None
        self.thaw_view()

    # What the faults do to the cluster

    def tick(self):
        self.seen = None
        if self.counts_ticks:
            self.strike()
        super().tick()
        self.is_excused = False
        self._age_view(ticks=1)
        if self.cut_zone:
            zone, ticks = self.cut_zone
            self.cut_zone = (zone, ticks - 1) if ticks > 1 else None

    def is_reachable(self, machine):
        is_cut = self.cut_zone and machine.instance.zone == self.cut_zone[0]
        return not (is_cut or (self.troubles and ("hung", machine.instance.id) in self.troubles))

    def may_launch(self, name):
        return "no capacity" not in self.troubles and super().may_launch(name)

    def can_finish_boot(self, machine):
        is_full = "etcd is full" in self.troubles and machine.version.settings.node
        return not is_full and super().can_finish_boot(machine)

    def launch(self, name):
        machine = super().launch(name)
        if (
            machine.version.is_broken
            and not (self.troubles or self.cut_zone)
            and self.etcd.holders("main") == self.voters["main"]
        ):
            broken = [
                other
                for other in self.machines.values()
                if other.is_broken and other.lifecycle == "InService"
            ]
            assert len(broken) == 1 or self.counts_ticks, (
                "a second machine was given a version that has not booted"
            )
        if ("next boot hangs", name) in self.troubles:
            self.troubles ^= {("next boot hangs", name), ("hung", machine.instance.id)}
        return machine

    def new_instance(self, name, zone):
        """Name a machine by what it is, so that histories which end alike have equal states."""
        group = self.groups[name]
        ids = (f"{name}.{group.launches.revision[:4]}.{number}" for number in count())
        key = next(key for key in ids if key not in self.reserved_ids)
        self.reserved_ids.add(key)
        role = group.launches.settings.role
        zone = "a" if role == "worker" else self.zones[int(name[-1]) % 3]
        return Instance(key, key, "", zone, name, role, group.launches.revision)

    # The promises

    def terminate(self, machine):
        name, is_sound = machine.instance.group, machine.phase != "booting" and not machine.is_broken
        is_sound &= bool(machine.node or not machine.version.settings.node)  # or it was halted as it booted
        if machine.instance.role == "worker":
            self.check_drained(machine)
        elif (
            is_sound
            and self.is_reachable(machine)
            and self.healthy("main")
            and not (self.is_excused or self.is_restoring)
        ):
            is_named = ("named", machine.instance.id) in self.troubles
            assert self.has_backup or is_named, f"{name} was terminated with no backup"
        voters = self.voters.get("main", ())
        if name in voters and not (self.is_excused or self.is_restoring):
            lasting = [voter for voter in voters if voter in self.groups and self.groups[voter].size.desired]
            assert 2 * len(lasting) > len(voters), (
                f"{name} was retired, and etcd can have no quorum without it"
            )
        with self.keeping_quorum(f"terminating {name}", machine):
            super().terminate(machine)
        self.terminated.clear()

    def check_drained(self, machine):
        has_pods = machine.node and is_ready(machine.node) and self._has_room(machine)
        if has_pods and not (self.is_excused or self.is_restoring):
            assert machine.node["spec"].get("unschedulable"), f"{machine.instance.id} was not drained"

    def check_change(self, machine, files):
        """Hold a change in place to the promises, as it begins."""
        wanted = simulated_changes.version_with(self, machine, files)
        policies = {
            "cpuManagerPolicy" in one.files.get(layout.KUBELET_CONFIG_FILE, "")
            for one in (machine.version, wanted)
        }
        if len(policies) > 1 and not self.is_excused:
            assert machine.node["spec"].get("unschedulable"), f"{machine.instance.id} was not drained"
        if wanted.software != machine.version.software and machine.instance.role != "worker":
            assert self.has_backup, f"{machine.instance.id} got new software with no backup"
        if wanted.fails_in_place and not (self.troubles or self.cut_zone or self.counts_ticks):
            others = [other for other in self.machines.values() if other is not machine]
            assert not any(other.is_broken or other.memory.undone for other in others), (
                "a second machine was given settings that have not worked"
            )

    def _has_room(self, machine):
        return any(
            other.node and is_ready(other.node) for other in self.machines.values() if other is not machine
        )

    def _check_capacity(self):
        workers = self.of("nodes-web")
        ready = [m for m in workers if m.node and is_ready(m.node)]
        serving = [m for m in ready if not m.node["spec"].get("unschedulable")]
        lost = sum(trouble[0] == "lost a worker" for trouble in self.troubles)
        assert len(serving) + lost >= self.fewest_workers, (
            "more nodes were drained than maxUnavailable allows"
        )
        is_size_known = "notes lost" not in self.troubles
        assert len(workers) <= self.most_workers or not is_size_known, (
            "more machines were launched than maxSurge allows"
        )

    @contextmanager
    def keeping_quorum(self, what, machine):
        # A user who names a machine that Keelson can't see vouches for it. Three faults can belie that.
        is_vouched_for = (
            self.counts_ticks and {("named", machine.instance.id), "no path to the API"} <= self.troubles
        )
        if self.is_restoring or self.is_excused or is_vouched_for or machine.instance.role == "worker":
            yield
            return
        assert self.has_looked or not machine.runs, f"{what} relied on facts from before a long step"
        unsure = [
            other.instance.id
            for other in self.machines.values()
            if other is not machine and other.memory.is_changing and other.runs and other.node
        ]
        assert not (machine.runs and unsure), f"{what} counted on {unsure}, which may yet undo a change"
        lasting = [c for c, voters in self.voters.items() if c not in self.may_pause or len(voters) > 2]
        had = list(filter(self.healthy, lasting))
        is_lone_member = "main" in machine.version.settings.etcd_members and "main" not in lasting
        must_keep_api = self.has_api and not (is_lone_member or "api" in self.may_pause)
        yield
        assert all(map(self.healthy, had)), f"{what} took a quorum away"
        assert self.has_api or not must_keep_api, f"{what} took the API away"


class ImpatientApi(ClusterApi):
    def send(self, method, path, body=None, tolerate=(), seconds=0):
        return super().send(method, path, body, tolerate, 0)


class FaultyAgents(Agents):
    def _is_silent(self, asked):
        machine, troubles = self.world.machines.get(asked.id), self.world.troubles
        return not (machine and self.world.is_reachable(machine)) or ("silent", asked.group) in troubles

    def inspect(self, machines):
        self.world.is_excused = False
        return super().inspect([machine for machine in machines if not self._is_silent(machine)])

    def ask(self, asked, request, seconds=60, once_posted=None):
        self.world.connection.lease.check()  # as its bucket does for a real request
        if once_posted:  # a worker hears of it through its Node
            self.world.api.send("GET", "/readyz")
        return self.world.change(self._answer, asked, request)

    def _answer(self, asked, request):
        world, action = self.world, request.action
        if self._is_silent(asked) or (action == "back-up" and "backups fail" in world.troubles):
            raise OperationFailed(f"{asked} did not carry out {action}")
        machine = world.machines[asked.id]
        if action == "stop-api" and world.serves(machine):
            world.check_drained(machine)
        if action == "apply":
            world.check_change(machine, request.files)
        if action in ("stop-etcd", "remove-member", "apply", "take-keys") or (
            action == "stop-api" and world.serves(machine)
        ):
            with world.keeping_quorum(f"{action} on {asked.group}", machine):
                answer = self.carry_out(asked, request)
        else:
            answer = self.carry_out(asked, request)
        world.has_backup |= action == "back-up"
        if action in LONG_REQUESTS:
            world.has_looked = world.is_excused = False
        return answer
