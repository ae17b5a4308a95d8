"""`keelson outdated`, `--version`, completion, a check of several files, and a stack added to a project."""

import json
import subprocess
from datetime import date
from importlib.metadata import version

import pytest

from pulumi_keelson.spec import support
from pulumi_keelson.spec.loading.load import load_file
from pulumi_keelson.spec.tables import table
from tests.review.support import keelson, stack


def written(folder, name, edits=None):
    (path := folder / f"Pulumi.{name}.yaml").write_text(stack(edits))
    return path


def test_each_command_that_outdated_prints_gives_a_valid_stack(tmp_path):
    old = {
        "kubernetesVersion": "1.33.4",
        "containerdVersion": "2.1.4",
        "machines.imageVersion": "20250814-2204",
        "addons.metricsServer": {"enabled": True, "version": "0.7.0"},
    }
    found = json.loads(keelson("outdated", written(tmp_path, "old", old), "--json").stdout)
    assert {update["path"] for update in found} == {*list(old)[:3], "addons.metricsServer.version"}
    for update in filter(lambda update: update["command"], found):
        path, value = update["command"].split()[-2:]
        assert ("--path" in update["command"]) == ("." in path)
        assert keelson("check", written(tmp_path, "new", old | {path: value})).exit_code == 0


@pytest.mark.parametrize(
    ("today", "said"),
    [
        (date(2026, 3, 1), []),
        (date(2026, 6, 1), ["1.33's support ends in June 2026"]),
        (date(2026, 7, 1), ["1.33's support ended in June 2026"]),
    ],
)
def test_the_end_of_support_is_told_from_90_days_before(tmp_path, today, said):
    spec = load_file(written(tmp_path, "a", {"kubernetesVersion": f"1.33.{table('patches')['33']}"})).spec
    assert [update.why for update in support.kubernetes_updates(spec, today)] == said


def test_every_supported_release_has_an_end():
    assert list(map(str, support.KUBERNETES_ENDS)) == list(table("patches"))


def test_version():
    assert keelson("--version").stdout.split()[-1] == version("keelson")


def test_bash_loads_the_completion():
    script = f"{keelson('completion', 'bash').stdout}\ncomplete -p keelson"
    assert "_keelson_completion" in subprocess.check_output(["bash", "-c", script], text=True)


def test_every_file_is_checked_and_one_error_fails_all(tmp_path):
    files = written(tmp_path, "bad", {"mastrs": {}}), written(tmp_path, "good")
    result = keelson("check", *files, "--json")
    assert result.exit_code == 1
    assert [len(json.loads(result.stdout)[str(file)]["errors"]) for file in files] == [1, 0]


def test_init_adds_a_stack_and_overwrites_none(tmp_path):
    keelson("init", tmp_path)
    assert keelson("init", tmp_path, "--topology=prod", "--stack=staging").exit_code == 0
    added = tmp_path / "stacks/Pulumi.staging.yaml"
    assert load_file(added).spec.api.public_name == "api.staging.example.com"
    before = added.read_text()
    assert "is in the way" in keelson("init", tmp_path, "--stack=staging").stderr
    assert added.read_text() == before
