"""What the loader refuses is mended or dropped, with a note, and never so that more is allowed."""

import json

import pytest

from tests.kops.support import imported, refusal, small

TINY = """subnets: [{name: west-a, zone: eu-west-1a, type: Public, cidr: 10.30.0.0/27},
                    {name: west-b, zone: eu-west-1b, type: Public, cidr: 10.30.1.0/27}]"""


@pytest.mark.parametrize(
    ("cluster", "path"),
    [
        ("kubelet: {clusterDNS: 10.0.0.10}", "spec.kubelet.clusterDNS"),
        ("kubelet: {maxPods: 5000}", "spec.kubelet.maxPods"),
        ("kubelet: {evictionSoft: memory.available<1Gi}", "spec.kubelet.evictionSoft"),
        ("kubelet: {imageGCHighThresholdPercent: 70}", "spec.kubelet.imageGCHighThresholdPercent"),
        ("kubelet: {kubeReserved: {memory: 900Gi}}", "spec.kubelet.kubeReserved"),
        ("kubeProxy: {featureGates: {Gone: 'true'}}", "spec.kubeProxy.featureGates.Gone"),
        ("kubeAPIServer: {securePort: 8443}", "spec.kubeAPIServer.securePort"),
        ("serviceClusterIPRange: 10.30.0.0/20", "spec.serviceClusterIPRange"),
    ],
)
def test_a_refused_setting_is_dropped_by_name(cluster, path):
    assert f"{path}: the stack can't have " in imported(small(cluster))[1]


def test_only_the_refused_items_of_a_list_go():
    spec, report = imported(
        small(workers="taints: ['a:Never', 'b:NoSchedule', 'b:NoSchedule ', 'c:NoExecute']")
    )
    assert [taint.key for taint in spec.node_groups["workers"].taints] == ["b", "c"]
    assert "spec.taints[0]" in report
    assert "spec.taints[1]" not in report


def test_small_subnets_are_laid_out_anew():
    spec, report = imported(small(TINY))
    assert (str(spec.network.cidr), spec.network.subnets, spec.network.plugin) == ("10.30.0.0/16", {}, "vpc")
    assert spec.network.zones == ["eu-west-1a", "eu-west-1b"]
    assert "spec.subnets[1].cidr: Keelson cuts the VPC's range into subnets itself" in report


def test_a_large_group_keeps_its_size_unless_the_plugin_was_chosen():
    manifests = small(workers="maxSize: 900")
    spec, report = imported(manifests)
    assert (spec.node_groups["workers"].max_size, spec.network.plugin) == (900, "cilium")
    assert "the plugin is cilium" in report
    assert "the stack would be refused" in refusal(manifests, plugin="vpc")[0]


def test_an_existing_vpc_is_given_up_last():
    spec, _ = imported(small(f"networkID: vpc-0123abcd, {TINY}"))
    assert (spec.network.vpc_id, spec.network.plugin) == ("vpc-0123abcd", "cilium")
    spec, report = imported(small("networkID: mine"))
    assert spec.network.vpc_id is None
    assert "the stack builds a VPC of its own" in report


def test_user_data_that_is_too_large():
    script = f"{{name: big, type: text/x-shellscript, content: {'x' * 20_000}}}"
    spec, report = imported(small(workers=f"additionalUserData: [{script}]"))
    assert spec.node_groups["workers"].cloud_config == {}
    assert "additionalUserData[0].content: the stack can't have nodeGroups.workers.cloudConfig" in report


def test_a_refused_file_takes_its_command_along():
    spec, _ = imported(small(workers="hooks: [{name: kubelet, manifest: ExecStart=/bin/true}]"))
    assert spec.node_groups["workers"].cloud_config == {}


@pytest.mark.parametrize(("effect", "left"), [("Allow", 1), ("Deny", 0)])
def test_a_refused_statement_allows_nothing_more(effect, left):
    allow = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}
    policy = json.dumps([allow, allow | {"Effect": effect, "Condition": "never"}])
    spec, _ = imported(small(f"additionalPolicies: {{node: '{policy}'}}"))
    assert spec.node_groups["workers"].iam_statements == [allow][:left]


@pytest.mark.parametrize("namespace", ["'team-*'", "Not_A_Name"])
def test_a_role_does_not_fall_to_another_namespace(namespace):
    account = f"{{name: app, namespace: {namespace}, aws: {{policyARNs: ['arn:aws:iam::aws:policy/X']}}}}"
    spec, report = imported(small(f"iam: {{serviceAccountExternalPermissions: [{account}]}}"))
    assert spec.iam.service_accounts == {}
    assert "serviceAccountExternalPermissions[0]" in report


def test_a_login_does_not_lose_its_required_claim():
    oidc = 'oidcIssuerURL: "https://login.example.org", oidcClientID: pier, oidcRequiredClaim: ["org=a\\nb"]'
    assert imported(small(f"kubeAPIServer: {{{oidc}}}"))[0].access.oidc.issuer_url is None


def test_a_boundary_is_never_dropped():
    assert refusal(small("iam: {permissionsBoundary: fence}"))[0].startswith("spec.iam.permissionsBoundary: ")
