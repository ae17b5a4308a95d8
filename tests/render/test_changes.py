"""Which changes a running cluster refuses, each beside a like one that it takes."""

import json

import pytest

from pulumi_keelson.spec.changes import facts, refusals
from tests.render.specs import spec_of

CALICO = {"plugin": "calico"}


def refused(before, after):
    stored = json.loads(json.dumps(facts(spec_of(**before))))
    return [finding.path for finding in refusals(stored, facts(spec_of(**after)))]


def placed(main, events, api_servers):
    etcd = {"main": {"placement": main}, "events": {"enabled": True, "placement": events}}
    return {"etcd": etcd, "apiServers": {"count": api_servers}}


@pytest.mark.parametrize(
    ("path", "before", "bad", "good"),
    [
        ("aws:region", {}, {"aws:region": "us-east-1"}, {"aws:profile": "other"}),
        (
            "masters.rootVolumeThroughput",
            {"masters": {"rootVolumeThroughput": 250}},
            {},
            {"masters": {"rootVolumeThroughput": 125}},
        ),
        ("clusterName", {}, {"clusterName": "other"}, {"clusterName": "shop"}),
        ("kubernetesVersion", {}, {"kubernetesVersion": "1.33.4"}, {"kubernetesVersion": "1.34.1"}),
        ("kubernetesVersion", {"kubernetesVersion": "1.32.3"}, {}, {"kubernetesVersion": "1.33.4"}),
        (
            "etcd.main.volumeSize",
            {},
            {"etcd": {"main": {"volumeSize": 19}}},
            {"etcd": {"main": {"volumeSize": 21}}},
        ),
        (
            "etcd.events.volumeSize",
            {"etcd": {"events": {"enabled": True, "volumeSize": 50}}},
            {"etcd": {"events": {"enabled": True}}},
            {},
        ),
        (
            "etcd",
            placed("masters", "dedicated", 1),
            placed("dedicated", "masters", 1),
            placed("dedicated", "masters", 0),
        ),
    ],
)
def test_a_refusal_beside_an_allowed_change(path, before, bad, good):
    assert refused(before, bad) == [path]
    assert refused(before, good) == []


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("cidr", "10.1.0.0/16"),
        ("zones", 2),
        ("topology", "private"),
        ("serviceCidr", "100.65.0.0/16"),
        ("clusterDomain", "example.internal"),
        ("plugin", "vpc"),
        ("podCidr", "172.16.0.0/12"),
        ("nodeCidrMaskSize", 25),
    ],
)
def test_the_network_is_fixed(key, value):
    assert refused({"network": CALICO}, {"network": CALICO | {key: value}}) == [f"network.{key}"]


def test_the_control_plane_may_change_its_whole_shape():
    large = placed("dedicated", "dedicated", 2) | {"masters": {"count": 3}}
    assert refused({}, large) == refused(large, {}) == []


def test_every_refusal_is_given_at_once():
    after = {"clusterName": "other", "kubernetesVersion": "1.32.3", "network": {"zones": 1}}
    assert sorted(refused({}, after)) == ["clusterName", "kubernetesVersion", "network.zones"]


PAUSED = {"updates": {"paused": True}}
RUNNING = {"kubernetesVersion": "1.33.4", "masters": {"count": 3}, "nodeGroups": {"web": {}}}


@pytest.mark.parametrize(
    ("change", "paths"),
    [
        ({"nodeGroups": {"web": {"machineType": "m6a.large"}, "new": {}}, "kubernetesVersion": "1.33.9"}, []),
        ({"nodeGroups": {}}, ["nodeGroups.web"]),
        ({"masters": {"count": 1}}, ["etcd", "masters.count"]),
        ({"etcd": {"events": {"enabled": True}}}, ["etcd"]),
        ({"kubernetesVersion": "1.34.3"}, ["kubernetesVersion"]),
    ],
)
def test_a_pause_refuses_what_needs_a_roll(change, paths):
    assert refused(RUNNING, RUNNING | change) == []
    assert sorted(set(refused(RUNNING, RUNNING | change | PAUSED))) == paths


def test_a_pause_is_refused_with_the_upgrade_from_version_1():
    of_version_1 = {path: value for path, value in facts(spec_of()).items() if not path.endswith(".members")}
    assert [found.path for found in refusals(of_version_1, facts(spec_of(**PAUSED)))] == ["updates.paused"]
