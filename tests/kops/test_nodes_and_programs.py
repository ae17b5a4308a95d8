"""What the importer makes of containerd, volumes, a proxy, files that flags name, and credentials."""

import pytest

from tests.kops.support import imported, run, small

WEBHOOK = "kubeAPIServer: {authenticationTokenWebhookConfigFile: /h}, fileAssets: [{name: a, path: /h, "


def only_group(spec):
    (group,) = spec.node_groups.values()
    return group


def test_a_nodes_settings_are_carried():
    spec, _ = imported(
        small(
            cluster="egressProxy: {httpProxy: {host: proxy.example.com, port: 3128},"
            "excludes: 'a.com, .b.com'},"
            "containerd: {registryMirrors: {docker.io: ['https://z.example.com', 'https://a.example.com']},"
            "configAdditions: {'plugins.\"io.containerd.grpc.v1.cri\".max_concurrent_downloads': 6}},"
            "kubeDNS: {stubDomains: {corp.example.com: [10.1.0.2]}, memoryLimit: 400Mi},"
            "nodePortAccess: [10.0.0.0/8], kubelet: {nodeLabels: {team: all}}",
            workers="machineType: t3.large, cpuCredits: unlimited,"
            "volumes: [{device: /dev/xvdd, size: 20, type: gp3}],"
            "volumeMounts: [{device: /dev/xvdd, filesystem: ext4, path: /data}],"
            "kubelet: {taints: ['dedicated=db:NoSchedule'], nodeLabels: {tier: db}}",
        )
    )
    group = only_group(spec)
    assert (spec.egress_proxy.url, spec.egress_proxy.no_proxy) == (
        "http://proxy.example.com:3128",
        ["a.com", ".b.com"],
    )
    assert [mirror["url"][8] for mirror in spec.registries["docker.io"]["host"]] == ["z", "a"]
    assert (spec.containerd, group.cpu_credits) == ({"max_concurrent_downloads": 6}, "unlimited")
    assert (group.volumes["xvdd"].size, group.volumes["xvdd"].path) == (20, "/data")
    assert (group.taints[0].key, group.labels["tier"], group.labels["team"]) == ("dedicated", "db", "all")
    assert (list(spec.core_dns.stub_domains), len(spec.access.node_port_cidrs)) == (["corp.example.com"], 1)


@pytest.mark.parametrize(
    ("settings", "flag", "kept"),
    [
        (
            "enableAdmissionPlugins: [PodPreset, AlwaysPullImages, AlwaysDeny]",
            "enable-admission-plugins",
            "AlwaysPullImages",
        ),
        (
            "disableAdmissionPlugins: [NodeRestriction, LimitRanger]",
            "disable-admission-plugins",
            "LimitRanger",
        ),
    ],
)
def test_an_item_that_cant_be_carried_costs_only_itself(settings, flag, kept):
    spec, report = imported(small(cluster=f"kubeAPIServer: {{{settings}}}"))
    assert (spec.kube_api_server.extra_args[flag], "is left out" in report) == (kept, True)


def test_a_file_that_a_flag_names_goes_with_it():
    spec, _ = imported(small(cluster=WEBHOOK + "content: 'clusters: [{name: hook}]'}]"))
    assert list(spec.kube_api_server.config_files.values()) == ["clusters: [{name: hook}]"]
    assert not spec.masters.cloud_config


@pytest.mark.parametrize(
    "cluster",
    [
        WEBHOOK + "content: 'users: [{user: {token: open-sesame}}]'}]",
        "fileAssets: [{name: a, isBase64: true, content: cGFzc3dvcmQ9b3Blbi1zZXNhbWU=}]",
        "hooks: [{name: a, manifest: 'ExecStart=/bin/curl https://robot:open-sesame@example.com'}]",
        "egressProxy: {httpProxy: {host: 'robot:open-sesame@proxy.example.com'}}",
    ],
)
def test_no_credential_is_printed(cluster):
    result = run(small(cluster=cluster))
    printed = result.stack_file() + result.report()
    assert ("sesame" in printed, "cGFzc3" in printed, "systemctl" in printed) == (False, False, False)
    assert "credential" in printed or "holds a login" in printed


def test_a_value_that_points_at_the_old_cluster_is_reported():
    name = small()[0]["metadata"]["name"]
    _, report = imported(small(cluster=f"kubeAPIServer: {{apiAudiences: ['https://api.internal.{name}']}}"))
    assert f"api-audiences: is kept, but names {name}" in report


def test_a_former_gpu_type_stays_a_gpu_type():
    spec, report = imported(small(workers="machineType: p3.8xlarge"))
    assert (only_group(spec).machine_type, "no driver" in report) == ("g5.8xlarge", True)


def test_a_schedulers_configuration_becomes_its_file():
    document = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    assert imported(small(more=[document]))[0].kube_scheduler.config_files == {"config": document}


def test_port_22_stays_closed_without_a_key():
    spec, report = imported(small(cluster="sshAccess: [0.0.0.0/0], sshKeyName: null, iam: {legacy: false}"))
    assert (spec.access.ssh_cidrs, "no key could log in" in report) == ([], True)
    assert "iam.legacy" not in report.partition("Not carried over")[2]
