"""`keelson pr comment`, run as its workflow runs it: in a shallow clone of the default branch."""

import json

import pytest

from pulumi_keelson.review.repository import Stack
from pulumi_keelson.review.side import Side
from tests.review.support import keelson, stack, step

DEV, PROD = "stacks/Pulumi.dev.yaml", "stacks/Pulumi.prod.yaml"
ROLLING = stack({"nodeGroups.workers.generation": 1})
LOSS = json.dumps({"steps": [step("delete", "aws:ebs/volume:Volume", "main-0")]})


@pytest.fixture
def comment(project, github, tmp_path, monkeypatch):
    clone, previews = tmp_path / "clone", tmp_path / "previews"
    project.git("clone", "--quiet", "--depth=1", project.folder.as_uri(), clone)
    previews.mkdir()
    monkeypatch.chdir(clone)
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event"))

    def run(commit, *, owner="org", newest=None, preview=None):
        origin = {"full_name": f"{owner}/infra"}
        head = {"label": f"{owner}:topic", "sha": newest or commit, "repo": origin}
        github.pulls = [{"number": 7, "head": head}]
        event = {"html_url": "https://example.com/runs/1", "head_branch": "topic", "head_sha": commit}
        (tmp_path / "event").write_text(json.dumps({"workflow_run": event | {"head_repository": origin}}))
        if preview:
            (previews / f"{Stack('dev', Side(), Side()).key}.json").write_text(preview)
        result = keelson("pr", "comment", f"--previews={previews}")
        assert result.exit_code == 0, result.output
        return [found["body"] for found in github.comments]

    return run


def test_each_stack_has_one_comment_which_follows_the_pull_request(project, github, comment):
    head = project.propose({DEV: ROLLING, PROD: stack({"masters.count": 2})})
    dev, prod = comment(head)
    assert "**Rolls `workers`.**" in dev and head[:12] in dev and "is refused" in prod
    assert comment(head) == [dev, prod]
    assert "**Data is deleted.**" in comment(head, preview=LOSS)[0]
    dev, prod = comment(project.propose({DEV: stack({"masters.generation": 1})}))
    assert "**Rolls `masters`.**" in dev and "no longer affects" in prod
    assert github.writes == ["POST", "POST", "PATCH", "PATCH", "PATCH"]


def test_its_comment_is_found_on_a_later_page_and_a_persons_copy_is_left(project, github, comment):
    for _ in range(120):
        github.say("<!-- keelson stack: dev -->\nMine", "someone")
    comment(project.propose({DEV: ROLLING}))
    bodies = comment(project.propose({DEV: stack({"masters.generation": 1})}))
    assert len(bodies) == 121 and all(body.endswith("Mine") for body in bodies[:120])
    assert "`masters`" in bodies[120]


def test_a_fork_gets_the_diff_and_none_of_its_files_is_checked_out(project, comment, tmp_path):
    [dev, _] = comment(project.propose({DEV: ROLLING, "__main__.py": "forked"}), owner="fork", preview=LOSS)
    assert "**Rolls `workers`.**" in dev and "a fork gets no credentials" in dev and "`__main__.py`" in dev
    assert "Data is deleted" not in dev
    assert (tmp_path / "clone" / "__main__.py").read_text() == ""


def test_a_link_is_not_followed(project, comment, tmp_path):
    (tmp_path / "private").write_text(stack({"masters.labels.a": "HUSH", "masters.HUSH": 1}))
    (project.folder / "stacks/Pulumi.link.yaml").symlink_to(tmp_path / "private")
    [body] = comment(project.propose({}))
    assert "is refused" in body and "HUSH" not in body


def test_an_outdated_run_says_nothing(project, comment):
    first, second = project.propose({DEV: ROLLING}), project.propose({PROD: ROLLING})
    assert comment(first, newest=second) == []
    assert comment(first) == []  # the API is behind git


def test_a_broken_artifact_shows_as_a_failed_preview(project, comment):
    [body] = comment(project.propose({DEV: ROLLING}), preview="# Approved")
    assert "preview failed" in body and "Approved" not in body


def test_a_change_to_a_thousand_groups_fits(project, comment):
    many = {"network.plugin": "none", "nodeGroups": {f"group-{n}": {} for n in range(1000)}}
    project.commit({DEV: stack(many)})
    steps = [step("update", "aws:ec2/launchTemplate:LaunchTemplate", f"group-{n}") for n in range(1000)]
    head = project.propose({DEV: stack(many | {"kubelet.maxPods": 60})})
    [body] = comment(head, preview=json.dumps({"steps": steps}))
    assert 20_000 < len(body) <= 65_536
    assert "Rolls `masters`" in body and "left out for room" in body and head[:12] in body
