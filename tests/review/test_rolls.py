"""Which groups `keelson diff` says will roll, in what order and why."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_keelson.render.names import Names
from pulumi_keelson.render.revision import offline_revision, revision
from pulumi_keelson.review import rolls as rolls_module
from pulumi_keelson.review.compare import compare
from pulumi_keelson.review.settings import changes_between, reverted
from pulumi_keelson.review.side import read_side
from pulumi_keelson.spec.loading.layers import Place
from pulumi_keelson.spec.topology import groups
from tests.review.support import DEDICATED, REMOVE, diff, stack

NODES = ["apiServers", "masters", "batch", "workers"]
EVERY = ["etcd.main", "etcd.events", *NODES]
SERVERS = ["apiServers", "masters"]
POLICY = "arn:aws:iam::aws:policy/ReadOnlyAccess"
# From the DEDICATED layout: a setting, its new value, and what that rolls.
EDITS = [
    ("kubernetesVersion", "1.34.3", NODES),
    ("kubelet.maxPods", 60, NODES),
    ("nodeName", "instanceId", NODES),
    ("iam.pullFromEcr", True, NODES),
    ("access.ssm", True, EVERY),
    ("mirrors.files", "https://mirror.example.com", EVERY),
    ("security.auditLog.enabled", True, SERVERS),
    ("kubeApiServer.extraArgs.event-ttl", "2h", SERVERS),
    ("etcd.main.members", 5, SERVERS),
    ("kubeScheduler.extraArgs.v", "4", ["masters"]),
    ("masters.generation", 1, ["masters"]),
    ("apiServers.machineType", "m6i.xlarge", ["apiServers"]),
    ("etcd.events.rootVolumeSize", 100, ["etcd.events"]),
    ("nodeGroups.workers.kubelet.maxPods", 40, ["workers"]),
    ("nodeGroups.workers.image", "ami-0123456789abcdef0", ["workers"]),
    ("nodeGroups.batch.cloudConfig.runcmd", ["true"], ["batch"]),
    ("nodeGroups.batch.spot.enabled", True, ["batch"]),
    ("nodeGroups.workers.labels.team", "web", []),
    ("nodeGroups.workers.taints", ["a=b:NoSchedule"], []),
    ("nodeGroups.workers.minSize", 3, []),
    ("nodeGroups.workers.maxSurge", 3, []),
    ("nodeGroups.workers.iamPolicies", [POLICY], []),
    ("masters.tags.team", "platform", []),
    ("tags.team", "platform", []),
    ("api.additionalNames", ["api.example.com"], []),
    ("api.allowedCidrs", ["203.0.113.0/24"], []),
    ("addons.metricsServer.enabled", True, []),
    ("etcd.main.volumeSize", 40, []),
    ("apiServers.count", 3, []),
    ("backups.keep", 5, []),
]


def rolled(folder, old, new):
    found = diff(folder, stack(old), stack(new))
    assert found["errors"] == []
    return [(roll["group"], roll["reasons"]) for roll in found["rolls"]]


def side(folder, edits):
    (folder / "side.yaml").write_text(stack(edits))
    found = read_side(str(folder / "side.yaml"), "ha", Place(str(folder)))
    assert found.errors == []
    return found


@pytest.mark.parametrize(("path", "value", "expected"), EDITS, ids=[edit[0] for edit in EDITS])
def test_a_setting_rolls_its_groups_in_order_or_is_explained(tmp_path, path, value, expected):
    found = diff(tmp_path, stack(DEDICATED), stack(DEDICATED | {path: value}))
    assert found["errors"] == []
    assert [(roll["group"], roll["reasons"]) for roll in found["rolls"]] == [(g, [path]) for g in expected]
    [setting] = found["settings"]
    assert setting["path"] == path
    assert setting["effect"] in (["roll"] if expected else ["inPlace", "later", "machines"])


def revisions(spec):
    names = Names(spec.cluster_name, spec.region, "123456789012")
    return {g.name: revision(spec, g, names, g.machine.image or "ami-pinned") for g in groups(spec)}


@settings(derandomize=True, max_examples=12, deadline=None, database=None)
@given(*[st.lists(st.sampled_from(EDITS[1:]), max_size=6)] * 2)
def test_it_names_the_machines_whose_revision_differs_with_reasons_that_suffice(tmp_path_factory, one, other):
    folder = tmp_path_factory.mktemp("sides")
    old, new = (
        side(folder, DEDICATED | {path: value for path, value, _ in edits if path != "etcd.main.volumeSize"})
        for edits in (one, other)
    )
    before, after, review = revisions(old.spec), revisions(new.spec), compare(old, new)
    differing = {name for name in before.keys() & after.keys() if before[name] != after[name]}
    assert {name for roll in review.rolls for name in roll.machines} == differing
    for roll in review.rolls[-2:]:
        idle = [change for change in changes_between(old.spec, new.spec) if change.path not in roll.reasons]
        assert revisions(reverted(old.spec, new.spec, idle))[roll.machines[0]] == after[roll.machines[0]]


def test_a_group_that_overrides_the_setting_stays(tmp_path):
    own = {"nodeGroups.workers.kubelet.maxPods": 40}
    found = rolled(tmp_path, own, own | {"kubelet.maxPods": 60})
    assert [group for group, _ in found] == ["masters", "batch"]


def test_of_two_settings_that_say_the_same_the_groups_own_is_named(tmp_path):
    new = {"kubelet.maxPods": 60, "masters.kubelet.maxPods": 60, "nodeGroups.workers.kubelet.maxPods": 60}
    assert rolled(tmp_path, {}, new) == [
        ("masters", ["masters.kubelet.maxPods"]),
        ("batch", ["kubelet.maxPods"]),
        ("workers", ["nodeGroups.workers.kubelet.maxPods"]),
    ]


def test_a_value_that_only_moves_is_no_reason(tmp_path):
    old = {"nodeGroups.workers.kubelet.maxPods": 60}
    new = {"kubelet.maxPods": 60, "nodeGroups.workers.generation": 1}
    assert rolled(tmp_path, old, new)[-1] == ("workers", ["nodeGroups.workers.generation"])


def test_settings_that_act_only_together_are_all_named(tmp_path):
    new = {"etcd.events.enabled": True, "etcd.events.placement": "dedicated", "backups.keep": 5}
    assert rolled(tmp_path, {}, new) == [("masters", ["etcd.events.placement", "etcd.events.enabled"])]


def test_a_new_map_is_named_by_its_keys_as_config_set_takes_them(tmp_path):
    new = {"nodeGroups.batch.kubelet.evictionHard": {"memory.available": "500Mi"}}
    path = 'nodeGroups.batch.kubelet.evictionHard["memory.available"]'
    assert rolled(tmp_path, {}, new) == rolled(tmp_path, new, {}) == [("batch", [path])]


def test_spelling_out_what_machines_already_have_rolls_nothing(tmp_path):
    found = diff(tmp_path, stack(), stack({"kubelet.maxPods": 110, "masters.machineType": "m6i.large"}))
    assert found["rolls"] == []
    assert [(setting["path"], setting["effect"]) for setting in found["settings"]] == [
        ("kubelet.maxPods", "none")
    ]


def test_masters_that_gain_etcd_go_before_the_api_servers(tmp_path):
    old = {"apiServers.count": 2}
    new = old | {"etcd.events.enabled": True}
    assert [group for group, _ in rolled(tmp_path, old, new)] == ["masters", "apiServers"]
    assert [group for group, _ in rolled(tmp_path, new, old)] == ["apiServers", "masters"]


def test_new_and_departing_machines_are_not_rolled(tmp_path):
    new = {"masters.count": 5, "nodeGroups.batch": REMOVE, "nodeGroups.gpu": {}, "kubelet.maxPods": 60}
    found = diff(tmp_path, stack(), stack(new))
    assert [roll["machines"] for roll in found["rolls"]] == [
        ["master-0", "master-1", "master-2"],
        ["nodes-workers"],
    ]
    assert (found["added"], found["removed"]) == (["master-3", "master-4", "nodes-gpu"], ["nodes-batch"])


@pytest.mark.parametrize(("alike", "most"), [(True, 30), (False, 30 + 6 * 30)])
def test_renderings_grow_no_faster_than_the_groups(tmp_path, monkeypatch, alike, most):
    many = {"nodeGroups": {f"g{n}": {"rootVolumeSize": 64 if alike else 64 + n} for n in range(30)}}
    labels = {f"nodeGroups.g{n}.labels.team": "web" for n in range(30)}
    old, new = side(tmp_path, many), side(tmp_path, many | labels | {"kubelet.maxPods": 60})
    calls = []
    monkeypatch.setattr(
        rolls_module, "offline_revision", lambda *given: calls.append(given) or offline_revision(*given)
    )
    assert [roll.reasons for roll in compare(old, new).rolls] == [["kubelet.maxPods"]] * 31
    assert len(calls) <= most
