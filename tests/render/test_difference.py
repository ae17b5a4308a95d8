"""The least that each change needs of a running machine."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulumi_keelson.protocol import layout, machine_files
from pulumi_keelson.render import difference, outlook
from pulumi_keelson.render.documents import files_in
from pulumi_keelson.render.user_data import files_of, user_data
from pulumi_keelson.spec.kubelet import room
from pulumi_keelson.spec.kubelet.effects import ACTIONS
from pulumi_keelson.spec.models.effects import Action
from pulumi_keelson.spec.readers.kubelet_fields import OWNED, _all_fields
from tests.cluster import kubelet_samples
from tests.render.specs import NAMES, group_of, spec_of

STATIC = {"cpuManagerPolicy": "static"}
CAPACITY = {"cpu": "2", "memory": "8Gi", "ephemeral-storage": "60Gi"}


def files(group="master-0", **settings):
    spec = spec_of(**settings)
    return files_of(spec, group_of(spec, group), NAMES)


def test_every_kubelet_field_that_a_stack_can_set_is_classified():
    assert _all_fields().keys() - OWNED.keys() <= ACTIONS.keys() <= _all_fields().keys()


@pytest.mark.parametrize(
    ("before", "after", "action", "takes_room"),
    [
        ({}, {}, Action.NOTHING, False),
        ({}, {"kubeAPIQPS": 20}, Action.RESTART, False),
        ({}, {"maxPods": 100}, Action.RESTART, True),
        ({}, {"maxPods": 30}, Action.RESTART, True),
        ({"maxPods": 100}, {}, Action.RESTART, False),
        ({"maxPods": 30}, {}, Action.REPLACE, False),
        ({}, {"podsPerCore": 10}, Action.RESTART, True),
        ({}, {"systemReserved": {"memory": "1Gi"}}, Action.RESTART, True),
        ({"systemReserved": {"memory": "1Gi"}}, {}, Action.RESTART, False),
        ({}, {"evictionHard": {"memory.available": "5%"}}, Action.RESTART, True),
        ({}, STATIC, Action.DRAIN_AND_RESTART, False),
        (STATIC, STATIC | {"kubeReserved": {"cpu": "1"}}, Action.DRAIN_AND_RESTART, True),
        ({}, {"topologyManagerPolicy": "restricted", "kubeAPIQPS": 20}, Action.REBOOT, False),
        ({}, {"featureGates": {"ContextualLogging": False}}, Action.REPLACE, False),
    ],
)
def test_a_kubelet_change(before, after, action, takes_room):
    found = difference.between(files(kubelet=before), files(kubelet=after))
    assert (found.action, found.takes_room) == (action, takes_room)


@pytest.mark.parametrize(
    ("settings", "fields", "renews_pods", "stops_servers"),
    [
        ({"kubelet": {"podPidsLimit": 4096, "kubeAPIQPS": 20}}, ["kubelet.podPidsLimit"], True, False),
        ({"containerd": {"disable_apparmor": True}}, ["containerd.disable_apparmor"], True, False),
        ({"containerd": {"enable_cdi": True}}, ["containerd.enable_cdi"], False, False),
        ({"kubeScheduler": {"extraArgs": {"v": "3"}}}, ["kubeScheduler --v"], False, False),
        ({"kubeApiServer": {"extraArgs": {"v": "3"}}}, ["kubeApiServer --v"], False, True),
        ({"kubernetesVersion": "1.34.12"}, ["kubernetesVersion"], False, True),
    ],
)
def test_the_cause_is_named_with_what_it_disturbs(settings, fields, renews_pods, stops_servers):
    found = difference.between(files(), files(**settings))
    assert (found.fields, found.renews_pods, found.stops_servers) == (fields, renews_pods, stops_servers)


def test_what_no_table_knows_replaces():
    old = files()
    later_field = old[layout.KUBELET_CONFIG_FILE] + "novelty: 1\n"
    for change in ({layout.KUBELET_CONFIG_FILE: later_field}, {"/etc/keelson/novelty": ""}):
        assert difference.between(old, old | change).action is Action.REPLACE


def test_a_new_agent_and_a_patch_of_etcd_restart(monkeypatch):
    old = files()
    monkeypatch.setattr("pulumi_keelson.render.user_data.ETCD_VERSION", "3.5.99")
    found = difference.between(old, files() | {machine_files.AGENT_CHECKSUM: "new"})
    assert (found.action, found.fields) == (Action.RESTART, ["etcd's version", "Keelson's agent"])
    monkeypatch.setattr("pulumi_keelson.render.user_data.ETCD_VERSION", "3.6.0")
    assert difference.between(old, files()).action is Action.REPLACE


def test_the_files_are_those_that_the_agent_and_a_launch_template_have():
    oidc = {"issuerUrl": "https://login.example.com", "clientId": "shop"}
    extra = {"cloudConfig": {"write_files": [{"path": "/etc/own", "content": ""}]}}
    spec = spec_of(security={"auditLog": {"enabled": True}}, access={"oidc": oidc}, masters=extra)
    master = group_of(spec, "master-0")
    assert files_in(user_data(spec, master, NAMES)) == files_of(spec, master, NAMES)


def pod(*requests, init=(), phase="Running"):
    def containers(listed):
        return [{"resources": {"requests": asked}} for asked in listed]

    return {
        "spec": {"containers": containers(requests), "initContainers": containers(init)},
        "status": {"phase": phase},
    }


@pytest.mark.parametrize(
    ("config", "pods", "holds"),
    [
        ({"maxPods": 2}, [pod({}), pod({}), pod({}, phase="Succeeded")], True),
        ({"maxPods": 2}, [pod({})] * 3, False),
        ({"podsPerCore": 1}, [pod({})] * 3, False),
        ({"kubeReserved": {"cpu": "1"}}, [pod({"cpu": "500m"}, {"cpu": "500m"})], True),
        ({"kubeReserved": {"cpu": "1"}}, [pod({"cpu": "1"}), pod({"cpu": "1m"})], False),
        ({"kubeReserved": {"cpu": "1"}}, [pod({}, init=[{"cpu": "1500m"}])], False),
        ({"evictionHard": {"memory.available": "50%"}}, [pod({"memory": "5Gi"})], False),
    ],
)
def test_whether_a_nodes_pods_still_fit(config, pods, holds):
    assert room.holds({"maxPods": 110} | config, CAPACITY, pods) is holds


SIZES = st.sampled_from(["0", "100Mi", "2Gi"])
CONFIGS = st.fixed_dictionaries(
    {
        "maxPods": st.integers(1, 6),
        "podsPerCore": st.integers(0, 3),
        "kubeReserved": st.fixed_dictionaries({"memory": SIZES}),
        "evictionHard": st.fixed_dictionaries({"memory.available": SIZES | st.sampled_from(["5%", "30%"])}),
    }
)


@given(CONFIGS, CONFIGS, st.lists(st.sampled_from(["1Gi", "1900Mi"]), max_size=6))
def test_pods_that_fit_still_do_unless_room_is_taken(old, new, requests):
    pods = [pod({"memory": asked}) for asked in requests]
    assert room.takes_room(old, new) or room.holds(new, CAPACITY, pods) >= room.holds(old, CAPACITY, pods)


def roll_inputs(launch, **settings):
    own = files(**settings)
    group = {"pool": "masters", "role": "master", "etcd": ["main"]}
    group["revision"] = f"{launch}-{machine_files.digest(own)}"
    shown = {"masters": {"machineType": launch}}
    return {"groups": {"master-0": group}, "settings": shown, "files": {"master-0": own}}


@pytest.mark.parametrize(
    ("after", "line", "outage"),
    [
        (roll_inputs("a", kubelet={"kubeAPIQPS": 20}), "masters: restart, for kubelet.kubeAPIQPS", None),
        (
            roll_inputs("a", kubeApiServer={"extraArgs": {"v": "3"}}),
            "masters: restart, for kubeApiServer --v",
            "restarts",
        ),
        (roll_inputs("b"), "masters: replace, for machineType", "is replaced"),
    ],
)
def test_the_preview_names_the_effect_and_its_field(after, line, outage):
    before = roll_inputs("a")
    found = outlook.differences(before, after)
    assert outlook.effects(after, found) == [line]
    warnings = outlook.outage_warnings(before, after, found, [])
    assert [warning.partition("while it ")[2] for warning in warnings] == [f"{outage}."] * bool(outage)


@pytest.mark.parametrize(
    ("samples", "action"),
    [("RESTART", Action.RESTART), ("DRAIN", Action.DRAIN_AND_RESTART), ("REBOOT", Action.REBOOT)],
)
def test_the_drills_samples_pass_the_checks_and_are_of_their_kind(samples, action):
    kubelet = getattr(kubelet_samples, samples)
    found = difference.between(files(), files(kubelet=kubelet))
    assert {cause.field: cause.action for cause in found.causes} == {
        f"kubelet.{key}": action for key in kubelet
    }
