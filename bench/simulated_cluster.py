"""Runs the real operations against a cluster of fakes, in simulated time."""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any, cast
from unittest.mock import patch

from pulumi_keelson.operations import (
    agents,
    batches,
    changing,
    cluster_api,
    monitor,
    node_roll,
    progress,
    replicas,
    sizing,
    waiting,
)
from pulumi_keelson.operations.cluster_api import ClusterApi
from pulumi_keelson.operations.connection import ClusterConnection
from pulumi_keelson.operations.plan import Credentials, GroupPlan, Location, Plan
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.requests import Apply
from pulumi_keelson.protocol.status import Phase, Status
from pulumi_keelson.render.names import Names
from pulumi_keelson.render.revision import offline_revision
from pulumi_keelson.render.user_data import files_of, user_data
from pulumi_keelson.spec.loading.load import load_config
from pulumi_keelson.spec.models.cluster import ClusterSpec
from pulumi_keelson.spec.topology import Role, node_groups

from .fake_aws import ROLE_ID, Document, FakeAws, Group, Meter
from .fake_kubernetes import FakeKubernetes
from .figures import Unmeasured
from .turns import Turns

NAMES = Names("bench", "eu-west-1", "0" * 12)
VERSION = "1.34.3"
MASTERS = [f"master-{index}" for index in range(3)]
MAX_SURGE = 10
RESTART_SECONDS = 8  # a worker's in the sandbox, from the request until it is Ready again


def spec_of(*, in_place: bool, kubelet: Document | None = None) -> ClusterSpec:
    config = {"aws:region": NAMES.region, "kubernetesVersion": VERSION, "updates": {"inPlace": in_place}}
    return load_config(config | {"nodeGroups": {"workers": {"kubelet": kubelet or {}}}}, NAMES.cluster).spec


def one_by_one(*_threads: int) -> nullcontext[SimpleNamespace]:
    """Stands in for a pool of threads, so that the counts are the same in every run."""
    return nullcontext(SimpleNamespace(map=map))


class SimulatedCluster:
    """A fake cluster whose masters are up. Its groups launch their workers at the first tick."""

    def __init__(self, sizes: dict[str, int], boot_seconds: int, *, in_place: bool = False) -> None:
        self.meter, self.boot_seconds = Meter(), boot_seconds
        self.aws, self.api = FakeAws(self.meter, NAMES.of("")), FakeKubernetes(self.meter, VERSION)
        self.in_place, self.aws.on_request = in_place, self._take
        self._files: dict[int, dict[str, str]] = {}  # of each version. The second has another kubelet setting
        self._running: dict[str, dict[str, str]] = {}  # the files of each machine that was changed
        for version in (1, 2):
            spec = spec_of(in_place=in_place, kubelet={"kubeAPIQPS": 50 + version})
            (group,) = node_groups(spec)
            self.aws.versions[version] = offline_revision(spec, group, NAMES), user_data(spec, group, NAMES)
            self._files[version] = files_of(spec, group, NAMES) if in_place else {}
        self.aws.groups = {name: Group(1, 1, 1, "master") for name in MASTERS}
        self.aws.groups |= {name: Group(size, size, size) for name, size in sizes.items()}
        for name in self.aws.groups:
            self.aws.store(layout.group_config(name), {"roleId": ROLE_ID, "labels": {}, "taints": []})
        for name in MASTERS:
            self._finish_boot(self.aws.launch(name)["InstanceId"])
        self.aws.changed |= sizes.keys()
        self._booting: list[tuple[float, str]] = []

    def tick(self) -> None:
        for name in sorted(self.aws.changed):
            group = self.aws.groups[name]
            for _ in range(group.desired - list(group.lifecycles.values()).count("InService")):
                ready = self.meter.now + self.boot_seconds
                heapq.heappush(self._booting, (ready, self.aws.launch(name)["InstanceId"]))
        self.aws.changed.clear()
        while self._booting and self._booting[0][0] <= self.meter.now:
            self._finish_boot(heapq.heappop(self._booting)[1])

    def _finish_boot(self, instance_id: str) -> None:
        self._report(instance_id, Status(Phase.READY, files=self._running.get(instance_id, self._files[1])))
        if instance_id not in self._running:
            self.api.register(self.aws.instances[instance_id])

    def _take(self, instance_id: str, request: Document) -> None:
        if request["action"] == Apply.action:
            self._running[instance_id] = files = request["arguments"]["files"]
            self._report(instance_id, Status(files=files, first_software="any", is_changing=True))
            heapq.heappush(self._booting, (self.meter.now + RESTART_SECONDS, instance_id))

    def _report(self, instance_id: str, status: Status) -> None:
        self.aws.store(layout.report(ROLE_ID, instance_id, "status"), status.to_document())

    def wait_for_health(self) -> None:
        self.tick()
        with self._operating(version=1) as judge:
            judge.wait_for_all()

    def roll(self, parallel_groups: int = 1) -> None:
        old = set(self.aws.instances)
        with self._operating(version=2) as judge:
            judge.plan.parallel_groups = parallel_groups
            node_roll.NodeRoll(judge).run({})
        untouched = (old & self.aws.instances.keys()) - self._running.keys()
        if len(untouched) != len(MASTERS) or len(old) != len(self.aws.instances):
            raise Unmeasured("The simulated roll did not reach every worker.")
        if self.in_place and old != self.aws.instances.keys():
            raise Unmeasured("The simulated change in place replaced a worker.")

    @contextmanager
    def _operating(self, version: int) -> Iterator[monitor.ClusterMonitor]:
        self.meter.on_sleep = self.tick
        with ExitStack() as stack:
            for module in (agents, changing, cluster_api, monitor, progress, replicas, sizing, waiting):
                stack.enter_context(patch.object(module, "time", self.meter))
            stack.enter_context(patch.object(batches, "ThreadPoolExecutor", one_by_one))
            stack.enter_context(patch.object(node_roll, "ThreadPoolExecutor", lambda _: Turns(self.meter)))
            connection = ClusterConnection(cast(Any, self.aws), NAMES, lambda _text: None)
            yield monitor.ClusterMonitor(connection, self._plan(version), ClusterApi([cast(Any, self.api)]))

    def _plan(self, workers_version: int) -> Plan:
        groups = {}
        for name, group in self.aws.groups.items():
            version = workers_version if group.role == Role.WORKER else 1
            groups[name] = GroupPlan(
                pool=name,
                role=Role(group.role),
                revision=self.aws.versions[version][0],
                template_id=name,
                template_version=version,
                min_size=group.minimum,
                max_size=group.maximum,
                max_surge=MAX_SURGE,
                max_unavailable=0,
            )
        return Plan(
            location=Location(cluster=NAMES.cluster, region=NAMES.region, account=NAMES.account),
            credentials=Credentials(authority="", certificate="", key=""),
            groups=groups,
            api_urls=[],
            api_names=[],
            cluster_dns="",
            cluster_domain="",
            has_pod_network=True,
            boot_seconds=900,
            drain_seconds=900,
            files={
                name: self._files[group.template_version] for name, group in groups.items() if self.in_place
            },
        )
