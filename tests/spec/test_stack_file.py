import json

import pytest
from click.testing import CliRunner

from pulumi_keelson.cli.check import check
from pulumi_keelson.spec.findings import Report
from pulumi_keelson.spec.loading.load import load_file
from pulumi_keelson.spec.loading.stack_file import read_stack_file
from pulumi_keelson.spec.loading.yaml_loader import MAX_BYTES
from tests.spec.support import assert_only, findings

STACK = """\
config:
  aws:region: eu-west-1
  keelson:kubernetesVersion: 1.33.13
  keelson:nodeGroups:
    web: {}
"""


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "Pulumi.shop.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


# What Pulumi 3.125 handed a program for each.
@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((word, word) for word in ("yes", "No", "on", "y", "tRue", "1:30", "=")),
        *[("True", True), ("~", None), ("0123", 83), ("089", 89), ("0o17", 15), ("0x1F", 31), ("0b11", 3)],
        *[
            ("1_000", 1000),
            ("1e3", 1000),
            ("1.30", 1.3),
            ("1.0", 1),
            (".5", 0.5),
            ("+5", 5),
            ('"1.30"', "1.30"),
        ],
        ("2024-01-02", "2024-01-02 00:00:00 +0000 UTC"),
        ("{1.30: a, 010: b, true: c}", {"1.3": "a", "8": "b", "true": "c"}),
        ("{<<: {a: 1, b: 1}, b: 2}", {"a": 1, "b": 2}),
        ('[!!str 1, !!int "2", !other x]', ["1", 2, "x"]),
    ],
)
def test_values_are_read_as_pulumi_reads_them(write, written, value):
    assert repr(read_stack_file(write(f"key: {written}"), Report())["key"]) == repr(value)


@pytest.mark.parametrize(
    "content",
    [
        STACK.replace("\n", "\r\n"),
        STACK.encode("utf-8-sig"),
        STACK.encode("utf-16"),
        STACK.replace("keelson:", ""),
        STACK.replace("keelson:", "keelson:config:"),
        f"---\nencryptionsalt: v1:abc\n{STACK}...\n",
        f"{STACK}---\n",
    ],
)
def test_other_spellings_of_a_file_mean_the_same(write, content):
    assert load_file(write(content)) == load_file(write(STACK))
    assert load_file(write(content)).spec.cluster_name == "shop"


def test_aliases_share_settings(write):
    spec = load_file(
        write(STACK + "    a: &big {minSize: 2, maxSize: 4}\n    b: {<<: *big, maxSize: 5}\n")
    ).spec
    assert (spec.node_groups["b"].min_size, spec.node_groups["b"].max_size) == (2, 5)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("content", "path", "words"),
    [
        (STACK + "    web: {}\n", "nodeGroups.web", "is set twice, on lines 5 and 6"),
        (STACK + "  kubernetesVersion: 1.33.4\n", "kubernetesVersion", "with and without its namespace"),
        (STACK + "\tx: 1\n", "", "not tabs"),
        (f"```yaml\n{STACK}```\n", "", "remove Markdown's"),
        (STACK + "  keelson:api:\n    dns:\xa0none\n    zone: a\n", "", "line 7 has a no-break space"),
        (STACK + "  keelson:api: [\n", "", "not valid YAML: line 7"),
        (STACK + "  keelson:api: &a {zone: *a}\n", "api.zone", "names no anchor"),
        (STACK + "  keelson:backups: {keep: .inf}\n", "backups.keep", "can't store"),
        (STACK + "  keelson:api: {zone: {secure: v1:abc}}\n", "api", "holds a secret"),
        (STACK.encode() + b"# \xe9\n", "", "save it as UTF-8"),
        ("- a\n", "", "a stack file is a map"),
        ("config: [a]\n", "config", "must be a map"),
        (STACK + "#" * MAX_BYTES, "", "larger than the limit of 1 MiB"),
        ("a: " + "[" * 40 + "]" * 40, "a[0][0][0][0][0]", "more than 32 levels"),
        (BOMB, "a14[1]", "with its aliases expanded"),
    ],
    ids=range(15),
)
def test_a_broken_file_names_its_cause(write, content, path, words):
    assert_only(findings(load_file, write(content))[0], path, words)


@pytest.mark.parametrize(
    ("ending", "path", "words"),
    [
        ("    a: {labels: {code: 0123}}\n", "nodeGroups.a.labels.code", "reads 0123 as 83"),
        ("keelson:masters: {count: 3}\n", "keelson:masters", "settings go under `config`"),
        ("---\nconfig: {}\n", "", "first YAML document"),
    ],
)
def test_what_pulumi_would_drop_or_change_is_pointed_out(write, ending, path, words):
    assert_only(load_file(write(STACK + ending)).warnings, path, words)


def test_the_command_reports_as_text_or_json(write):
    good = CliRunner().invoke(check, [str(write(STACK))])
    assert (good.exit_code, good.output.endswith(": no errors, no warnings\n")) == (0, True)
    bad = CliRunner().invoke(check, [str(write(STACK + "  keelson:backups: {keep: 0}\n")), "--json"])
    errors = [{"path": "backups.keep", "message": "must be at least 1, not 0"}]
    assert (bad.exit_code, json.loads(bad.output)) == (1, {"errors": errors, "warnings": []})


def test_the_command_names_a_missing_file(tmp_path):
    result = CliRunner().invoke(check, [str(tmp_path / "none.yaml")])
    assert (result.exit_code, "No such file" in result.output) == (1, True)


def test_the_command_measures_user_data(write):
    sysctls = [f"net.ipv4.setting_{number}" for number in range(900)]
    path = write(STACK + f"    big: {{kubelet: {{allowedUnsafeSysctls: {sysctls}}}}}\n")
    result = CliRunner().invoke(check, [str(path)])
    assert result.exit_code == 1
    assert result.output.startswith("error: nodeGroups.big: its user data comes to")


def test_nesting_far_past_the_limit_names_the_limit(write):
    errors, _ = findings(load_file, write(STACK + "  keelson:kubelet: " + "[" * 100_000))
    assert "32 levels" in errors[0].message


def test_a_removed_gate_is_reported_beside_an_unreadable_version(write):
    stack = STACK.replace("1.33.13", "1.30") + "  keelson:featureGates: {PodPriority: true, EnvFiles: true}"
    errors, _ = findings(load_file, write(stack))
    assert [error.path for error in errors] == ["kubernetesVersion", "featureGates.PodPriority"]
