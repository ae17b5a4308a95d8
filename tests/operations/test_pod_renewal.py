"""Which pods a rotation restarts, and how many at once."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_keelson.plan.pod_renewal import KEEP_RUNNING, Pod, by_workload, next_evictions, read_pod
from tests.agent.fakes import merge_patched

SINCE = "2026-01-01T00:00:10Z"
POD = {
    "metadata": {
        "namespace": "shop",
        "name": "web",
        "creationTimestamp": SINCE,
        "ownerReferences": [{"kind": "ReplicaSet", "uid": "web", "controller": True}],
    },
    "spec": {"nodeName": "node", "volumes": [{"projected": {"sources": [{"serviceAccountToken": {}}]}}]},
    "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
}


def owned_by(kind):
    return {"metadata": {"ownerReferences": [{"kind": kind, "uid": "it", "controller": True}]}}


@pytest.mark.parametrize(
    ("patch", "fate"),
    [
        ({}, "evicted"),
        (owned_by("DaemonSet"), "evicted"),
        ({"spec": {"volumes": [{"configMap": {"name": "kube-root-ca.crt"}}]}}, "evicted"),
        ({"spec": {"volumes": [{"secret": {"secretName": "legacy"}}]}}, "evicted"),
        (owned_by("Job"), "warned of"),
        ({"metadata": {"ownerReferences": None}}, "warned of"),
        (owned_by("Node"), "left"),
        ({"spec": {"volumes": [{"secret": {"secretName": "other"}}]}}, "left"),
        ({"spec": {"nodeName": None}}, "left"),
        ({"status": {"phase": "Succeeded"}}, "left"),
        ({"metadata": {"annotations": {KEEP_RUNNING: ""}}}, "left"),
        ({"metadata": {"creationTimestamp": "2026-01-01T00:00:11Z"}}, "left"),
    ],
)
def test_the_rule(patch, fate):
    pod = read_pod(merge_patched(POD, patch), SINCE, {("shop", "legacy")})
    is_evicted = next_evictions(by_workload([pod]), {pod.owner: 1}) == [pod]
    assert ("evicted" if is_evicted else "warned of" if pod.is_outdated else "left") == fate


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(0, 30), st.integers(0, 3), st.randoms(use_true_random=False))
def test_three_quarters_stay_ready_and_all_are_restarted(ready, unready, random):
    pods = [Pod("shop", str(n), "web", n < ready, False, True) for n in range(ready + unready)]
    starting = 0
    for turn in range(500):
        due = next_evictions(by_workload(pods), {"web": ready})
        pods, starting = [pod for pod in pods if pod not in due], starting + len(due)
        assert sum(pod.is_ready for pod in pods) >= ready - max(1, ready // 4)
        if (starting and random.random() < 0.5) or (turn > 200 and starting):
            pods, starting = [*pods, Pod("shop", f"new-{turn}", "web", True, False, False)], starting - 1
    assert not any(pod.is_outdated for pod in pods)
