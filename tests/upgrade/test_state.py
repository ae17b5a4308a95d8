"""The present code, run on each release's projects, leaves the resources of that release's state alone."""

import copy

import pytest

from tests.upgrade import engine, state
from tests.upgrade.releases import RELEASES, recording

STACKS = [
    pytest.param(release, stack, id=f"{release}-{stack}")
    for release in RELEASES
    for stack in engine.stacks_in(recording(release) / "projects")
]
VOLUME = (
    "keelson:index:Cluster$keelson:index:EtcdCluster$aws:ebs/volume:Volume::cluster-etcd-main-etcd-main-0"
)
STORE = "keelson:index:Cluster$keelson:index:Store$aws:s3/bucket:Bucket::cluster-store"
TEMPLATE = (
    "keelson:index:Cluster$keelson:index:Masters$aws:ec2/launchTemplate:LaunchTemplate::cluster-master-0"
)
# A component with a grandchild, and the arguments that name it.
PROGRAM = """
import pulumi
outer = pulumi.ComponentResource({})
inner = pulumi.ComponentResource("a:b:Inner", "inner", None, pulumi.ResourceOptions(parent=outer))
pulumi.CustomResource("a:b:Disk", "disk", None, pulumi.ResourceOptions(parent=inner))
"""


@pytest.mark.parametrize(("release", "stack"), STACKS)
def test_an_upgrade_changes_only_what_it_may(release, stack):
    old = state.recorded(release, stack)
    changes = state.forbidden_changes(old, state.summary(state.upgraded(release, stack)))
    assert not changes, "\n".join(changes)


@pytest.mark.parametrize(("release", "stack"), STACKS)
def test_protection_does_not_block_an_upgrade(release, stack):
    new = state.summary(state.upgraded(release, stack))
    assert state.refused_by_pulumi(state.recorded(release, stack), new) == []


@pytest.mark.parametrize(
    ("address", "change", "verdict"),
    [
        (VOLUME, {"inputs": {"availabilityZone": "eu-west-1c"}}, "changes availabilityZone"),
        (VOLUME, {"inputs": {"snapshotId": "snap-1"}}, "changes snapshotId"),
        (VOLUME, {"provider": "Provider/other"}, "changes provider"),
        (STORE, {"protect": False}, "loses protect"),
        (f"{STORE}-backups", {"retainOnDelete": False}, "loses retainOnDelete"),
        (TEMPLATE, {"inputs": {"userData": "#0"}}, "no longer keeps userData secret"),
        (TEMPLATE, {"inputs": {"userData": "secret #0"}}, None),
        (VOLUME, {"protect": False}, "loses protect"),
        (TEMPLATE, {"protect": False}, None),
    ],
)
def test_a_change_to_a_resource_is_judged(address, change, verdict):
    old = state.recorded("v1", "shipped-prod")
    new = copy.deepcopy(old)
    resource = new["resources"][address]
    resource |= change | {"inputs": resource["inputs"] | change.get("inputs", {})}
    found = [
        line.removeprefix(f"{address} ").partition(" from ")[0] for line in state.forbidden_changes(old, new)
    ]
    assert found == ([verdict] if verdict else [])


def test_a_renamed_resource_is_deleted_unless_it_or_an_ancestor_has_an_alias(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: shop")
    (tmp_path / "Pulumi.dev.yaml").write_text("config: {}")

    def summary(arguments, old_addresses=()):
        (tmp_path / "__main__.py").write_text(PROGRAM.format(arguments))
        return state.summary(engine.run(engine.Stack(tmp_path, tmp_path / "Pulumi.dev.yaml"), old_addresses))

    old = summary('"a:b:Old", "outer"')
    changes = state.forbidden_changes(old, summary('"a:b:New", "outer"', old["resources"]))
    assert any(line.startswith("a:b:Old$a:b:Inner$a:b:Disk::disk is deleted") for line in changes)
    assert "a:b:New$a:b:Inner$a:b:Disk::disk is created" in changes
    aliased = '"a:b:New", "outer", None, pulumi.ResourceOptions(aliases=[pulumi.Alias(type_="a:b:Old")])'
    assert state.forbidden_changes(old, summary(aliased, old["resources"])) == []
