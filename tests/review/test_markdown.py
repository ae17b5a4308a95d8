"""The Markdown: what Pulumi's preview adds, that text stays text, and that it fits."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pulumi_keelson.render.input_layout import lifted
from pulumi_keelson.review.compare import Review, Setting
from pulumi_keelson.review.markdown import markdown
from pulumi_keelson.review.preview import parse_preview
from pulumi_keelson.review.risks.kinds import Risk
from pulumi_keelson.review.rolls import Roll
from pulumi_keelson.review.text import code, table_row
from pulumi_keelson.spec.findings import Finding
from tests.review.support import diff, live_text, run_diff, stack, step

VOLUME, BUCKET, OBJECT = (
    "aws:ebs/volume:Volume",
    "aws:s3/bucket:Bucket",
    "aws:s3/bucketObjectv2:BucketObjectv2",
)
ROLL = "pulumi-python:dynamic/keelson:NodeRoll"
MARKUP = "` | \\| @EVIL/team <img src=EVIL> [EVIL](//EVIL) --> \n\n```\n# EVIL\r\u2028@EVIL ``"


def preview(folder, steps=(), **rest):
    (folder / "preview.json").write_text(json.dumps({"steps": list(steps), **rest}))
    return "--preview", folder / "preview.json"


def roll_step(old, new):
    def state(revisions):
        groups = {
            f"nodes-{k}": {"pool": k, "revision": r, "templateVersion": 1} for k, r in revisions.items()
        }
        return {"groups": groups, "settings": {}}

    before, after = {"inputs": state(old)}, {"inputs": lifted(state(new))}  # as in an upgrade from version 1
    return step("update", ROLL, "cluster", oldState=before, newState=after, diffReasons=["groups"])


STEPS = [
    step("same", "pulumi:pulumi:Stack", "keelson-ha"),
    step("create", "aws:iam/group:Group", "people", newState={"inputs": {"groups": ["HUSH"]}}),
    step("update", OBJECT, "config", oldState={"outputs": {"content": "HUSH"}}, diffReasons=["content"]),
    step("delete", OBJECT, "store-keys/master/ca.key", oldState={}),
    step("delete", BUCKET, "backups", oldState={"retainOnDelete": True}),
    step("delete", "aws:ec2/eip:Eip", "master-2", oldState={}),
    step("create-replacement", VOLUME, "main-0", oldState={}, replaceReasons=["availabilityZone"]),
    step("replace", VOLUME, "main-0", oldState={}),
    step("delete-replaced", VOLUME, "main-0", oldState={}),
]


def test_what_holds_data_comes_first_and_a_replacement_counts_once(tmp_path):
    options = preview(tmp_path, STEPS)
    found = diff(tmp_path, stack(), stack(), *options)["resources"]
    assert [(r["action"], r["name"], r["properties"], bool(r["loses"])) for r in found] == [
        ("replace", "main-0", ["availabilityZone"], True),
        ("delete", "store-keys/master/ca.key", [], True),
        ("delete", "master-2", [], False),
        ("update", "config", ["content"], False),
        ("create", "people", [], False),
        ("forget", "backups", [], False),
    ]
    text = run_diff(tmp_path, stack(), stack(), *options).stdout
    assert text.startswith("**Data is deleted.**")
    assert text.split("### ")[1].startswith("Deletes data") and "main-0" in text.split("### ")[1]


def test_no_value_survives_parsing():
    chatter = [{"severity": "info", "message": "HUSH"}]
    source = {"config": {"keelson:a": "HUSH"}, "steps": STEPS, "diagnostics": chatter}
    parsed = parse_preview(json.dumps(source).encode())
    assert "HUSH" not in parsed.model_dump_json()
    assert parse_preview(parsed.model_dump_json().encode()).changes() == parsed.changes()


@pytest.mark.parametrize("groups", ["[secret]", {"nodes-batch": "[secret]"}])
def test_a_roll_whose_inputs_are_masked_hides_no_deletion(tmp_path, groups):
    masked = step("update", ROLL, "cluster", newState={"inputs": {"groups": groups}})
    options = preview(tmp_path, [masked, step("delete", VOLUME, "main-0")])
    assert run_diff(tmp_path, stack(), stack(), *options).stdout.startswith("**Data is deleted.**")


def test_a_roll_that_only_pulumi_sees_is_named(tmp_path):
    options = preview(
        tmp_path,
        [roll_step(dict.fromkeys("ab", "1") | {"batch": "1"}, {"a": "2", "b": "1", "batch": "2", "c": "2"})],
    )
    text = run_diff(tmp_path, stack(), stack({"nodeGroups.batch.generation": 1}), *options).stdout
    assert "**Rolls `batch`, `a`.**" in text
    assert "Pulumi also rolls `a`, which" in text


def test_a_failed_preview_refuses_the_change(tmp_path):
    options = preview(tmp_path, diagnostics=[{"severity": "error", "message": "error: no such\n  zone\n"}])
    assert diff(tmp_path, stack(), stack(), *options)["errors"] == [{"path": "", "message": "no such zone"}]
    assert "- `no such zone`" in run_diff(tmp_path, stack(), stack(), *options).stdout


@pytest.mark.parametrize(
    "content", ["", "Previewing update HUSH", "[]", '{"a": "HUSH"}', '{"steps": ["HUSH"]}']
)
def test_another_file_is_not_taken_for_a_preview(tmp_path, content):
    (tmp_path / "preview.json").write_text(content)
    result = run_diff(tmp_path, stack(), stack(), "--preview", tmp_path / "preview.json")
    assert result.exit_code == 2
    assert "is not the output of `pulumi preview --json`" in result.stderr and "HUSH" not in result.output


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.text(st.sampled_from("`|\\ \n\r<>@*[]&a\u202e\0"), max_size=12))
def test_any_text_is_one_code_span_in_its_cell(text):
    row = table_row([code(text), "end"])
    tokens = MarkdownIt("commonmark").enable("table").parse(f"| a | b |\n| - | - |\n{row}")
    cells = [[child.type for child in token.children] for token in tokens if token.type == "inline"]
    assert cells[2:] == [["code_inline"], ["text"]]


@pytest.mark.parametrize(
    "edits",
    [
        {"masters.cloudConfig.runcmd": [MARKUP], ("masters", "cloudConfig", MARKUP): MARKUP},
        {("nodeGroups", MARKUP): {}},
        {(MARKUP,): 1, (f"other:{MARKUP}",): 1},
        {"masters.machineType": MARKUP},
    ],
)
@pytest.mark.parametrize("backwards", [False, True])
def test_text_from_a_stack_file_stays_text(tmp_path, edits, backwards):
    files = [stack(), stack(edits)]
    text = run_diff(tmp_path, *(files[::-1] if backwards else files)).stdout
    assert "EVIL" in text and "EVIL" not in live_text(text)
    for label in (line for line in text.splitlines() if line.startswith("  n")):
        assert not set(label.replace("<br>", "").replace("->", "")) & set("<>@`|(") and label.count('"') in (
            0,
            2,
        )


def test_text_from_a_preview_stays_text(tmp_path):
    steps = [
        step(MARKUP, MARKUP, MARKUP, diffReasons=[MARKUP]),
        step("delete", VOLUME, MARKUP),
        roll_step({MARKUP: "1"}, {MARKUP: "2"}),
    ]
    diagnostics = [{"severity": severity, "message": MARKUP} for severity in ("error", "warning")]
    text = run_diff(tmp_path, stack(), stack(), *preview(tmp_path, steps, diagnostics=diagnostics)).stdout
    assert "EVIL" in text and "EVIL" not in live_text(text)


@pytest.mark.parametrize("filler", ["g", "\U0001f600", "\U000e0001", "`"])
def test_the_largest_review_fits_a_comment_with_every_section(filler):
    names = [f"{n}{filler * 600}" for n in range(20)]
    findings = [Finding(name, name) for name in names]
    review = Review(
        rolls=[Roll(name, names, names) for name in names],
        errors=findings,
        warnings=findings,
        risks=[Risk("outage", name) for name in names],
        added=names,
        removed=names,
        settings=[Setting(name, name, name, "none", "") for name in names],
    )
    steps = [step("delete", VOLUME, name, diffReasons=names) for name in names]
    text = markdown(review, parse_preview(json.dumps({"steps": steps}).encode()), 60_000)
    assert len(text.encode()) <= 60_000
    assert "left out for room" in text
    titles = [line[4:] for line in text.splitlines() if line.startswith("### ")]
    assert titles == [
        "Deletes data",
        "Refused",
        "Risks",
        "Machines",
        "Settings",
        "Resources",
        "Warnings",
    ]


def test_a_bar_reads_as_a_bar_in_a_table_and_in_a_list():
    review = Review(settings=[Setting("a", None, "x|y", "none", "")], warnings=[Finding("", "p|q")])
    page = MarkdownIt("commonmark").enable("table").render(markdown(review))
    assert "<td><code>x|y</code></td>" in page and "<li><code>p|q</code></li>" in page
