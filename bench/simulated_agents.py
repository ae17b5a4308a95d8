"""Runs the real agent on a simulated cluster's machines, without touching this computer or a network."""

import base64
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn
from unittest.mock import patch

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from pulumi_keelson.agent import kube, metadata, services, system
from pulumi_keelson.agent.boot import kubelet, sequence
from pulumi_keelson.agent.change import steps as change
from pulumi_keelson.agent.control_plane import approver
from pulumi_keelson.agent.machine import Machine
from pulumi_keelson.agent.trust import certificates, issuing, joining
from pulumi_keelson.agent.upkeep import doorbell, duties
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.settings import Settings
from pulumi_keelson.render.user_data import agent_settings
from pulumi_keelson.spec.topology import groups

from .fake_aws import Document
from .figures import Unmeasured
from .simulated_cluster import MASTERS, NAMES, SimulatedCluster, one_by_one, spec_of

GROUP = "nodes-workers"
# The other steps act on the machine alone. They are skipped, and still reported as they begin.
STEPS_WITH_REQUESTS = (joining.wait_for_api_servers, joining.obtain_certificate, kubelet.ensure_registered)
# The masters' other duties cost the same at any size.
GROWING_DUTIES = ("reconcile Nodes", "delete old reports")
NODE_REPORT_SECONDS = 300


class SimulatedMachine(Machine):
    def __init__(self, cluster: SimulatedCluster, settings: Settings, instance: Document) -> None:
        self._aws, self.instance = cluster.aws, instance
        names = instance["InstanceId"], instance["PrivateIpAddress"], instance["PrivateDnsName"]
        zone = instance["Placement"]["AvailabilityZone"]
        super().__init__(settings, metadata.Identity(*names, zone, "", ""))

    def _client(self, service: str) -> Any:
        return self._aws


class Agents:
    def __init__(self, workers: int, *, in_place: bool = False) -> None:
        self.cluster = cluster = SimulatedCluster({GROUP: workers}, boot_seconds=0)
        spec = spec_of(in_place=in_place)
        settings = {group.name: agent_settings(spec, group, NAMES) for group in groups(spec)}
        masters = dict(zip(MASTERS, cluster.aws.instances.values(), strict=True))
        servers = {name: {"address": instance["PrivateIpAddress"]} for name, instance in masters.items()}
        cluster.aws.store(layout.CLUSTER_CONFIG, {"apiServers": servers, "authorities": {"kubernetes": ""}})
        cluster.aws.store(layout.JOIN_TOKEN, {"token": "token"})
        self.master = SimulatedMachine(cluster, settings[MASTERS[0]], masters[MASTERS[0]])
        self.workers = [
            SimulatedMachine(cluster, settings[GROUP], cluster.aws.launch(GROUP)) for _ in range(workers)
        ]

    def boot_all(self) -> None:
        """Boot the workers one by one, so that the masters can't share one EC2 call among their requests."""
        self.cluster.meter.on_sleep = lambda: approver.decide_pending(self.master)
        lanes, steps = sequence.lanes, sequence.steps
        with (
            self._confined(),
            patch.object(sequence, "lanes", lambda settings: list(map(self._simulated, lanes(settings)))),
            patch.object(change, "catch_up", lambda _machine: None),
            patch.object(sequence, "steps", lambda settings: self._simulated(steps(settings))),
        ):
            for worker in self.workers:
                sequence.boot(worker)
                kube.KUBELET_CERTIFICATE.unlink()

    def upkeep_per_hour(self) -> Counter[str]:
        """Return each service's requests in an hour, by running each duty once and scaling by its period."""
        rounds = [
            (worker, duty, 1.0) for worker in self.workers for duty in duties.for_machine(worker.settings)
        ]
        by_name = {duty.name: duty for duty in duties.for_machine(self.master.settings)}
        for duty in map(by_name.__getitem__, GROWING_DUTIES):
            rounds.append((self.master, duty, 1 / 0.75 if duty.lease else len(MASTERS)))
        totals: dict[str, float] = {}
        with self._confined():
            for machine, duty, times in rounds:
                duty.work(machine)
                # A watch lasts until its time is up, or the kubelet's report changes the Node.
                is_watch = isinstance(getattr(duty.work, "__self__", None), doorbell.Doorbell)
                period = NODE_REPORT_SECONDS / math.ceil(NODE_REPORT_SECONDS / doorbell.WATCH_SECONDS)
                for (service, _), count in self.cluster.meter.take().items():
                    totals[service] = totals.get(service, 0) + count * times * 3600 / (
                        period if is_watch else duty.seconds
                    )
        return Counter({service: round(total) for service, total in totals.items()})

    def _simulated(self, steps: list[sequence.Step]) -> list[sequence.Step]:
        def stand_in(step: Callable[[Machine], None]) -> Callable[[Any], None]:
            if step in STEPS_WITH_REQUESTS:
                return step
            return self._start_kubelet if step is kubelet.start else lambda _machine: None

        return [(name, stand_in(step)) for name, step in steps]

    def _start_kubelet(self, machine: SimulatedMachine) -> None:
        """Play a kubelet: register the Node and ask for a serving certificate. Neither request is counted."""
        self.cluster.api.register(machine.instance)
        subject = certificates.kubelet_client(machine.node_name).subject
        builder = x509.CertificateSigningRequestBuilder().subject_name(subject)
        pem = builder.sign(certificates.new_key(), hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        spec = {
            "request": base64.b64encode(pem).decode(),
            "signerName": approver.SERVING_SIGNER,
            "username": approver.NODE_PREFIX + machine.node_name,
        }
        self.cluster.api.add(
            issuing.SIGNING_REQUESTS, {"metadata": {"name": machine.node_name}, "spec": spec}
        )
        approver.decide_pending(self.master)

    def _send(self, method: str, path: str, body: Any = None, tolerate: tuple[int, ...] = ()) -> Any:
        if (method, path) == ("POST", issuing.SIGNING_REQUESTS):  # the API server adds who asked
            body["spec"] |= {"username": "system:bootstrap:token", "groups": [layout.JOIN_GROUP]}
        return self.cluster.api.send(method, path, body, tolerate)

    @contextmanager
    def _confined(self) -> Iterator[None]:
        agent = [module for name, module in sys.modules.items() if name.startswith(f"{kube.__package__}.")]
        with TemporaryDirectory() as folder, ExitStack() as stack:
            stand_ins: list[tuple[object, str, object]] = [
                *((module, "write", lambda *_: False) for module in agent if hasattr(module, "write")),
                *((module, "run", _refuse) for module in agent if hasattr(module, "run")),
                (services.Service, "is_outdated", False),
                (metadata, "read", lambda _path: None),
                (issuing, "earliest_expiry", lambda: None),
                (kube.Api, "send", self._send),
                (kube, "KUBELET_PKI", Path(folder)),
                (kube, "KUBELET_CERTIFICATE", Path(folder) / "current.pem"),
                (system, "time", self.cluster.meter),
                (sequence, "ThreadPoolExecutor", one_by_one),
                (
                    sequence,
                    "journal",
                    _refuse,
                ),  # it is read when a step fails, which would be repeated for ever
            ]
            for owner, name, value in stand_ins:
                stack.enter_context(patch.object(owner, name, value))
            for way_out in ("socket.socket.connect", "subprocess.Popen"):
                stack.enter_context(patch(way_out, _refuse))
            yield


def _refuse(*arguments: object, **_named: object) -> NoReturn:
    raise Unmeasured(f"The agent did what the simulation lacks: {arguments}, after {sys.exception()!r}")
