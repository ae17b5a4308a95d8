"""Draining, against a fake of the API's HTTP answers."""

import json
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from pulumi_keelson.operations import drain, tainting
from pulumi_keelson.operations.cluster_api import ClusterApi
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.remote_api import RemoteApi
from tests.agent.fakes import instance, merge_patched, node

REFUSAL = {
    "message": "Cannot evict pod as it would violate the pod's disruption budget.",
    "details": {"causes": [{"message": "The disruption budget db-budget needs 2 healthy pods"}]},
}


def pod(name, host="i-1", owner="ReplicaSet", phase="Running"):
    metadata = {"name": name, "namespace": "shop", "uid": name, "ownerReferences": [{"kind": owner}]}
    return {"metadata": metadata, "spec": {"nodeName": host}, "status": {"phase": phase}}


class Server:
    def __init__(self):
        self.nodes = {f"i-{number}": node(f"i-{number}", f"i-{number}") for number in (1, 2, 3)}
        self.pods = [
            pod("agent", owner="DaemonSet"),
            pod("static", owner="Node"),
            pod("job", phase="Succeeded"),
        ]
        self.pods += [pod("db"), pod("web"), pod("elsewhere", "i-2")]
        self.evicted, self.refusals, self.throttled = [], 0, 0

    @property
    def cordoned(self):
        return [name for name, found in self.nodes.items() if found["spec"].get("unschedulable")]

    def request(self, method, url, data, **options):
        if urlsplit(url).hostname == "dead.invalid":
            raise requests.ConnectionError
        answer = requests.Response()
        answer.status_code, document = self._answer(method, urlsplit(url), data and json.loads(data))
        answer._content, answer.headers["Content-Type"] = json.dumps(document).encode(), "application/json"
        return answer

    def _answer(self, method, url, body):
        query, name = parse_qs(url.query), url.path.rpartition("/")[2]
        if self.throttled:
            self.throttled -= 1
            return 429, {"message": "Too many requests"}
        if method == "GET" and not query:
            return (200, self.nodes[name]) if name in self.nodes else (404, {})
        if method == "GET":  # in pages of one
            here = [
                p
                for p in self.pods
                if query.get("fieldSelector") == [f"spec.nodeName={p['spec']['nodeName']}"]
            ]
            items, at = (
                here if name == "pods" else list(self.nodes.values()),
                int(query.get("continue", [0])[0]),
            )
            return 200, {
                "items": items[at : at + 1],
                "metadata": {"continue": str(at + 1)} if items[at + 1 :] else {},
            }
        if method == "PATCH":
            self.nodes[name] = merge_patched(self.nodes[name], body)
            return 200, self.nodes[name]
        assert name == "eviction" and "i-1" in self.cordoned
        if body["metadata"]["name"] == "db" and self.refusals:
            self.refusals -= 1
            return 429, REFUSAL
        self.evicted.append(body["metadata"]["name"])
        self.pods = [found for found in self.pods if found["metadata"]["name"] not in self.evicted]
        return 201, {}


@pytest.fixture
def server(monkeypatch):
    fake = Server()
    monkeypatch.setattr(requests.Session, "request", fake.request)
    return fake


def drain_first():
    api = ClusterApi(
        [
            RemoteApi("https://dead.invalid", authority="ca.pem"),
            RemoteApi("https://api.invalid", authority="ca.pem"),
        ]
    )
    drain.drain(api, [instance(1)], 20, print)


def test_only_pods_that_can_move_are_evicted_as_their_budgets_allow(server):
    server.refusals = 3
    drain_first()
    assert (server.evicted, server.cordoned) == (["web", "db"], ["i-1"])


@pytest.mark.parametrize("by_a_person", ["i-1", "i-3"])
def test_a_blocked_drain_names_the_budget_and_lifts_only_its_own_cordon(server, by_a_person):
    server.refusals, server.nodes[by_a_person]["spec"]["unschedulable"] = 1000, True
    with pytest.raises(
        OperationFailed, match=r"i-1 to drain\.\n.*pod shop/db can't be evicted: .*db-budget needs 2"
    ):
        drain_first()
    assert server.cordoned == [by_a_person]


@pytest.mark.parametrize("unready", [[1], [2, 3]])
def test_a_dead_node_and_the_last_ready_one_are_not_drained(server, unready):
    server.nodes |= {f"i-{number}": node(f"i-{number}", f"i-{number}", ready=False) for number in unready}
    drain_first()
    assert (server.evicted, server.cordoned) == ([], [])


def test_a_node_that_dies_while_it_drains_is_not_waited_for(server, clock):
    server.refusals = 1000
    clock.on_sleep = lambda: server.nodes.pop("i-1", None)
    drain_first()
    assert (server.evicted, clock.now) == (["web"], 1)


def test_successors_that_tolerate_the_cordon_do_not_keep_the_drain_going(server, clock):
    clock.on_sleep = lambda: server.pods.append(pod(f"successor-{clock.now}"))
    drain_first()
    assert server.evicted == ["db", "web"]


def test_a_busy_api_is_asked_again_after_longer_pauses(server, clock):
    server.throttled = 3
    drain_first()
    assert (server.evicted, clock.now) == (["db", "web"], 2 + 4 + 8 + 1)


TAINT = {"key": "moving", "value": "yes", "effect": "NoExecute"}


def taint_first():
    api = ClusterApi([RemoteApi("https://api.invalid", authority="ca.pem")])
    plan = SimpleNamespace(groups={"web": SimpleNamespace(pool="web", taints=[TAINT])}, drain_seconds=5)
    monitor = SimpleNamespace(api=api, plan=plan, connection=SimpleNamespace(say=print))
    tainting.spread_evicting_taints(monitor, "web", [instance(1)])


@pytest.mark.parametrize(
    ("toleration", "stays"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "moving", "value": "yes"}, True),
        ({"key": "moving", "value": "no"}, False),
        ({"key": "moving", "operator": "Exists", "effect": "NoSchedule"}, False),
        ({"key": "moving", "operator": "Exists", "tolerationSeconds": 60}, False),
    ],
)
def test_a_taint_follows_the_eviction_of_what_it_would_delete(server, toleration, stays):
    next(found for found in server.pods if found["metadata"]["name"] == "web")["spec"]["tolerations"] = [
        toleration
    ]
    taint_first()
    assert server.evicted == ["db", "web"][: 2 - stays]
    assert (server.nodes["i-1"]["spec"]["taints"], server.cordoned) == ([TAINT], [])


def test_a_budget_holds_a_taint_back(server):
    server.refusals = 99
    with pytest.raises(OperationFailed, match="db-budget"):
        taint_first()
    assert (server.nodes["i-1"]["spec"].get("taints"), server.cordoned) == (None, [])
