"""The top of a review: what a change risks, how many machines it touches, and for how long."""

import json
import os
from pathlib import Path

import pytest

from pulumi_keelson.review.compare import compare
from pulumi_keelson.review.markdown import markdown
from pulumi_keelson.review.risks.finding import rule_for
from pulumi_keelson.review.risks.kinds import harmless
from pulumi_keelson.review.side import Side
from pulumi_keelson.spec.models.effects import Action
from tests.review.support import REMOVE, diff, keelson, live_text, run_diff, stack
from tests.spec import sample_changes as samples
from tests.spec.test_effects import SETTINGS, sides

GOLDEN = Path(__file__).with_name("golden")
WORKERS = "nodeGroups.workers"
IN_PLACE = {"updates.inPlace": True}
# The old stack's edits, and the further ones of the new.
TYPICAL = {
    "label": ({}, {f"{WORKERS}.labels.team": "web"}),
    "kubelet-in-place": (IN_PLACE, {"kubelet.imageGCHighThresholdPercent": 90}),
    "minor-upgrade": (IN_PLACE, {"kubernetesVersion": "1.34.10"}),
    "larger-machines": ({}, {f"{WORKERS}.machineType": "m6i.2xlarge"}),
    "new-spot-group": ({}, {"nodeGroups.ci": {"minSize": 0, "maxSize": 5, "spot": {"enabled": True}}}),
    "group-to-zero": (
        {WORKERS: {"minSize": 12, "maxSize": 12}},
        {WORKERS: {"minSize": 0, "maxSize": 0}},
    ),
    "evicting-taint": ({}, {f"{WORKERS}.taints": ["moving=yes:NoExecute"]}),
    "fewer-backups-and-no-ebs": (
        {"addons.ebsCsi.enabled": True},
        {"backups.keep": 1, "addons.ebsCsi.enabled": False},
    ),
    "wider-access": (
        {"api.allowedCidrs": ["198.51.100.0/24"]},
        {
            "api.allowedCidrs": ["0.0.0.0/0"],
            f"{WORKERS}.iamPolicies": ["arn:aws:iam::aws:policy/AmazonSQSFullAccess"],
        },
    ),
    "rotated-authorities": (IN_PLACE, {"rotation.authorities": 1}),
}


@pytest.mark.parametrize("name", TYPICAL)
def test_typical_reviews(name, tmp_path):
    old, edits = TYPICAL[name]
    old = {"containerdVersion": "2.1.9"} | old
    text = run_diff(tmp_path, stack(old), stack(old | edits)).stdout
    if os.environ.get("KEELSON_REFRESH_GOLDEN"):
        (GOLDEN / f"{name}.md").write_text(text)
    assert text == (GOLDEN / f"{name}.md").read_text()


@pytest.mark.parametrize(
    ("old", "edits", "kinds"),
    [
        (*TYPICAL["group-to-zero"], ["outage", "eviction", "capacity"]),
        (*TYPICAL["evicting-taint"], ["outage", "eviction"]),
        (*TYPICAL["fewer-backups-and-no-ebs"], ["backups", "addon"]),
        (*TYPICAL["wider-access"], ["access"]),
        ({}, {f"{WORKERS}.spot.enabled": True}, ["outage", "eviction"]),
        (IN_PLACE, {"kubeApiServer.extraArgs": {"api-audiences": "vault"}}, ["outage"]),
        ({}, {WORKERS: REMOVE, "nodeGroups.batch": REMOVE}, ["outage", "eviction", "capacity"]),
        ({}, {"backups.keep": 500, "tags.Team": "web", f"{WORKERS}.maxSize": 20}, []),
    ],
)
def test_the_kinds_of_risk_worst_first(old, edits, kinds, tmp_path):
    found = diff(tmp_path, stack(old), stack(old | edits))
    assert found["errors"] == []
    assert list(dict.fromkeys(risk["kind"] for risk in found["risks"])) == kinds
    assert run_diff(tmp_path, stack(old), stack(old | edits)).stdout.startswith("**Harmless.**") == (
        not kinds
    )


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: setting.path)
def test_every_setting_has_a_rule_that_can_word_its_change_either_way(setting):
    rule = rule_for(setting)
    if setting.effect.action is Action.REFUSE or rule is harmless:
        return
    one, other = map(Side, sides(setting, samples.usual_change(setting)))
    for review in (compare(one, other), compare(other, one)):
        assert markdown(review).startswith("**Harmless.**") <= (not review.risks)
        assert not any("{" in live_text(risk.message) or "object at" in risk.message for risk in review.risks)


def test_users_text_in_a_risk_is_never_markup(tmp_path):
    edits = {"access.oidc": {"issuerUrl": "https://id.example.com", "clientId": "k"}}
    text = run_diff(tmp_path, stack(edits), stack(edits | {"access.oidc.adminGroups": ["@EVIL `x`"]})).stdout
    assert "cluster-admin" in text and "EVIL" not in live_text(text)


@pytest.mark.parametrize(
    ("edits", "counts"),
    [
        ({f"{WORKERS}.generation": 1}, {"replaced": [2, 9]}),
        ({"kubelet.kubeAPIQPS": 20}, {"restarted": [6, 13]}),
        ({"masters.count": 5}, {"added": [2, 2]}),
        ({WORKERS: REMOVE}, {"removed": [2, 9]}),
    ],
)
def test_machines_are_counted_from_min_size_to_max_size(edits, counts, tmp_path):
    effort = diff(tmp_path, stack(IN_PLACE), stack(IN_PLACE | edits))["machines"]
    assert effort.pop("minutes")[0] > 1
    assert {name: span for name, span in effort.items() if any(span)} == counts


def test_a_wider_surge_takes_less_time(tmp_path):
    def minutes(surge):
        old = {f"{WORKERS}.maxSurge": surge}
        return diff(tmp_path, stack(old), stack(old | {f"{WORKERS}.generation": 1}))["machines"]["minutes"]

    assert (minutes(1), minutes(4)) == ([11, 46], [11, 16])


@pytest.mark.parametrize(
    ("fail_on", "body", "status"),
    [
        ("", "", 0),
        ("outage", "", 0),
        ("backups", "", 1),
        ("any", None, 1),
        ("backups,outage", "Why.\r\naccept-risk: Backups\r\n", 0),
        ("backups", "Accept-risk: outage", 1),
        ("backups", "<!--\nAccept-risk: backups\n-->", 1),
        ("backup", "", 2),
    ],
)
def test_a_risk_fails_the_check_until_it_is_accepted(project, tmp_path, monkeypatch, fail_on, body, status):
    (tmp_path / "event").write_text(json.dumps({"pull_request": {"body": body}}))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event"))
    project.propose({"stacks/Pulumi.dev.yaml": stack({"backups.keep": 1})})
    result = keelson("pr", "check", f"--fail-on={fail_on}")
    assert (result.exit_code, "`Accept-risk: backups`" in result.stdout) == (status, status == 1)
