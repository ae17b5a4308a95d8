"""The namespace in which `keelson verify` works, and its probes: web servers on a sample of the nodes."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from typing import Any

from ...protocol import layout, nodes
from ...render.bucket_config import GROUP_LABEL
from ..cluster_api import ClusterApi, Node
from ..remote_api import RemoteApi
from ..waiting import Say
from .shell import Ended, execute

Object = dict[str, Any]

IMAGE = "registry.k8s.io/e2e-test-images/busybox:1.36.1-1"  # Docker Hub would limit the pulls
LABEL = f"{layout.DOMAIN}/verify"
ZONE_LABEL = "topology.kubernetes.io/zone"
NAMESPACES = "/api/v1/namespaces"
MOST_PROBES = 12
PORT = 8080
START_SECONDS = 180
LIFETIME = timedelta(hours=1)  # after which a run that was killed has no pod left, and the next one cleans up
PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff")
SERVE = f'echo "$0" | tee /data/index.html && exec httpd -f -p {PORT} -h /data'


@dataclass(frozen=True)
class Probe:
    """A running pod that answers a request, and begins its log, with its own name."""

    name: str
    address: str
    node: Node

    @property
    def zone(self) -> str:
        return str(self.node["metadata"]["labels"].get(ZONE_LABEL))

    def __str__(self) -> str:
        return str(self.node["metadata"]["name"])


def sample(every: list[Node]) -> list[Node]:
    """Choose a Ready node of each group in each zone. If those are too many, the groups take turns."""
    by_group: dict[str, dict[str, list[Node]]] = {}
    for node in every:
        if nodes.is_ready(node) and not node["spec"].get("unschedulable"):
            labels = node["metadata"]["labels"]
            by_group.setdefault(labels.get(GROUP_LABEL), {}).setdefault(labels.get(ZONE_LABEL), []).append(
                node
            )
    # A group in one zone gives two, so that traffic within the group is tried.
    queues = [
        next(iter(zones.values()))[:2] if len(zones) == 1 else [found[0] for found in zones.values()]
        for zones in by_group.values()
    ]
    return [node for turn in zip_longest(*queues) for node in turn if node][:MOST_PROBES]


def why_waiting(pod: Object) -> str | None:
    """Return why a pod is not ready, or None if it is."""
    conditions = pod["status"].get("conditions", [])
    if any((found["type"], found["status"]) == ("Ready", "True") for found in conditions):
        return None
    waiting = [
        found["state"].get("waiting", {}).get("reason")
        for found in pod["status"].get("containerStatuses", [])
    ]
    reasons = [*waiting, *(found.get("message") for found in conditions), pod["status"].get("message")]
    return next(filter(None, reasons), "it has not started")


def until_none(problem: Callable[[], str | None], seconds: float) -> str | None:
    """Repeat a try until it finds no problem, or the time is up. Return the last problem."""
    deadline = time.monotonic() + seconds
    while (found := problem()) and time.monotonic() < deadline:
        time.sleep(2)
    return found


class Workspace:
    def __init__(self, server: RemoteApi, image: str, say: Say) -> None:
        self._server, self._image, self.say = server, image, say
        self.api = ClusterApi([server])
        self.name = f"keelson-verify-{secrets.token_hex(3)}"
        self.path = f"{NAMESPACES}/{self.name}"

    @contextmanager
    def opened(self) -> Iterator[None]:
        for left in self.api.items(NAMESPACES, f"labelSelector={LABEL}"):
            if datetime.now(UTC) - datetime.fromisoformat(left["metadata"]["creationTimestamp"]) > LIFETIME:
                self.api.send("DELETE", f"{NAMESPACES}/{left['metadata']['name']}", tolerate=(404, 409))
        try:
            metadata = {"name": self.name, "labels": {LABEL: "true"}}
            self.api.send("POST", NAMESPACES, {"metadata": metadata}, tolerate=(409,))
            self.create("serviceaccounts", {"metadata": {"name": "probe"}})
            yield
        finally:
            self.say(f"Deleting the namespace {self.name}")
            self.api.send("DELETE", self.path, tolerate=(404, 409))

    def create(self, kind: str, made: Object) -> Object:
        self.api.send("POST", f"{self.path}/{kind}", made, tolerate=(409,))  # a retry may find its first try
        return self.read(kind, made["metadata"]["name"])

    def read(self, kind: str, name: str) -> Object:
        return dict(self.api.send("GET", f"{self.path}/{kind}/{name}"))

    def start_pod(self, name: str, node: Node, volume: Object | None = None) -> None:
        """Start a probe's pod, which Pod Security's strictest level admits. It serves from `volume`."""
        container = {
            "name": "probe",
            "image": self._image,
            "command": ["sh", "-c", SERVE, name],
            "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }
        there = {
            "matchFields": [{"key": "metadata.name", "operator": "In", "values": [node["metadata"]["name"]]}]
        }
        nobody = {"runAsNonRoot": True, "runAsUser": 65534, "fsGroup": 65534}
        spec = {
            "containers": [container],
            "volumes": [{"name": "data", **(volume or {"emptyDir": {}})}],
            "affinity": {
                "nodeAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [there]}
                }
            },
            "tolerations": [{"operator": "Exists"}],
            "securityContext": nobody | {"seccompProfile": {"type": "RuntimeDefault"}},
            "serviceAccountName": "probe",
            "automountServiceAccountToken": False,
            "activeDeadlineSeconds": int(LIFETIME.total_seconds()),
            "terminationGracePeriodSeconds": 0,
        }
        self.create(
            "pods", {"metadata": {"name": name, "labels": {} if volume else {LABEL: "probe"}}, "spec": spec}
        )

    def start_probe(self, name: str, node: Node) -> Probe | None:
        """Start one more probe, and return it once it is ready."""
        self.start_pod(name, node)
        if until_none(lambda: why_waiting(self.read("pods", name)), START_SECONDS):
            return None
        return Probe(name, self.read("pods", name)["status"]["podIP"], node)

    def start_service(self, name: str, kind: str = "ClusterIP", annotations: Object | None = None) -> Object:
        spec = {"type": kind, "selector": {LABEL: "probe"}, "ports": [{"port": 80, "targetPort": PORT}]}
        return self.create("services", {"metadata": {"name": name, "annotations": annotations}, "spec": spec})

    def run(self, probe: Probe, *command: str) -> Ended:
        return execute(self._server, f"{self.path}/pods/{probe.name}", list(command))

    def fetch(self, probe: Probe, *hosts: str) -> set[str]:
        """Have a probe ask these hosts at once. Return the names of the probes that answered."""
        each = 'for host; do timeout 5 wget -q -O - "http://$host/" 2>/dev/null & done; wait'
        return set(self.run(probe, "sh", "-c", each, "sh", *hosts).output.split())
