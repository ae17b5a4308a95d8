"""Runs the real operations against a cluster of fakes, in simulated time."""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any, cast
from unittest.mock import patch

from pulumi_keelson.operations import agents, batches, cluster_api, monitor, sizing, waiting
from pulumi_keelson.operations.cluster_api import ClusterApi
from pulumi_keelson.operations.connection import ClusterConnection
from pulumi_keelson.operations.node_roll import NodeRoll
from pulumi_keelson.operations.plan import Credentials, GroupPlan, Location, Plan
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.status import Phase, Status
from pulumi_keelson.render.names import Names
from pulumi_keelson.spec.topology import Role

from .fake_aws import ROLE_ID, FakeAws, Group, Meter
from .fake_kubernetes import FakeKubernetes
from .figures import Unmeasured

NAMES = Names("bench", "eu-west-1", "0" * 12)
VERSION = "1.34.3"
MASTERS = [f"master-{index}" for index in range(3)]
MAX_SURGE = 10


def one_by_one(*_threads: int) -> nullcontext[SimpleNamespace]:
    """Stands in for a pool of threads, so that the counts are the same in every run."""
    return nullcontext(SimpleNamespace(map=map))


class SimulatedCluster:
    """A fake cluster whose masters are up. Its groups launch their workers at the first tick."""

    def __init__(self, sizes: dict[str, int], boot_seconds: int) -> None:
        self.meter, self.boot_seconds = Meter(), boot_seconds
        self.aws, self.api = FakeAws(self.meter, NAMES.of("")), FakeKubernetes(self.meter, VERSION)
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
        self.aws.store(layout.report(ROLE_ID, instance_id, "status"), Status(Phase.READY).to_document())
        self.api.register(self.aws.instances[instance_id])

    def wait_for_health(self) -> None:
        self.tick()
        with self._operating(version=1) as judge:
            judge.wait_for_all()

    def roll(self) -> None:
        old = set(self.aws.instances)
        with self._operating(version=2) as judge:
            NodeRoll(judge).run({})
        if len(old & self.aws.instances.keys()) != len(MASTERS) or len(old) != len(self.aws.instances):
            raise Unmeasured("The simulated roll did not replace every worker.")

    @contextmanager
    def _operating(self, version: int) -> Iterator[monitor.ClusterMonitor]:
        self.meter.on_sleep = self.tick
        with ExitStack() as stack:
            for module in (agents, cluster_api, monitor, sizing, waiting):
                stack.enter_context(patch.object(module, "time", self.meter))
            stack.enter_context(patch.object(batches, "ThreadPoolExecutor", one_by_one))
            connection = ClusterConnection(cast(Any, self.aws), NAMES, lambda _text: None)
            yield monitor.ClusterMonitor(connection, self._plan(version), ClusterApi([cast(Any, self.api)]))

    def _plan(self, workers_version: int) -> Plan:
        groups = {}
        for name, group in self.aws.groups.items():
            version = workers_version if group.role == Role.WORKER else 1
            groups[name] = GroupPlan(
                pool=name,
                role=Role(group.role),
                revision=str(version),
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
        )
