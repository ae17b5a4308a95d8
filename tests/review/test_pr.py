"""The workflows' steps, against a real git repository."""

import json

import pytest

from tests.review.support import keelson, live_text, outputs, stack, step

DEV, PROD = "stacks/Pulumi.dev.yaml", "stacks/Pulumi.prod.yaml"
ROLLING = stack({"nodeGroups.workers.generation": 1})
MISNAMED = "stacks/Pulumi.$(id) @EVIL `x`\nstacks=[].yaml"


@pytest.fixture
def offered(project, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))

    def read():
        return [entry["stack"] for entry in outputs(tmp_path / "output")["stacks"]]

    return read


@pytest.mark.parametrize(
    ("files", "status", "previewed"),
    [
        ({DEV: ROLLING}, 0, ["dev"]),
        ({"stacks/Pulumi.new.yaml": stack()}, 0, ["new"]),
        ({DEV: None}, 0, []),
        ({"requirements.txt": "pulumi\n"}, 0, ["dev", "prod"]),
        ({"README.md": "Hello", "tests/Pulumi.x.yaml": ""}, 0, []),
        ({DEV: stack({"masters.count": 2}), PROD: ROLLING}, 1, ["prod"]),
        ({DEV: stack({"network.cidr": "10.1.0.0/16"})}, 1, ["dev"]),
        ({MISNAMED: stack()}, 1, []),
    ],
)
def test_check_offers_the_stacks_that_can_be_previewed(project, offered, files, status, previewed):
    project.propose(files)
    result = keelson("pr", "check")
    assert (result.exit_code, offered()) == (status, previewed)
    assert "EVIL" not in live_text(result.stdout)


def test_check_writes_the_summary_and_names_the_real_file(project, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    project.propose({DEV: "config: [", PROD: ROLLING})
    keelson("pr", "check")
    summary = (tmp_path / "summary").read_text()
    assert f"{DEV} is not valid YAML" in summary and "**Rolls `workers`.**" in summary


def test_stack_files_that_move_with_their_folder_are_the_same_stacks(project):
    project.propose({"Pulumi.yaml": "name: keelson\n", DEV: None, PROD: None, "Pulumi.dev.yaml": stack()})
    assert "## Stack `dev`\n\nNo setting changes." in keelson("pr", "check").stdout


def test_what_the_base_gained_meanwhile_is_no_change(project, offered):
    project.commit({PROD: ROLLING})
    project.git("checkout", "--quiet", "--detach", "main^")
    project.commit({DEV: ROLLING})
    keelson("pr", "check", "--base=main")
    assert offered() == ["dev"]


def test_a_missing_commit_is_an_error(project):
    result = keelson("pr", "check")
    assert result.exit_code == 1 and "has no commit HEAD^1" in result.stderr


def test_a_push_applies_the_stacks_of_all_its_commits(project, offered):
    before = project.commit({"stacks/Pulumi.same.yaml": stack(), "stacks/Pulumi.gone.yaml": stack()})
    project.commit({DEV: stack({"masters.count": 2}), "stacks/Pulumi.gone.yaml": None})
    project.commit({PROD: ROLLING, MISNAMED: stack()})
    assert keelson("pr", "stacks", f"--since={before}").exit_code == 0
    assert offered() == ["dev", "prod"]


@pytest.mark.parametrize("since", ["", "0" * 40, "--help"])
def test_with_no_known_start_every_stack_is_applied(offered, since):
    keelson("pr", "stacks", f"--since={since}")
    assert offered() == ["dev", "prod"]


def test_one_stack_can_be_asked_for(offered):
    assert "no file for the stack `qa`" in keelson("pr", "stacks", "--only=qa").stderr
    keelson("pr", "stacks", "--only=prod")
    assert offered() == ["prod"]


def test_names_that_differ_in_case_wait_in_different_queues(project):
    project.commit({"stacks/Pulumi.Dev.yaml": stack()})
    matrix = json.loads(keelson("pr", "stacks").stdout)
    assert len({entry["key"].lower() for entry in matrix}) == 3
    assert {entry["region"] for entry in matrix} == {"eu-west-1"}


def test_apply_ends_as_pulumi_does(project, pulumi):
    arguments = pulumi(status=3)
    assert keelson("pr", "apply", "--stack=dev").exit_code == 3
    assert arguments.read_text() == "up --stack=dev --non-interactive --yes --diff --suppress-outputs"


def test_apply_leaves_a_stack_whose_file_is_gone_or_whose_name_is_wrong(project, pulumi):
    arguments = pulumi()
    project.commit({DEV: None})
    assert keelson("pr", "apply", "--stack=dev").exit_code == 0
    assert keelson("pr", "apply", "--stack=other/org/prod").exit_code == 2
    assert not arguments.exists()


def test_preview_leaves_no_value_in_its_file_or_log(tmp_path, pulumi):
    steps = [step("delete", "aws:ebs/volume:Volume", "main-0", oldState={"outputs": {"a": "HUSH"}})]
    arguments = pulumi(json.dumps({"config": {"a": "HUSH"}, "steps": steps}))
    result = keelson("pr", "preview", "--stack=dev", f"--out={tmp_path}/out")
    assert (result.exit_code, arguments.read_text()) == (0, "preview --stack=dev --non-interactive --json")
    left = (tmp_path / "out").read_text()
    assert "main-0" in left and "HUSH" not in left + result.output


@pytest.mark.parametrize(
    ("output", "says"),
    [
        ("", "ended with status 255"),
        ('{"steps": []}', "ended with status 255"),
        ('{"diagnostics": [{"severity": "error", "message": "no such zone"}]}', "no such zone"),
    ],
)
def test_a_failed_preview_fails_and_leaves_the_cause(tmp_path, pulumi, output, says):
    pulumi(output, 255)
    assert keelson("pr", "preview", "--stack=dev", f"--out={tmp_path}/out").exit_code == 1
    assert says in (tmp_path / "out").read_text()


def test_the_gate_needs_reviewers(github):
    github.rules.append({"type": "wait_timer", "wait_timer": 5})
    assert "has no required reviewers" in keelson("pr", "gate", "keelson-preview").stderr
    github.rules.append({"type": "required_reviewers", "reviewers": [{"type": "Team"}]})
    assert keelson("pr", "gate", "keelson-preview").exit_code == 0


def test_a_passing_fault_is_retried_and_a_refusal_explained(github):
    github.rules.append({"type": "required_reviewers", "reviewers": [{"type": "Team"}]})
    github.failures.append(502)
    assert keelson("pr", "gate", "keelson-preview").exit_code == 0
    github.failures.append(403)
    result = keelson("pr", "gate", "keelson-preview")
    assert result.exit_code == 1 and "403" in result.stderr and "`permissions`" in result.stderr
