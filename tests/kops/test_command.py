"""The command: its two streams, the forms that its input takes, and bad input."""

import json

import pytest
from click.testing import CliRunner

from pulumi_keelson.cli.main import main
from pulumi_keelson.spec.loading.load import load_file
from tests.kops.support import FIXTURES, documents, refusal, small

SMALL = (FIXTURES / "small.yaml").read_text()
BOMB = "a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}, *a{n}]}}\n" for n in range(14))


def keelson(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


@pytest.mark.parametrize("fixture", ["small", "production"])
def test_standard_output_is_a_stack_that_passes_check(fixture, tmp_path):
    result = keelson("import-kops", FIXTURES / f"{fixture}.yaml")
    stack = tmp_path / "Pulumi.moved.yaml"
    stack.write_text(result.stdout)
    assert (result.exit_code, keelson("check", stack).exit_code) == (0, 0)
    assert "Changed:" in result.stderr
    assert load_file(stack).spec.tags == ({"team": "docks", "on": "0123"} if fixture == "production" else {})


def test_options():
    result = keelson("import-kops", "-", "--region", "us-east-2", "--network-plugin", "calico", stdin=SMALL)
    assert "us-east-2b:" in result.stdout
    assert "plugin: calico" in result.stdout
    assert "a region such as eu-west-1" in keelson("import-kops", "-", "--region", "ohio", stdin=SMALL).stderr


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(SMALL.encode("utf-8-sig"), id="bom"),
        pytest.param(SMALL.replace("\n", "\r\n").encode("utf-16"), id="powershell"),
        pytest.param(f"---\n{SMALL}\n---\n", id="empty documents"),
        pytest.param(json.dumps(documents("small"), indent="\t"), id="json"),
        pytest.param(json.dumps({"kind": "List", "items": documents("small")[::-1]}), id="list"),
    ],
)
def test_other_forms_give_the_same_stack(source):
    expected = keelson("import-kops", FIXTURES / "small.yaml").stdout
    assert keelson("import-kops", "-", stdin=source).stdout == expected != ""


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "holds no document of kind Cluster"),
        ("NAME CLOUD ZONES", "document 1 is not a kOps manifest"),
        ("a: [", "is not valid YAML: line 2"),
        (b"\x80\x81", "is not YAML text"),
        (f"{SMALL}---\n{SMALL}", "holds the clusters"),
        (SMALL.partition("---")[0], "has no InstanceGroup with the role Master"),
        (SMALL.replace("---\n", ""), "is a --- missing"),
        (SMALL.replace("name: control\n", "name: workers\n"), "InstanceGroup.workers: is in the file twice"),
        (SMALL.replace("v1alpha2", "v1alpha1"), "apiVersion: must be kops.k8s.io/v1alpha2"),
        ("kind: {{ .kind }}", "render it first"),
        ("a: !!binary AAAA", "no YAML tags"),
        ("#" * 2**20 + "\n", "larger than the limit"),
        ("[" * 50_000, "nest"),
        (BOMB, "with its aliases expanded"),
        ("&a [*a]", "names no anchor"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input(source, message):
    result = keelson("import-kops", "-", stdin=source)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_wrong_types_are_reported_together():
    assert refusal(small("cloudLabels: [a]", workers="minSize: two")) == [
        "spec.cloudLabels: must be a map, not a list",
        'InstanceGroup.workers.spec.minSize: must be a whole number, not "two"',
    ]


def test_a_value_that_is_left_out_is_not_printed():
    source = json.dumps(small("egressProxy: {httpProxy: {password: swordfish}}"))
    result = keelson("import-kops", "-", stdin=source)
    assert "spec.egressProxy" in result.stderr
    assert "swordfish" not in result.output
