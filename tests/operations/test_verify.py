"""What `keelson verify` makes of a cluster's answers. tests/cluster tries it on real ones."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.verify import addons, basics, probes, run
from pulumi_keelson.operations.verify.results import Verdict
from pulumi_keelson.operations.verify.shell import Ended
from pulumi_keelson.render.bucket_config import GROUP_LABEL
from tests.render.specs import spec_of

READY = {"conditions": [{"type": "Ready", "status": "True"}]}
ENDPOINT = "http://metadata.example.com:1338/"


def node(name, group="web", zone="a", status=READY, **spec):
    labels = {GROUP_LABEL: group, probes.ZONE_LABEL: zone}
    return {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}


def waiting(reason):
    return {"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]}


A, B, C = (
    probes.Probe(name, f"10.0.0.{index}", node(name, zone=zone))
    for index, (name, zone) in enumerate(("a1", "b1", "c2"))
)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    for module in (addons, basics, run):
        monkeypatch.setattr(module, "until_none", lambda problem, _seconds: problem())


@given(st.lists(st.tuples(st.sampled_from("uvwxyz"), st.sampled_from("abc")), max_size=40))
def test_the_sample_has_every_group_and_stays_small(places):
    chosen = probes.sample([node(str(index), *place) for index, place in enumerate(places)])
    assert len({found["metadata"]["name"] for found in chosen}) == len(chosen) <= probes.MOST_PROBES
    assert {found["metadata"]["labels"][GROUP_LABEL] for found in chosen} == {group for group, _ in places}


def test_cordoned_and_unready_nodes_get_no_pod():
    assert probes.sample([node("a", unschedulable=True), node("b", status={"conditions": []})]) == []


def test_a_cut_is_laid_to_the_pairs_that_it_parts():
    def fetch(source, *_hosts):
        return {"a", "c"} if source is A else {"a", "b", "c"}

    found = basics.pod_network(SimpleNamespace(fetch=fetch), [A, B, C], [A, B, C])
    assert (found["pods across nodes"].verdict, found["pods across nodes"].text) == (
        Verdict.FAILED,
        "a can't reach b",
    )
    assert found["pods across zones"].verdict is Verdict.PASSED


@pytest.mark.parametrize(
    ("answering", "endpoint", "verdict"),
    [
        ({A.address}, ENDPOINT, Verdict.PASSED),
        ({A.address, "metadata.example.com"}, ENDPOINT, Verdict.FAILED),
        (set(), ENDPOINT, Verdict.FAILED),  # the silence of a broken nc proves nothing
        ({A.address}, None, Verdict.NOT_TRIED),
    ],
)
def test_node_credentials(answering, endpoint, verdict):
    def talk(_probe, *command):
        return Ended(True, "HTTP/1.0 200 OK\n" if command[-2] in answering else "")

    assert basics.no_node_credentials(SimpleNamespace(run=talk), [A], lambda _: endpoint).verdict is verdict


@pytest.mark.parametrize(
    ("statuses", "verdict"),
    [
        ([waiting("ImagePullBackOff")], Verdict.NOT_TRIED),
        ([waiting("ImagePullBackOff"), waiting("CrashLoopBackOff")], Verdict.FAILED),
        ([], Verdict.FAILED),
        ([waiting("CrashLoopBackOff"), READY], Verdict.PASSED),
    ],
)
def test_an_add_on_passes_only_with_a_ready_pod(statuses, verdict):
    space = SimpleNamespace(api=SimpleNamespace(items=lambda *_: [{"status": one} for one in statuses]))
    (check,) = addons.checks(space, spec_of(addons={"clusterAutoscaler": {"enabled": True}}), [A]).values()
    assert check().verdict is verdict


class OneNode:
    """An API server whose one pod has a given status, and which refuses exec."""

    def __init__(self, status):
        self.status, self.deleted = status, []

    def items(self, path, _query=""):
        pod = {"metadata": {"name": "probe-0"}, "status": self.status}
        return {"nodes": [node("a")], "pods": [pod]}.get(path.rpartition("/")[2], [])

    def send(self, method, path, *_body, **_options):
        if method == "DELETE":
            self.deleted.append(path)
        return None if self.deleted else "probe-0" if path.endswith("/log") else {}


def verified(api, monkeypatch):
    def refuse(*_):
        raise OperationFailed("no route to the kubelet")

    monkeypatch.setattr(probes, "ClusterApi", lambda _: api)
    monkeypatch.setattr(probes, "execute", refuse)
    spec = spec_of(addons={"metricsServer": {"enabled": True}})
    return dict(run.verify(probes.Workspace(None, "busybox", print), spec, None, ("example.com", 443)))


@pytest.mark.parametrize(
    ("status", "failed", "passed", "hint"),
    [
        (waiting("ErrImagePull"), "pods start", {"clean-up"}, "--image"),
        (READY | {"podIP": A.address}, "exec", {"pods start", "logs", "clean-up"}, "no route"),
    ],
)
def test_what_depends_on_a_failure_is_not_tried(monkeypatch, status, failed, passed, hint):
    rows = verified(OneNode(status), monkeypatch)
    assert hint in rows[failed].text
    expected = dict.fromkeys(("pods start", "logs", "exec", *run.FROM_A_POD, "metrics"), Verdict.NOT_TRIED)
    expected |= dict.fromkeys(passed, Verdict.PASSED) | {failed: Verdict.FAILED}
    assert {name: found.verdict for name, found in rows.items()} == expected


def test_an_interrupted_run_deletes_its_namespace(monkeypatch):
    api = OneNode(READY)

    def interrupt(_pod):
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "why_waiting", interrupt)
    with pytest.raises(KeyboardInterrupt):
        verified(api, monkeypatch)
    (path,) = api.deleted
    assert path.startswith("/api/v1/namespaces/keelson-verify-")


@pytest.mark.parametrize(
    ("url", "asked"),
    [
        (None, ("sts.eu-west-1.amazonaws.com.", "443")),
        ("http://proxy.example.com:3128", ("proxy.example.com.", "3128")),
        ("http://10.1.2.3:8080", ("10.1.2.3", "8080")),
    ],
)
def test_the_way_out_is_the_proxy_where_there_is_one(url, asked):
    spec = spec_of(egressProxy={"url": url})
    outside = basics.usual_way_out(spec, SimpleNamespace(region="eu-west-1", dns_suffix="amazonaws.com"))
    space = SimpleNamespace(run=lambda _probe, *command: SimpleNamespace(is_success=command[3:5] == asked))
    assert basics.way_out(space, [A], *outside).verdict is Verdict.PASSED
