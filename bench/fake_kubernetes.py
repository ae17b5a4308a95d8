"""Fakes the Kubernetes API in memory, counting requests and paging its lists."""

import base64
from collections import defaultdict
from collections.abc import Collection
from itertools import islice
from random import Random
from typing import Any
from urllib.parse import parse_qsl

from pulumi_keelson.agent.control_plane import approver
from pulumi_keelson.agent.trust import issuing
from pulumi_keelson.protocol.kube_api import ApiFailure

from .fake_aws import Document, Meter

NODES = "/api/v1/nodes"
PODS_PER_NODE, REPLICAS = 10, 5
ROLLED_OUT = {"observedGeneration": 1, "updatedReplicas": 1, "availableReplicas": 1}


def _patched(document: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    held = document or {}
    changed = held | {key: _patched(held.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in changed.items() if value is not None}


class FakeKubernetes:
    def __init__(self, meter: Meter, version: str) -> None:
        self.meter = meter
        self.collections: dict[str, dict[str, Document]] = defaultdict(dict)
        self.collections[""] = {"version": {"gitVersion": f"v{version}"}, "readyz": {}}
        for kind, name in (("daemonsets", "kube-proxy"), ("deployments", "coredns")):
            workload = {"metadata": {"name": name, "generation": 1}, "spec": {"replicas": 1}}
            self.add(f"/apis/apps/v1/namespaces/kube-system/{kind}", workload | {"status": ROLLED_OUT})
        self.pods: dict[str, set[str]] = {}  # by node
        self.unjudged: dict[str, Document] = {}

    def add(self, collection: str, document: Document) -> Document:
        document["metadata"] |= {"uid": "", "resourceVersion": "1"}
        self.collections[collection][document["metadata"]["name"]] = document
        if collection == issuing.SIGNING_REQUESTS:
            document["status"] = {}
            self.unjudged[document["metadata"]["name"]] = document
        return document

    def register(self, instance: Document) -> None:
        name, ready = instance["PrivateIpAddress"], {"conditions": [{"type": "Ready", "status": "True"}]}
        spec = {"providerID": f"aws:///{instance['Placement']['AvailabilityZone']}/{instance['InstanceId']}"}
        self.add(NODES, {"metadata": {"name": name}, "spec": spec, "status": ready})
        self.pods[name] = {f"pod-{number}" for number in range(PODS_PER_NODE)}

    def send(self, method: str, path: str, body: Any = None, tolerate: tuple[int, ...] = ()) -> Any:
        self.meter.count("Kubernetes")
        path, _, query = path.partition("?")
        collection, _, name = path.rpartition("/")
        if query:
            return self._list(path, dict(parse_qsl(query)))
        if name == "eviction":  # a pod's namespace is its node's name here
            return self.pods[body["metadata"]["namespace"]].remove(body["metadata"]["name"])
        if name == "approval":
            return self._sign(body)
        if method == "POST":
            return self.add(path, body)
        held = self.collections[collection]
        if name not in held:
            if 404 in tolerate:
                return None
            raise ApiFailure(f"{method} {path}: 404", 404)
        if method == "PATCH":
            held[name] = _patched(held[name], body)
        return held.pop(name) if method == "DELETE" else held[name]

    def _list(self, path: str, query: dict[str, str]) -> Document:
        if "watch" in query:
            return {}
        if name := query.get("fieldSelector", "").partition("metadata.name=")[2]:
            return {"items": [self.collections[path][name]], "metadata": {"resourceVersion": "1"}}
        if path == "/api/v1/pods" and "spec.nodeName" not in query["fieldSelector"]:
            return self._page(self._replicas(), query)
        if path == "/api/v1/pods":
            node = query["fieldSelector"].removeprefix("spec.nodeName=")
            pods = [
                {"metadata": {"name": pod, "namespace": node, "uid": pod}, "status": {}}
                for pod in self.pods[node]
            ]
            return {"items": pods, "metadata": {}}
        held = (
            self.unjudged if query.get("labelSelector") == f"!{approver.JUDGED}" else self.collections[path]
        )
        return self._page(held.values(), query)

    def _replicas(self) -> list[Document]:
        """Return every pod. Each is one of REPLICAS of a workload, which are placed at random."""
        hosts = [node for node, pods in self.pods.items() for _ in pods]
        Random(0).shuffle(hosts)
        owner = {"controller": True, "kind": "ReplicaSet"}
        return [
            {
                "metadata": {"ownerReferences": [owner | {"uid": str(number // REPLICAS)}]},
                "spec": {"containers": [{"readinessProbe": {}}]},
                "status": {"hostIP": host},
            }
            for number, host in enumerate(hosts)
        ]

    def _page(self, held: Collection[Document], query: dict[str, str]) -> Document:
        start = int(query.get("continue", 0))
        end = start + int(query.get("limit", len(held)))
        metadata = {"resourceVersion": "1", "continue": str(end) if end < len(held) else ""}
        return {"items": list(islice(held, start, end)), "metadata": metadata}

    def _sign(self, request: Document) -> Document:
        verdict = request["status"]["conditions"][0]
        if verdict["type"] != "Approved":
            raise ApiFailure(verdict["message"], 403)
        request["status"]["certificate"] = base64.b64encode(b"certificate").decode()
        return self.unjudged.pop(request["metadata"]["name"])
