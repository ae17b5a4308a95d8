"""The components, used alone in a program: each is complete when its constructor returns."""

from types import SimpleNamespace

import pulumi
import pulumi_aws as aws
import pytest

from pulumi_keelson import (
    ApiServers,
    ApiServersArgs,
    Cluster,
    ClusterArgs,
    ClusterBase,
    ClusterSpec,
    EtcdCluster,
    EtcdClusterArgs,
    Masters,
    MastersArgs,
    NodeGroup,
    NodeGroupArgs,
    NodeGroupSpec,
)
from pulumi_keelson.protocol import layout
from tests.program import audit, rig
from tests.program.test_cluster import needed_by
from tests.render.specs import REGION

NO_OUTPUTS = SimpleNamespace(outputs={})
GPU = {"minSize": 1, "maxSize": 4, "labels": {"kind": "gpu"}, "kubelet": {"maxPods": 40}}


def arguments(**settings):
    basics = {"clusterName": "shop", "region": REGION, "kubernetesVersion": "1.34.3", "network": {"zones": 1}}
    return ClusterArgs(ClusterSpec.model_validate(basics | settings))


def run(program):
    return rig.run({"aws:region": REGION}, lambda: program() or NO_OUTPUTS)


def with_added(*names, opts=lambda: None, **settings):
    def program():
        cluster = Cluster("shop", arguments(**settings), opts())
        spec = NodeGroupSpec.model_validate(GPU)
        groups = [NodeGroup(name, NodeGroupArgs(cluster=cluster, spec=spec)) for name in names]
        return SimpleNamespace(outputs=cluster.outputs | groups[0].outputs)

    return run(program)


def without_secrets(program, kind):
    return {found.id: rig.in_the_clear(found.marked_inputs) for found in program.all(kind)}


def test_the_components_alone_build_the_machines_that_a_cluster_does():
    settings = {"apiServers": {"count": 1}, "etcd": {"events": {"enabled": True}}, "nodeGroups": {"gpu": GPU}}

    def by_hand():
        base = ClusterBase("shop", arguments(**settings))
        etcd = [EtcdCluster(f"shop-etcd-{name}", EtcdClusterArgs(base, name)) for name in ("main", "events")]
        Masters("masters", MastersArgs(base, etcd, ApiServers("servers", ApiServersArgs(base, etcd))))
        NodeGroup("gpu", NodeGroupArgs(cluster=base))

    parts, whole = run(by_hand), run(lambda: Cluster("shop", arguments(**settings)))
    assert parts.machines.keys() == {"master-0", "api-server-0", "nodes-gpu"}
    for kind in ("Group", "LaunchTemplate", "Volume", "NetworkInterface", "LifecycleHook"):
        assert without_secrets(parts, kind) == without_secrets(whole, kind)
    objects = without_secrets(whole, "BucketObjectv2")
    only_whole = objects.keys() - without_secrets(parts, "BucketObjectv2").keys()
    assert {objects[name]["key"].partition("/")[0] for name in only_whole} <= {"state", "operator"}


def test_masters_name_every_part_that_they_lack():
    def program():
        base = ClusterBase("shop", arguments(apiServers={"count": 1}))
        Masters("masters", MastersArgs(base, []))

    with pytest.raises(pulumi.RunError, match=r"an EtcdCluster for etcd\.main and the ApiServers"):
        run(program)


@pytest.fixture(scope="module")
def added():
    return with_added("gpu", "more")


def test_an_added_group_is_built_as_one_of_the_spec_is(added):
    listed = run(lambda: Cluster("shop", arguments(nodeGroups={"gpu": GPU, "more": GPU})))
    for kind in ("LaunchTemplate", "Role", "RolePolicy", "SecurityGroup", "SecurityGroupIngressRule"):
        assert without_secrets(added, kind) == without_secrets(listed, kind)
    config = layout.group_config("nodes-gpu")
    assert added.objects[config] == listed.objects[config]
    assert audit.duplicates(added) == []


def test_an_added_group_gives_its_name_in_aws_and_its_role(added):
    group = added.by_id["Group/shop-nodes-gpu"]
    profile = added.machines["nodes-gpu"].template["iamInstanceProfile"]
    assert added.outputs["autoScalingGroup"] == group["name"]
    assert added.outputs["roleArn"].replace("Role/", "InstanceProfile/") == profile["arn"]
    assert {"key": layout.ADDED_GROUP_TAG, "value": "gpu", "propagateAtLaunch": False} in group["tags"]


def test_added_groups_roll_after_the_cluster_and_one_at_a_time(added):
    cluster_roll, (first, second) = added.one("NodeRoll"), added.all("AddedGroupRoll")
    assert cluster_roll["groups"].keys() == {"master-0"}
    assert first["groups"].keys() == {"master-0", "nodes-gpu"}
    assert {cluster_roll.urn, added.by_id["Group/shop-nodes-gpu"].urn} <= needed_by(added, first)
    assert first.urn in needed_by(added, second)
    assert first.request.deletedWith == cluster_roll.urn


def test_an_added_group_has_its_clusters_provider_and_tags():
    def opts():
        return pulumi.ResourceOptions(providers=[aws.Provider("other", region=REGION)])

    program = with_added("gpu", opts=opts, tags={"Owner": "web"})
    made = [found for found in program.by_id.values() if found.request.type.startswith("aws:")]
    assert all("::other::" in found.request.provider for found in made)
    assert program.machines["nodes-gpu"].template["tags"]["Owner"] == "web"


@pytest.mark.parametrize(
    ("name", "spec", "error"),
    [
        ("web", {"maxSize": 1}, "already has a group web"),
        ("gpu", {"maxSize": 1, "zones": [f"{REGION}c"]}, r"nodeGroups\.gpu\.zones"),
        ("gpu", {"maxSize": 1, "kubelet": {"maxPods": 9000}}, r"maxPods"),
        ("GPU nodes", {"maxSize": 1}, "GPU nodes"),
    ],
)
def test_an_added_group_is_checked_with_its_cluster(name, spec, error):
    def program():
        cluster = Cluster("shop", arguments(nodeGroups={"web": {"maxSize": 1}}))
        NodeGroup(name, NodeGroupArgs(cluster=cluster, spec=NodeGroupSpec.model_validate(spec)))

    with pytest.raises(pulumi.RunError, match=error):
        run(program)


def test_a_cluster_gives_the_ids_that_a_program_builds_on():
    program = rig.build_stack("prod")
    outputs, zones = program.outputs, [REGION + letter for letter in "abc"]
    for name in ("subnetIds", "edgeSubnetIds"):
        assert {zone: program.by_id[key]["availabilityZone"] for zone, key in outputs[name].items()} == {
            zone: zone for zone in zones
        }
    tables = {link["subnetId"]: link["routeTableId"] for link in program.all("RouteTableAssociation")}
    assert outputs["routeTableIds"] == {
        "public": tables[outputs["edgeSubnetIds"][zones[0]]],
        **{zone: tables[key] for zone, key in outputs["subnetIds"].items()},
    }
    groups = outputs["securityGroupIds"]
    assert program.machines["nodes-general"].security_groups == [groups["worker"], groups["nodes"]]
    assert outputs["nodeGroups"]["general"] == {
        "autoScalingGroup": program.by_id["Group/cluster-nodes-general"]["name"],
        "roleArn": "Role/cluster-roles-nodes-general",
    }
