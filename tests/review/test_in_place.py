"""What `keelson diff` says with `updates.inPlace`, and while updates are paused."""

import json

import pytest

from tests.review.support import run_diff, stack

IN_PLACE = {"updates.inPlace": True}


def review(tmp_path, edits, given=IN_PLACE):
    old, new = stack(given), stack(given | edits)
    return run_diff(tmp_path, old, new).stdout, json.loads(run_diff(tmp_path, old, new, "--json").stdout)


def test_each_group_has_its_effect_and_the_field_that_calls_for_it(tmp_path):
    edits = {"kubelet.kubeAPIQPS": 20, "nodeGroups.batch.kubelet.cpuManagerPolicy": "static"}
    text, found = review(tmp_path, edits | {"nodeGroups.workers.rootVolumeSize": 100})
    assert [(one["group"], one["effect"], one["causes"]) for one in found["restarts"]] == [
        ("masters", "restart", ["kubelet.kubeAPIQPS"]),
        ("batch", "drain and restart", ["nodeGroups.batch.kubelet.cpuManagerPolicy"]),
    ]
    (roll,) = found["rolls"]
    assert roll["reasons"] == ["nodeGroups.workers.rootVolumeSize", "kubelet.kubeAPIQPS"]
    assert text.startswith(
        "**Risks: pods evicted.** Changes 3 settings. **Rolls `workers`.** "
        "**Drains and restarts `batch`** in place. **Restarts `masters`** in place."
    )


@pytest.mark.parametrize(
    ("edits", "outages"), [({"kubelet.kubeAPIQPS": 20}, []), ({"kubeApiServer.extraArgs.v": "3"}, ["api"])]
)
def test_a_lone_master_is_down_only_if_its_servers_restart(tmp_path, edits, outages):
    _, found = review(tmp_path, edits, IN_PLACE | {"masters.count": 1})
    assert [outage["of"] for outage in found["outages"]] == outages


def test_fewer_pods_may_drain(tmp_path):
    text, found = review(tmp_path, {"nodeGroups.batch.kubelet.maxPods": 30})
    assert [(one["mayDrain"], one["stopsServers"]) for one in found["restarts"]] == [(True, False)]
    assert "| `batch` | restart, after a drain where the pods no longer fit |" in text


def test_one_setting_moves_every_group_without_an_image_of_its_own(tmp_path):
    own = {"nodeGroups.batch.image": "ami-0123456789abcdef0"}
    _, found = review(tmp_path, {"machines.imageVersion": "20260101-2345"}, own)
    assert [roll["group"] for roll in found["rolls"]] == ["masters", "workers"]


def test_a_paused_change_says_that_it_waits(tmp_path):
    text, found = review(tmp_path, {"masters.generation": 1}, {"updates.paused": True, "masters.count": 1})
    assert ("**Updates are paused**" in text, found["outages"]) == (True, [])
