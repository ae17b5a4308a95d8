"""The order in which a merge reaches the stacks, and the report of drift."""

import json

import pytest

from tests.review.support import keelson, outputs, stack, step

DEV, PROD, EDGE = (f"stacks/Pulumi.{name}.yaml" for name in ("dev", "prod", "edge"))
AFTER_DEV = {"workflow": {"after": ["dev"], "environment": "keelson-prod"}}
TAGGED = {"tags.Team": "web"}


@pytest.fixture
def waves(project, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))
    start = project.commit({PROD: stack(AFTER_DEV), EDGE: stack()})

    def merge(files):
        project.commit(files)
        result = keelson("pr", "stacks", f"--since={start}")
        if result.exit_code:
            assert not (tmp_path / "output").exists()
            return result.stderr
        found = outputs(tmp_path / "output")
        fields = ("stack", "environment", "verify")
        return [[tuple(map(one.get, fields)) for one in found[f"wave{number}"]] for number in (1, 2, 3)]

    return merge


@pytest.mark.parametrize("files", [{DEV: stack(TAGGED)}, {PROD: stack(AFTER_DEV | TAGGED)}])
def test_a_stack_waits_for_the_one_before_to_be_verified(waves, files):
    assert waves(files) == [[("dev", "keelson-apply", True)], [("prod", "keelson-prod", False)], []]


def test_a_stack_outside_the_chain_goes_alone(waves):
    assert waves({EDGE: stack(TAGGED)}) == [[("edge", "keelson-apply", False)], [], []]


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({DEV: stack({"workflow.after": ["prod"]})}, "goes round in a circle"),
        ({DEV: None}, "prod: workflow.after names dev, which has no stack file"),
        ({DEV: stack(TAGGED), PROD: stack({"workflow.aftr": ["dev"]})}, "the order of prod can't be read"),
    ],
)
def test_with_no_order_nothing_is_applied(waves, files, error):
    assert error in waves(files)


def test_a_later_stack_gets_only_what_the_earlier_has_passed(project, pulumi):
    arguments, planned = pulumi(), project.commit({PROD: stack(AFTER_DEV)})
    assert "knows no order" in keelson("pr", "apply", "--stack=prod").stderr
    project.commit({DEV: stack(TAGGED)})
    assert (
        "later merge has changed dev" in keelson("pr", "apply", "--stack=prod", "--planned", planned).stderr
    )
    assert not arguments.exists()
    planned = project.git("rev-parse", "HEAD")
    project.commit({EDGE: stack()})
    assert keelson("pr", "apply", "--stack=prod", "--planned", planned).exit_code == 0
    assert arguments.read_text().startswith("up --stack=prod")


def test_drift_names_resources_and_machines(project, pulumi):
    steps = [
        step("update", "aws:ec2/launchTemplate:LaunchTemplate", "workers", diffReasons=["instanceType"]),
        step("update", "pulumi-python:dynamic/keelson:NodeRoll", "cluster"),
    ]
    arguments = pulumi(json.dumps({"steps": steps}))
    result = keelson("pr", "drift", "--stack=dev")
    assert result.exit_code == 1 and "--refresh" in arguments.read_text()
    assert "`instanceType`" in result.stdout and "machines of the node groups differ" in result.stdout


@pytest.mark.parametrize(("status", "text"), [(0, "Nothing differs"), (1, "The preview failed")])
def test_a_failed_preview_is_never_taken_for_no_drift(project, pulumi, status, text):
    pulumi(json.dumps({"steps": []}), status)
    result = keelson("pr", "drift", "--stack=dev")
    assert result.exit_code == status and text in result.stdout
