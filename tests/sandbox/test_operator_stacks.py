"""A rehearsal works on copies of the stack files, with the real Pulumi."""

import importlib.metadata
import json
import os
import subprocess
import sys

import pytest
import yaml

from keelson_sandbox.files import write_atomically
from keelson_sandbox.operator import home, session
from keelson_sandbox.operator.__main__ import to_sandbox_copy
from keelson_sandbox.operator.home_setup import set_up_home
from keelson_sandbox.operator.project import Project, shadow
from keelson_sandbox.operator.pulumi_command import Invocation
from tests.sandbox.operator_rig import make_project, operating

FOREIGN_STACK = """\
secretsprovider: awskms://alias/shop
encryptedkey: c2VjcmV0
environment: [shop/prod]
config:
  aws:profile: prod
  aws:assumeRoles: [{roleArn: "arn:aws:iam::111122223333:role/deploy"}]
  aws:allowedAccountIds: ["111122223333"]
  aws:secretKey: {secure: v1:real}
  foreign:version: 1.30
  foreign:database:
    passwords: [{secure: v1:other}]
"""


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    with operating(tmp_path_factory.mktemp("operator")) as operator:
        yield operator


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_config_set_in_the_sandbox_lasts_until_the_real_file_changes(operator, tmp_path):
    project = make_project(tmp_path / "my project", "edited", stack="config:\n  edited:size: small\n")
    before = files_in(tmp_path)

    operator.pulumi("-C", "my project", "config", "set", "size", "large", "-s", "dev", cwd=tmp_path)
    kept = operator.pulumi("config", "get", "size", cwd=project / "stacks")
    assert (kept.stdout, kept.stderr) == ("large\n", "")
    assert files_in(tmp_path) == before

    (project / "stacks/Pulumi.dev.yaml").write_text("config:\n  edited:size: medium\n")
    edited = operator.pulumi("config", "get", "size", cwd=project)
    assert edited.stdout == "medium\n"
    assert "supersedes" in edited.stderr

    operator.pulumi("stack", "rm", "--yes", "dev", cwd=project)
    assert (project / "stacks/Pulumi.dev.yaml").exists()


@pytest.mark.slow
def test_a_stack_of_another_backend_rehearses(operator, tmp_path):
    project = make_project(tmp_path, "foreign", stack=FOREIGN_STACK)
    shown = operator.pulumi("config", "--json", "--show-secrets", "-s", "dev", cwd=project)

    config = json.loads(shown.stdout)
    assert sorted(config) == ["aws:assumeRoles", "aws:profile", "foreign:database", "foreign:version"]
    assert config["aws:assumeRoles"]["objectValue"] == [{"roleArn": "arn:aws:iam::123456789012:role/deploy"}]
    assert config["foreign:database"]["objectValue"] == {"passwords": ["sandbox-placeholder"]}
    assert config["foreign:database"]["secret"]
    for mentioned in ("foreign:database.passwords[0]", "secretsprovider", "environment", "aws:secretKey"):
        assert mentioned in shown.stderr
    ask = "import boto3; print(boto3.Session(profile_name='prod').get_credentials().access_key)"
    key = operator.run(sys.executable, "-c", ask, cwd=project).stdout.strip()
    assert key == operator.environment["AWS_ACCESS_KEY_ID"]


@pytest.mark.slow
def test_a_stack_without_a_file_is_not_made_up(operator, tmp_path):
    refused = operator.pulumi("preview", "-s", "typo", cwd=make_project(tmp_path, "typo"), check=False)
    assert "no stack named" in refused.stderr


@pytest.mark.slow
def test_copies_keep_numbers_as_written_and_follow_the_real_files(operator, tmp_path, monkeypatch, capsys):
    folder = make_project(tmp_path / "project", "followed", stack=FOREIGN_STACK)
    (tmp_path / "beside").write_text("reachable")
    real = folder / "stacks/Pulumi.dev.yaml"
    monkeypatch.chdir(folder)

    assert to_sandbox_copy("stacks/Pulumi.dev.yaml") == str(shadow(real))
    assert to_sandbox_copy("__main__.py") == "__main__.py"
    assert "version: 1.30" in shadow(real).read_text()
    assert (shadow(folder) / "../beside").read_text() == "reachable"

    real.write_text("config: [broken")
    Project.around(folder).refresh_shadow()
    assert shadow(real).read_text() == "config: [broken"
    assert "supersedes" not in capsys.readouterr().err

    real.unlink()
    Project.around(folder).refresh_shadow()
    assert not shadow(real).exists()


@pytest.mark.parametrize("stack_folder", [".", "../config", "deep/down"])
@pytest.mark.slow
def test_stack_files_are_copied_wherever_the_project_keeps_them(operator, tmp_path, stack_folder):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / stack_folder).mkdir(parents=True, exist_ok=True)
    (folder / "Pulumi.yaml").write_text(yaml.safe_dump({"name": "kept", "stackConfigDir": stack_folder}))
    (folder / stack_folder / "Pulumi.dev.yaml").write_text("config: {}\n")
    before = files_in(tmp_path)

    Project.around(folder).refresh_shadow()
    copy = shadow(folder) / stack_folder / "Pulumi.dev.yaml"
    assert copy.read_text() == "config: {}\n"
    copy.write_text("changed")
    assert files_in(tmp_path) == before


@pytest.mark.parametrize(
    ("line", "stack"),
    [
        ("up -s dev", "dev"),
        ("up -sdev", "dev"),
        ("up -ys dev", "dev"),
        ("up --stack=organization/shop/dev", "dev"),
        ("stack select dev", "dev"),
        ("up -m -sorry", None),
        ("config set flag -- -s", None),
    ],
)
def test_the_stack_is_found_on_the_command_line(line, stack):
    assert Invocation.parse(line.split()).stack == stack


def test_files_on_the_command_line_stay_in_the_users_folder(tmp_path):
    invocation = Invocation.parse(["-C", "x", "stack", "export", "--file", "state.json"])
    assert invocation.for_shadow(tmp_path) == ["stack", "export", f"--file={tmp_path}/state.json"]


@pytest.mark.slow
def test_nothing_that_leads_to_the_users_account_is_inherited(operator, monkeypatch):
    theirs = ("AWS_PROFILE", "AWS_ENDPOINT_URL_S3", "AWS_SESSION_TOKEN", "PULUMI_ACCESS_TOKEN", "https_proxy")
    for name in (*theirs, "KUBECONFIG", "AWS_CONFIG_FILE", "EDITOR"):
        monkeypatch.setenv(name, "theirs")
    environment = session.environment(operator.url)
    assert [name for name, value in environment.items() if value == "theirs"] == ["EDITOR"]
    assert environment["PATH"].split(os.pathsep)[0] == str(home.commands())


@pytest.mark.slow
def test_native_plugins_are_used_where_the_user_has_them(operator, tmp_path, monkeypatch):
    for package in ("aws", "tls"):
        version = importlib.metadata.version(f"pulumi_{package}")
        native = tmp_path / f"theirs/plugins/resource-{package}-v{version}/pulumi-resource-{package}"
        write_atomically(native, '#!/bin/sh\necho "native $1 $HTTPS_PROXY"\n', mode=0o755)
    monkeypatch.setenv("PULUMI_HOME", str(tmp_path / "theirs"))
    monkeypatch.setenv("KEELSON_SANDBOX_STATE", str(tmp_path / "state"))
    set_up_home(operator.url)

    def start(package):
        (plugin,) = home.pulumi_home().glob(f"plugins/*/pulumi-resource-{package}")
        return subprocess.check_output([plugin, "engine"], env=session.environment(operator.url), text=True)

    assert start("tls") == "native engine \n"
    assert start("aws") == f"native engine {operator.url}\n"


@pytest.mark.slow
def test_kubectl_follows_the_selected_stacks_secret_output(operator, tmp_path):
    program = """
        import pulumi
        pulumi.export("kubeconfig", pulumi.Output.secret(f"current-context: {pulumi.get_stack()}"))
    """
    project = make_project(tmp_path, "selected", program)
    (project / "stacks/Pulumi.prod.yaml").write_text("config: {}\n")
    for stack in ("dev", "prod"):
        operator.pulumi("up", "--yes", "--skip-preview", "-s", stack, cwd=project)
        assert operator.run("kubectl", "config", "current-context", cwd=project).stdout == f"{stack}\n"
