"""The workflows: that they are valid, and the properties that their safety rests on."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from keelson_sandbox.toolchain import package
from pulumi_keelson.cli.pr import pr
from pulumi_keelson.review import promotion

ROOT = Path(__file__).parents[2]
SOURCES = sorted((ROOT / "components/review/data").glob("*.yaml"))
WORKFLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in SOURCES}
JOBS = {f"{name}.{key}": job for name, flow in WORKFLOWS.items() for key, job in flow["jobs"].items()}
WAVES = [f"apply.wave{number + 1}" for number in range(promotion.WAVES)]
SCRIPTS = [step["run"] for job in JOBS.values() for step in job["steps"] if "run" in step]


def holding(permission):
    return [name for name, job in JOBS.items() if job.get("permissions", {}).get(permission) == "write"]


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_this_repository_runs_what_init_writes(source):
    copy = ROOT / ".github/workflows" / source.name
    assert copy.read_bytes() == source.read_bytes(), (
        "run: cp components/review/data/*.yaml .github/workflows/"
    )


def test_actionlint_passes():
    actionlint = package("actionlint", "1.7.12") / "bin" / "actionlint"
    files = sorted((ROOT / ".github/workflows").glob("*.yaml"))
    result = subprocess.run([actionlint, *files], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "")


def test_no_expression_is_pasted_into_a_script():
    assert SCRIPTS and [script for script in SCRIPTS if "${{" in script] == []


def test_every_command_is_called_as_it_is_defined():
    calls = [
        shlex.split(re.sub(r"\$\w+", "any", s))[2:] for s in SCRIPTS if s.startswith(".venv/bin/keelson pr")
    ]
    assert {name for name, *_ in calls} == set(pr.commands)
    for name, *arguments in calls:
        pr.commands[name].make_context(name, arguments)


def test_only_the_default_branchs_code_can_write():
    assert holding("pull-requests") == ["comment.comment"] and holding("contents") == []
    assert all("write" not in flow["permissions"].values() for flow in WORKFLOWS.values())
    triggers = WORKFLOWS["comment"][True]  # YAML 1.1 reads `on` so
    assert list(triggers) == ["workflow_run"]
    assert triggers["workflow_run"]["workflows"] == [WORKFLOWS["preview"]["name"]]
    checkouts = [step for step in JOBS["comment.comment"]["steps"] if "checkout" in step.get("uses", "")]
    assert [step.get("with") for step in checkouts] == [None]


def test_aws_is_reached_only_from_an_environment_and_never_from_a_fork():
    assert {name: JOBS[name]["environment"] for name in holding("id-token")} == {
        **dict.fromkeys(WAVES, "${{ matrix.environment }}"),
        "drift.drift": "keelson-drift",
        "preview.preview": "keelson-preview",
    }
    assert "head.repo.full_name == github.repository" in JOBS["preview.preview"]["if"]
    assert "vars.KEELSON_PREVIEW_ROLE != ''" in JOBS["preview.preview"]["if"]
    assert "vars.KEELSON_APPLY_ROLE != ''" in JOBS["apply.stacks"]["if"]


@pytest.mark.parametrize("number", range(len(WAVES)))
def test_a_wave_needs_all_before_it_to_succeed_and_verifies_last(number):
    job = JOBS[WAVES[number]]
    assert job["needs"] == (["stacks", *(f"wave{n + 1}" for n in range(number))] if number else "stacks")
    assert "(" not in job["if"], "a status function would let it run after a failure"
    assert job["steps"][-1]["if"] == "matrix.verify" and "keelson verify" in job["steps"][-1]["run"]
    assert not any("continue-on-error" in part for part in (job, *job["steps"]))


@pytest.mark.parametrize("wave", WAVES)
def test_only_a_job_for_the_same_stack_can_take_a_waiting_ones_place(wave):
    job = JOBS[wave]
    assert "concurrency" not in WORKFLOWS["apply"]
    assert job["concurrency"] == {"group": "keelson-apply-${{ matrix.key }}", "cancel-in-progress": False}
    assert job["strategy"]["fail-fast"] is False
    assert job["steps"][0]["with"]["ref"] == "${{ github.ref }}"
