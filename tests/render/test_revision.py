"""What replaces a machine: the agent's archive, and the settings that a preview shows."""

from functools import reduce

from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_keelson.render.revision import machine_settings, revision
from pulumi_keelson.spec.kubelet.settings import merged
from pulumi_keelson.spec.topology import groups
from tests.render.specs import NAMES, spec_of

BASE = {"nodeGroups": {"web": {"minSize": 1}}, "apiServers": {"count": 1}}
IN_PLACE = [
    {"nodeGroups": {"web": {"labels": {"a": "b"}, "taints": ["a:NoSchedule"], "maxSize": 9, "maxSurge": 2}}},
    {"masters": {"taints": []}},
    {"api": {"publicName": "api.example.com", "loadBalancer": "internal", "allowedCidrs": ["10.0.0.0/8"]}},
    {"backups": {"keep": 3}, "deletionProtection": True},
    {"etcd": {"main": {"volumeSize": 40}}},
    {"kubeProxy": {"featureGates": {"ContextualLogging": False}}},
    {"tags": {"Owner": "web"}, "masters": {"iamPolicies": ["arn:aws:iam::aws:policy/ReadOnlyAccess"]}},
    {
        "addons": {"ebsCsi": {"enabled": True}},
        "iam": {"permissionsBoundary": "arn:aws:iam::123456789012:policy/b"},
    },
]
ROLLING = [
    {"nodeGroups": {"web": {"spot": {"enabled": True}}}},
    {"nodeGroups": {"web": {"otherMachineTypes": ["m6a.large"]}}},
    {"nodeGroups": {"web": {"rootVolumeThroughput": 250}}},
    {"masters": {"cloudConfig": {"runcmd": [["true"]]}}},
    {"access": {"ssm": True}},
    {"access": {"sshKeyName": "ops"}},
    {"access": {"oidc": {"issuerUrl": "https://login.example.com", "clientId": "k8s"}}},
    {"iam": {"pullFromEcr": True}},
    {"security": {"encryptSecrets": False}},
    {"security": {"auditLog": {"enabled": True, "rules": [{"level": "Request"}]}}},
    {"mirrors": {"files": "https://mirror.example.com"}},
    {"mirrors": {"packages": "https://mirror.example.com/debian"}},
    {"mirrors": {"images": "mirror.example.com"}},
    {"kubernetesVersion": "1.33.4"},
    {"featureGates": {"ContextualLogging": False}},
    {"nodeName": "instanceId"},
    {"kubelet": {"maxPods": 60}},
    {"masters": {"count": 3}},
    {"masters": {"machineType": "m7g.large"}},
    {"masters": {"rootVolumeSize": 100}},
    {"apiServers": {"generation": 1}},
    {"nodeGroups": {"web": {"nodeName": "privateDns"}}},
    {"nodeGroups": {"web": {"image": "ami-0123456789abcdef0"}}},
    {"nodeGroups": {"web": {"kubelet": {"kubeAPIQPS": 20}}}},
    {"etcd": {"main": {"placement": "dedicated"}}},
    {"etcd": {"events": {"enabled": True}}},
    {"kubeApiServer": {"extraArgs": {"event-ttl": "2h"}}},
    {"kubeScheduler": {"extraArgs": {"v": "4"}}},
    {"kubeControllerManager": {"featureGates": {"ContextualLogging": False}}},
]
CHANGES = st.sampled_from(ROLLING + IN_PLACE)


def described(*changes):
    spec = spec_of(**reduce(merged, changes, BASE))
    return {
        group.name: (machine_settings(spec, group, NAMES), revision(spec, group, NAMES, group.machine.image))
        for group in groups(spec)
    }


@settings(derandomize=True, deadline=None, database=None, max_examples=12)
@given(st.lists(CHANGES, max_size=4), CHANGES)
def test_the_shown_settings_differ_exactly_when_the_revision_does(before, change):
    old, new = described(*before), described(*before, change)
    for name in old.keys() & new.keys():
        assert (old[name][0] == new[name][0]) == (old[name][1] == new[name][1]), name


def test_each_rolling_change_shows_on_the_machines_that_it_replaces():
    old = described()
    for change in ROLLING:
        new = described(change)
        shown, rolled = ({name for name in old if old[name][part] != new[name][part]} for part in (0, 1))
        assert shown == rolled != set(), change


def test_changes_in_place_replace_nothing():
    assert described(*IN_PLACE) == described()


def test_the_order_of_keys_replaces_nothing():
    def with_keys(order):
        period = dict(order([("priority", 0), ("shutdownGracePeriodSeconds", 30)]))
        kubelet = order([("kubeAPIQPS", 20), ("shutdownGracePeriodByPodPriority", [period])])
        flags = order([("v", "2"), ("event-ttl", "2h")])
        return described({"kubelet": dict(kubelet), "kubeApiServer": {"extraArgs": dict(flags)}})

    one, other = ([found for _, found in with_keys(order).values()] for order in (list, reversed))
    assert one == other
