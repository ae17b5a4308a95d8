import json
from pathlib import Path

import pytest
from kubernetes_validate import ValidationError, validate

from pulumi_keelson.manifests import (
    autoscaler,
    catalog,
    downloads,
    identity,
    metrics_server,
    needs_issuer,
    plugins,
)
from pulumi_keelson.render import firewall
from pulumi_keelson.render.names import Names
from pulumi_keelson.spec.versions import releases
from tests.addons.support import ALL, KEY, OIDC, full_spec, objects_of, one, pods_of
from tests.render.goldens import assert_golden
from tests.render.specs import NAMES, group_of, spec_of

INLINE_POLICY_LIMIT = 10_240
MIRROR = "registry.example.com/cache"
POLICIES = {
    **{
        addon.account: identity.policy(*addon.statements(full_spec(), NAMES))
        for addon in catalog.addons(full_spec())
        if addon.statements
    },
    "issuer-bucket": identity.bucket_policy(NAMES),
    "trust": identity.trust_policy(NAMES, "shop", "web"),
}


@pytest.mark.parametrize("name", POLICIES)
def test_policy(name):
    text = json.dumps(POLICIES[name], indent=2) + "\n"
    assert_golden(f"policy-{name}.json", text, Path(__file__).with_name("golden"))


def test_policies_fit_iam_with_the_longest_cluster_name():
    names = Names("c" * 106, "ap-southeast-2", NAMES.account)
    for addon in catalog.addons(full_spec()):
        statements = addon.statements(full_spec(), names) if addon.statements else []
        assert len(json.dumps(identity.policy(*statements))) < INLINE_POLICY_LIMIT


def test_role_names_fit_iam_and_stay_apart():
    names = Names("c" * 106, NAMES.region, NAMES.account)
    accounts = [("a", "x" * 253), ("b", "x" * 253), ("a", "x" * 252), ("a-b", "c"), ("a", "b-c")]
    made = {identity.role_name(names, *account) for account in accounts}
    assert len(made) == len(accounts) and max(map(len, made)) == 64


@pytest.mark.parametrize(
    ("settings", "needed"),
    [
        ({}, False),
        ({"iam": {"publishIssuer": True}}, True),
        ({"iam": {"serviceAccounts": {"web": {"namespace": "shop"}}}}, True),
        *(({"addons": {name: on}}, name != "metricsServer") for name, on in ALL.items()),
    ],
)
def test_the_issuer_is_published_only_when_a_role_needs_it(settings, needed):
    assert needs_issuer(spec_of(**settings)) is needed


def test_objects_have_distinct_pulumi_names():
    names = [(item["kind"], item["metadata"]["name"].replace(":", "-")) for item in objects_of(full_spec())]
    assert len(names) == len(set(names))


def images_in(spec):
    return {container["image"] for pod in pods_of(spec).values() for container in pod["containers"]}


@pytest.mark.parametrize("minor", [release.minor for release in releases()])
def test_each_release_has_pins_and_lists_just_what_its_pods_pull(minor):
    spec = full_spec().model_copy(update={"kubernetes_version": f"1.{minor}.0"})
    assert images_in(spec) == set(downloads.images(spec))
    for name in ("cluster-autoscaler", "aws-cloud-controller-manager"):
        assert f":v1.{minor}." in pods_of(spec)[name]["containers"][0]["image"]
    assert minor in plugins.CILIUM


def test_every_image_comes_from_the_mirror():
    spec = full_spec(mirrors={"images": MIRROR})
    assert images_in(spec) == {image.replace("registry.k8s.io", MIRROR) for image in downloads.images(spec)}


@pytest.mark.parametrize("plugin", ["cilium", "calico"])
def test_a_plugin_is_told_of_the_mirror_and_listed_without_it(plugin):
    spec = spec_of(network={"plugin": plugin}, mirrors={"images": MIRROR})
    values = json.dumps(plugins.releases(spec)[-1].values)
    assert values.count(MIRROR) == 2 and "quay.io" not in values
    assert any(image.startswith(f"quay.io/{plugin}/") for image in downloads.images(spec))
    assert all(plugin in chart for chart in downloads.charts(spec)) and downloads.charts(spec)


@pytest.mark.parametrize("plugin", ["vpc", "none"])
def test_other_plugins_have_no_chart(plugin):
    assert downloads.charts(spec_of(network={"plugin": plugin})) == []


def test_pods_can_run_where_every_node_is_tainted_and_can_be_drained():
    groups = {"gpu": {"taints": ["gpu=yes:NoSchedule"]}}
    spec = full_spec(masters={"taints": ["own=yes:NoExecute"]}, nodeGroups=groups)
    for item in objects_of(spec):
        if item["kind"] == "Deployment":
            name = item["metadata"]["name"]
            assert {"own", "gpu"} <= {found["key"] for found in pods_of(spec)[name]["tolerations"]}
            budget = one(spec, "PodDisruptionBudget", name)["spec"]
            assert budget["selector"] == item["spec"]["selector"]
            assert (budget["maxUnavailable"], budget["unhealthyPodEvictionPolicy"]) == (1, "AlwaysAllow")


def test_calicos_own_pods_start_before_the_network_and_leave_a_cordoned_node():
    values = plugins.releases(spec_of(network={"plugin": "calico"}))[-1].values
    typha = values["installation"]["typhaDeployment"]["spec"]["template"]["spec"]
    for tolerations in (values["tolerations"], typha["tolerations"]):
        keys = {toleration.get("key") for toleration in tolerations}
        assert "node.kubernetes.io/not-ready" in keys
        assert keys.isdisjoint({None, "node.kubernetes.io/unschedulable"})


@pytest.mark.parametrize(
    ("plugin", "protocol", "port"),
    [
        ("cilium", "udp", 8472),
        ("cilium", "tcp", 4240),
        ("calico", "udp", 4789),
        ("calico", "tcp", 5473),
        ("calico", "tcp", 5443),
        ("vpc", "tcp", metrics_server.PORT),
    ],
)
def test_the_ports_of_plugins_and_add_ons_are_open_between_all_nodes(plugin, protocol, port):
    between_nodes = (firewall.NODES, firewall.NODES, protocol)
    assert any(
        (rule.target, rule.source, rule.protocol) == between_nodes and rule.ports[0] <= port <= rule.ports[1]
        for rule in firewall.rules(spec_of(network={"plugin": plugin}))
    )


def test_the_providers_admin_groups_are_bound_with_their_prefix():
    binding = one(full_spec(), "ClusterRoleBinding", "keelson:oidc-admins")
    assert [subject["name"] for subject in binding["subjects"]] == ["oidc:ops", "oidc:sre"]
    assert binding["roleRef"]["name"] == "cluster-admin"
    bare = spec_of(access={"oidc": OIDC | {"groupsPrefix": "-"}})
    assert one(bare, "ClusterRoleBinding", "keelson:oidc-admins")["subjects"][0]["name"] == "ops"
    assert "oidc" not in json.dumps(objects_of(spec_of()))


def test_volumes_get_the_stacks_key_and_tags():
    assert one(full_spec(), "StorageClass", "gp3")["parameters"]["kmsKeyId"] == KEY
    flags = pods_of(full_spec())["ebs-csi-controller"]["containers"][0]["args"]
    assert "--extra-tags=cost centre=12,team=web" in flags
    plain = spec_of(addons=ALL)
    assert one(plain, "StorageClass", "gp3")["parameters"] == {"type": "gp3", "encrypted": "true"}
    assert "kms:" not in json.dumps(catalog.addons(plain)[1].statements(plain, NAMES))


def tags_of(**group):
    spec = full_spec(nodeGroups={"batch": {"minSize": 0, "maxSize": 5, **group}})
    found = group_of(spec, "nodes-batch")
    tags = autoscaler.group_tags(spec, found)
    return {key.removeprefix(f"{autoscaler.TEMPLATE}/"): value for key, value in tags.items()}


def test_an_empty_group_is_pictured_by_its_smallest_type():
    tags = tags_of(
        machineType="m6i.xlarge",
        otherMachineTypes=["m6i.large"],
        labels={"team": "data"},
        taints=["batch=yes:NoSchedule", "batch=no:PreferNoSchedule"],
        kubelet={
            "maxPods": 30,
            "kubeReserved": {"cpu": "100m", "memory": "500Mi"},
            "evictionHard": {"memory.available": "77Mi"},
        },
    )
    assert tags == {
        autoscaler.ENABLED_TAG: "true",
        "taint/batch": "yes:NoSchedule",
        "resources/cpu": "1900m",
        "resources/memory": "7000Mi",
        "resources/ephemeral-storage": "56033Mi",
        "resources/pods": "30",
        "label/keelson.internal/group": "batch",
        "label/team": "data",
    }


def test_labels_give_way_to_the_limits_on_tags():
    long = f"{'a' * 40}.example.com/{'b' * 40}"
    labels = {long: "x"} | {f"label-{index}": "x" for index in range(60)}
    tags = tags_of(labels=labels, taints=["batch:NoSchedule"])
    assert len(tags) == 45 and {"taint/batch", "resources/cpu"} <= tags.keys()
    assert f"label/{long}" not in tags


def test_only_node_groups_of_an_autoscaled_cluster_are_tagged():
    assert autoscaler.group_tags(full_spec(), group_of(full_spec(), "master-0")) == {}
    without = full_spec(addons={})
    assert autoscaler.group_tags(without, group_of(without, "nodes-workers")) == {}


@pytest.mark.parametrize("release", releases(), ids=str)
def test_every_object_fits_the_schema_of_each_supported_version(release):
    objects = objects_of(full_spec(kubernetesVersion=f"1.{release.minor}.0"))
    # An APIService belongs to the aggregator, whose schema isn't among these. The real API server judges it.
    for item in (item for item in objects if item["kind"] != "APIService"):
        assert validate(item, f"1.{release.minor}", strict=True) == f"1.{release.minor}"
    with pytest.raises(ValidationError):
        validate(objects[-1] | {"misspelt": 1}, f"1.{release.minor}", strict=True)
