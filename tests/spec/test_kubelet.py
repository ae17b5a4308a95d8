import pytest

from pulumi_keelson.render.kubelet import kubelet_config
from pulumi_keelson.spec.checks.cluster import check
from pulumi_keelson.spec.kubelet.settings import max_pods, prefix_count
from pulumi_keelson.spec.models.cluster import ClusterSpec
from pulumi_keelson.spec.readers.kubelet_fields import OWNED
from pulumi_keelson.spec.readers.kubelet_values import STRICTER_READERS
from pulumi_keelson.spec.topology import groups
from pulumi_keelson.spec.versions import releases
from tests.spec.kubelet_samples import kubelet_sample
from tests.spec.support import findings, load


def rendered(settings, pool="web"):
    spec = load(settings).spec
    return kubelet_config(spec, next(group for group in groups(spec) if group.pool == pool))


def test_a_group_merges_over_the_cluster_over_the_defaults():
    settings = """
        featureGates: {EnvFiles: true, ContainerRestartRules: true},
        kubelet: {maxPods: 50, kubeAPIQPS: "20", evictionHard: {memory: {available: 300Mi}}},
        nodeGroups: {web: {kubelet: {maxPods: 30, kubeReserved: {cpu: 1}, featureGates: {EnvFiles: false}}}}
    """
    web, masters = rendered(settings), rendered(settings, "masters")
    assert (web["maxPods"], masters["maxPods"], web["kubeAPIQPS"]) == (30, 50, 20)
    assert web["kubeReserved"] == {"cpu": "1", "memory": "512Mi"}
    assert web["evictionHard"]["memory.available"] == "300Mi"
    assert web["evictionHard"]["nodefs.available"] == "10%"
    assert web["featureGates"] == {"ContainerRestartRules": True, "EnvFiles": False}
    assert masters["featureGates"]["EnvFiles"] is True


def test_what_keelson_owns_is_derived_and_keeps_its_neighbours():
    config = rendered(
        "network: {serviceCidr: 172.31.0.0/20, clusterDomain: corp.internal},"
        "kubelet: {authentication: {webhook: {cacheTTL: 1m}}}"
    )
    assert (config["clusterDNS"], config["clusterDomain"]) == (["172.31.0.10"], "corp.internal")
    assert config["authentication"]["webhook"] == {"cacheTTL": "1m", "enabled": True}


def test_the_order_of_keys_does_not_change_the_config():
    one = rendered("kubelet: {kubeAPIQPS: 1, systemReserved: {cpu: 1m, pid: 9}}")
    other = rendered("kubelet: {systemReserved: {pid: 9, cpu: 1m}, kubeAPIQPS: 1}")
    assert repr(one) == repr(other)


@pytest.mark.parametrize(
    ("settings", "pods", "prefixes"),
    [
        ("", 110, 7),
        ("nodeGroups: {web: {machineType: t3.small}}", 48, 3),
        ("kubelet: {maxPods: 17}", 17, 2),
        ("network: {plugin: none, nodeCidrMaskSize: 26}", 62, 0),
    ],
)
def test_pods_follow_the_addresses(settings, pods, prefixes):
    spec = load(settings).spec
    assert (max_pods(spec, groups(spec)[-1]), prefix_count(spec, groups(spec)[-1])) == (pods, prefixes)


def test_every_rule_names_a_field_that_upstream_has():
    for path in [*OWNED, *STRICTER_READERS]:
        kind = releases()[-1].facts("kubelet")
        for key in path.split("."):
            kind = kind[1] if isinstance(kind, list) else kind
            assert key in kind, path
            kind = kind[key]


@pytest.mark.parametrize("version", [f"1.{release.minor}.0" for release in releases()])
def test_generated_settings_get_a_verdict_and_accepted_ones_read_back_unchanged(version):
    accepted = 0
    for seed in range(200):
        settings = {"kubernetesVersion": version, "kubelet": kubelet_sample(seed, version)}
        errors, warnings = findings(load, settings)
        assert all(
            error.path.startswith(("kubelet.", "masters.kubelet.", "nodeGroups.web.")) for error in errors
        )
        if not errors:
            accepted += 1
            spec = load(settings).spec
            assert ClusterSpec.model_validate(spec.model_dump(mode="json", by_alias=True)) == spec
            assert check(spec) == ([], warnings)
    assert 40 < accepted < 160
