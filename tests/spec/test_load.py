import json
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Network
from itertools import combinations

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_keelson.spec.addresses import edge_subnet, node_subnet
from pulumi_keelson.spec.checks.cluster import check
from pulumi_keelson.spec.findings import ConfigError
from pulumi_keelson.spec.loading.load import load_config
from pulumi_keelson.spec.models.cluster import ClusterSpec
from pulumi_keelson.spec.models.machines import MastersSpec
from pulumi_keelson.spec.models.network import NetworkSpec
from pulumi_keelson.spec.versions import component_gates, release
from tests.spec.support import assert_only, assert_verdict, findings, load, values_of


def test_all_errors_come_at_once_with_the_checks_of_what_could_be_read():
    with pytest.raises(ConfigError) as refusal:
        load(
            "masters: {count: 2}, featureGates: {PodPriority: true}, network: {serviceCidr: 10.0.1.0/24},"
            "kubelet: {maxPod: 1, imageGCHighThresholdPercent: 70}, etcd: {events: {members: 3}}"
        )
    assert {error.path for error in refusal.value.errors} == {
        "masters.count",
        "featureGates.PodPriority",
        "network.serviceCidr",
        "kubelet.maxPod",
        "kubelet.imageGCHighThresholdPercent",
    }
    assert [warning.path for warning in refusal.value.warnings] == ["etcd.events.members"]
    assert str(refusal.value).startswith("The stack's config has 5 errors:\n  kubelet.maxPod: is not a")


def test_the_region_and_the_version_are_required():
    errors, _ = findings(load_config, {"keelson:featureGates": {"NotYetKnown": True}}, "shop")
    assert [(error.path, error.message[:11]) for error in errors] == [
        ("aws:region", "is required"),
        ("kubernetesVersion", "is required"),
    ]


def test_the_stack_names_the_cluster_unless_its_name_will_not_do():
    assert load("").spec.cluster_name == "shop"
    assert_only(findings(load_config, values_of(""), "Prod_1")[0], "clusterName", "must be set")


def test_other_namespaces_are_left_alone_unless_they_look_like_a_slip():
    values = values_of("") | {"aws:profile": "work", "pulumi:tags": {"a": "b"}}
    assert findings(load_config, values, "shop", ["aws:profile"]) == ([], [])
    errors, _ = findings(load_config, values | {"keelsen:masters": {}}, "shop")
    assert_only(errors, "keelsen:masters", "did you mean keelson:masters?")


def test_a_secret_is_never_echoed():
    errors, _ = findings(load_config, values_of("masters: {count: hunter2}"), "shop", ["keelson:masters"])
    assert_only(errors, "masters", "holds a secret")
    assert "hunter2" not in str(errors)


@pytest.mark.parametrize(
    ("cluster", "name"), [("shop", "api.shop.example.com"), ("shop.example.com", "api.shop.example.com")]
)
def test_the_public_name_defaults_into_the_zone(cluster, name):
    assert (
        load(f"clusterName: {cluster}, api: {{dns: public, zone: example.com}}").spec.api.public_name == name
    )


def chain_for(name, days):
    key, end = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC) + timedelta(days=days)
    subject = x509.Name.from_rfc4514_string("CN=test")
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, end - timedelta(days=90), end)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


@pytest.mark.parametrize(
    ("name", "days", "has_key", "verdict"),
    [
        ("*.example.com", 30, True, "ok"),
        ("example.com", 30, True, "error api.certificate: is for example.com, not for api.example.com"),
        ("api.example.com", -1, True, "warning api.certificate: expired on"),
        ("api.example.com", 30, False, "error api.certificate: needs its private key"),
    ],
)
def test_a_certificate_must_fit_the_name_and_have_its_key(name, days, has_key, verdict):
    key = {"apiCertificateKey": {"secure": "v1:abc"}} if has_key else {}
    assert_verdict(
        {"api": {"publicName": "api.example.com", "certificate": chain_for(name, days)}} | key, verdict
    )


def test_allowed_ranges_must_fit_a_security_group():
    api = {
        "allowedCidrs": [f"203.0.113.{host}" for host in range(31)],
        "dns": "public",
        "zone": "example.com",
    }
    assert_verdict({"api": api}, "ok")
    assert_verdict({"api": api | {"requestCertificate": True}}, "error api.allowedCidrs: needs 62 rules")


def test_a_program_can_build_and_check_a_spec():
    masters = MastersSpec(machine_type="t3.nano", taints=[])
    errors, _ = check(
        ClusterSpec(region="eu-west-1", cluster_name="a", kubernetes_version="1.34.3", masters=masters)
    )
    assert_only(errors, "masters.machineType", "needs 2 vCPUs")


def test_a_component_overrides_the_cluster_gates():
    spec = load("featureGates: {EnvFiles: true}, kubeScheduler: {featureGates: {EnvFiles: false}}").spec
    assert component_gates(spec, "kube-scheduler") == {"EnvFiles": False}
    assert component_gates(spec, "kube-proxy") == {"EnvFiles": True}


def test_a_release_names_its_images():
    assert release("1.34.3") == (
        34,
        "registry.k8s.io/pause:3.10.1",
        "registry.k8s.io/coredns/coredns:v1.12.1",
    )


def test_subnets_lie_apart_inside_the_vpc():
    network = NetworkSpec(zones=6)
    subnets = [cut(network, zone) for cut in (node_subnet, edge_subnet) for zone in range(6)]
    assert (subnets[0], subnets[7]) == (IPv4Network("10.0.32.0/19"), IPv4Network("10.0.4.0/22"))
    assert all(subnet.subnet_of(network.cidr) for subnet in subnets)
    assert not any(one.overlaps(other) for one, other in combinations(subnets, 2))


SCHEMA = ClusterSpec.model_json_schema()


def test_every_setting_is_described():
    for model in (SCHEMA, *SCHEMA["$defs"].values()):
        assert [key for key, field in model["properties"].items() if not field.get("description")] == []


def paths(schema, path=()):
    schema = SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    yield path
    inner = schema.get("properties", {})
    if isinstance(schema.get("additionalProperties"), dict):
        inner = {"web": schema["additionalProperties"]}
    for key, value in inner.items():
        yield from paths(value, (*path, key))


PATHS = [
    *list(paths(SCHEMA))[1:],
    *(("kubelet", field) for field in release("1.34.3").facts("kubelet")),
    *(("kubeApiServer", "extraArgs", flag) for flag in release("1.34.3").facts("flags")["kube-apiserver"]),
]
WORDS = st.sampled_from(["", "null", "[]", "{", "[1", "1.5", "²", "1e999", "-", "a.b", "memory", "5%", "\n"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.sampled_from(PATHS), ANYTHING)
def test_any_value_anywhere_gets_a_verdict_in_our_own_words(path, value):
    for key in reversed(path):
        value = {key: value}
    errors, _ = findings(load, json.loads(json.dumps(value)))
    for error in errors:
        assert error.path
        assert "Input should" not in error.message
        assert "invalid literal" not in error.message
