"""`keelson render`."""

import pytest
import yaml
from click.testing import CliRunner

from pulumi_keelson.cli.main import main
from pulumi_keelson.protocol import layout
from pulumi_keelson.render.names import Names
from tests.render.specs import ACCOUNT, REGION, STACKS, files_of

PROD = STACKS / "Pulumi.prod.yaml"


def render(file, group, part, *more):
    arguments = ["render", str(file), "--group", group, "--part", part, *more]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_each_part_is_what_user_data_holds():
    files = files_of(render(PROD, "apiServers", "user-data").stdout)
    assert render(PROD, "apiServers", "kubelet").stdout == files[layout.KUBELET_CONFIG_FILE]
    assert render(PROD, "apiServers", "kubeadm").stdout == files[layout.KUBEADM_CONFIG_FILE]
    assert '"group": "api-server-0"' in files[layout.SETTINGS_FILE]


def test_the_stacks_kubelet_settings_reach_a_group():
    assert yaml.safe_load(render(STACKS / "Pulumi.dev.yaml", "workers", "kubelet").stdout)["kubeAPIQPS"] == 20


def test_the_account_names_the_bucket():
    assert (
        Names("prod", REGION, ACCOUNT).bucket
        in render(PROD, "batch", "user-data", "--account", ACCOUNT).stdout
    )


@pytest.mark.parametrize(
    ("group", "part", "message"),
    [
        ("bach", "kubelet", "no group 'bach'. It has: apiServers, batch, etcd.events, etcd.main, general"),
        ("etcd.main", "kubelet", "etcd.main runs no kubelet"),
        ("batch", "kubeadm", "batch doesn't use kubeadm"),
    ],
)
def test_a_part_that_a_group_lacks_is_an_error(group, part, message):
    result = render(PROD, group, part)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Pulumi.bad.yaml"),
        ("config: [", "Pulumi.bad.yaml"),
        ("config: {masters: {count: 2}}", "masters.count"),
    ],
)
def test_a_bad_file_is_an_error(tmp_path, content, message):
    file = tmp_path / "Pulumi.bad.yaml"
    if content:
        file.write_text(content)
    result = render(file, "masters", "kubelet")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
