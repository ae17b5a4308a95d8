import json

import pytest
import yaml
from click.testing import CliRunner

from pulumi_keelson.cli import init as command
from pulumi_keelson.cli.main import main
from pulumi_keelson.spec.loading.load import load_file
from tests.package.support import ROOT


def init(folder, *options):
    return CliRunner().invoke(main, ["init", str(folder), *options], catch_exceptions=False)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("topology", command.TOPOLOGIES)
def test_the_stack_is_the_repositorys_own(topology, tmp_path):
    result = init(tmp_path / "new/shop", "--topology", topology)
    [stack] = (tmp_path / "new/shop/stacks").iterdir()
    assert stack.name == f"Pulumi.{topology}.yaml"
    assert "\n\n\n" not in stack.read_text()
    assert load_file(stack) == load_file(ROOT / "stacks" / stack.name)
    assert f"run -- pulumi up -s {topology}\n" in result.output


def test_the_project_is_whole(tmp_path):
    assert init(tmp_path).exit_code == 0
    project = yaml.safe_load((tmp_path / "Pulumi.yaml").read_text())
    assert project["name"] == "keelson"
    assert (tmp_path / project["runtime"]["options"]["virtualenv"] / "bin/python").exists()
    stack = tmp_path / project["stackConfigDir"] / "Pulumi.dev.yaml"
    [modeline] = [line for line in stack.read_text().splitlines() if "yaml-language-server" in line]
    schema = stack.parent / modeline.partition("$schema=")[2]
    assert schema.read_text() == CliRunner().invoke(main, ["schema"]).output
    workflows = {file.name: file.read_text() for file in (tmp_path / ".github/workflows").iterdir()}
    assert len(workflows) >= 2
    assert workflows == {file.name: file.read_text() for file in ROOT.glob("components/review/data/*.yaml")}


def test_a_deployed_checkouts_secrets_provider_stays_behind(tmp_path, monkeypatch):
    data = tmp_path / "data"
    data.mkdir()
    for file in command.DATA.glob("*.*"):
        (data / file.name).write_text(file.read_text())
    with (data / "Pulumi.dev.yaml").open("a") as stack:
        stack.write("secretsprovider: awskms://alias/ours\nencryptedkey: AQID\n")
    monkeypatch.setattr(command, "DATA", data)
    init(tmp_path / "shop")
    assert list(yaml.safe_load((tmp_path / "shop/stacks/Pulumi.dev.yaml").read_text())) == ["config"]


def test_nothing_is_overwritten_and_all_obstacles_are_named(tmp_path):
    for name in ("requirements.txt", "stacks", "Pulumi.yml"):
        (tmp_path / name).write_text("mine")
    (tmp_path / "__main__.py").symlink_to("elsewhere.py")
    before = contents(tmp_path)
    result = init(tmp_path)
    assert result.exit_code == 1
    assert {line.strip() for line in result.stderr.splitlines()[1:]} == set(map(str, before))
    assert contents(tmp_path) == before


def test_other_files_and_an_environment_are_left_alone(tmp_path):
    (tmp_path / ".venv").mkdir()
    (tmp_path / "README.md").write_text("mine")
    result = init(tmp_path)
    assert "Install requirements.txt into it" in result.output
    assert (list((tmp_path / ".venv").iterdir()), (tmp_path / "README.md").read_text()) == ([], "mine")


def test_a_failure_leaves_no_half_project(tmp_path, monkeypatch):
    def fail(folder, **_):
        folder.mkdir()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(command.venv, "create", fail)
    (tmp_path / "README.md").write_text("mine")
    result = init(tmp_path)
    assert (result.exit_code, "No space left" in result.stderr) == (1, True)
    assert contents(tmp_path) == {tmp_path / "README.md": b"mine"}


def test_a_folder_that_can_hold_no_virtualenv_is_refused(tmp_path):
    result = init(tmp_path / "a:b")
    assert (result.exit_code, "PATH separator" in result.stderr, contents(tmp_path)) == (1, True, {})


@pytest.mark.parametrize("source", ["keelson", "keelson==0.1.0", "https://a.example/k.whl\nother", ""])
def test_a_source_must_be_a_url(source, tmp_path):
    result = init(tmp_path, "--source", source)
    assert (result.exit_code, "must be a URL" in result.stderr, contents(tmp_path)) == (2, True, {})


GIT = {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}


@pytest.mark.parametrize(
    ("record", "line"),
    [
        (
            {"url": "ssh://git@git.example.com/all.git", "vcs_info": GIT, "subdirectory": "keelson"},
            "keelson @ git+ssh://git@git.example.com/all.git@abc123#subdirectory=keelson",
        ),
        ({"url": "https://example.com/k.whl", "archive_info": {}}, "keelson @ https://example.com/k.whl"),
        ({"url": "file:///src/k", "dir_info": {}}, "keelson @ file:///src/k"),
        ({"url": "file:///src/k", "dir_info": {"editable": True}}, "--editable file:///src/k"),
    ],
)
def test_the_requirement_names_what_was_installed(record, line):
    assert command.requirement(json.dumps(record)) == line
