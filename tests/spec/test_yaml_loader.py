"""Stack files and kOps's manifests share one loader, and differ only as Pulumi and kOps do."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_keelson.kops.documents import embedded, parse
from pulumi_keelson.render.documents import to_yaml
from pulumi_keelson.spec.findings import ConfigError, Report
from pulumi_keelson.spec.loading.stack_file import read_stack_file


@pytest.fixture(scope="module")
def as_stack(tmp_path_factory):
    path = tmp_path_factory.mktemp("stack") / "Pulumi.shop.yaml"

    def read(text):
        path.write_text(text)
        return read_stack_file(path, Report())

    return read


def as_manifest(text):
    return parse(text)[0]


@pytest.mark.parametrize(
    ("written", "in_stack", "in_manifest"),
    [
        ("yes", "yes", True),
        ("Off", "Off", False),
        ("n", "n", False),
        ('"n"', "n", "n"),
        ("1.30", 1.3, "1.30"),
        ("0440", 288, "0440"),
        ("12", 12, 12),
        ("~", None, None),
        ("2024-01-02", "2024-01-02 00:00:00 +0000 UTC", "2024-01-02"),
        ("{010: a, on: b}", {"8": "a", "on": "b"}, {"010": "a", "on": "b"}),
        ("[&k 010, {*k : a}]", [8, {"8": "a"}], ["010", {"010": "a"}]),
    ],
)
def test_each_file_is_read_as_its_own_program_reads_it(as_stack, written, in_stack, in_manifest):
    assert repr(as_stack(f"key: {written}")["key"]) == repr(in_stack)
    assert repr(as_manifest(f"key: {written}")["key"]) == repr(in_manifest)


def test_a_letter_in_embedded_cloud_config_is_text():
    assert embedded("runcmd: [[echo, y]]\npackage_update: yes") == {
        "runcmd": [["echo", "y"]],
        "package_update": True,
    }


DEEP_BY_ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [[[[*a{n}]]]]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DEEP_BY_ALIASES, "a9[0][0][0][0]: line 10: the value is nested more than 32 levels deep"),
        ("a: &a [*a]", "a[0]: line 1: *a names no anchor that ends before it"),
        ("a: &a {b: c}\n*a : d", "line 2: a key must be text"),
        ("a: {<<: 1}", "a: line 1: << takes a map or a list of maps"),
        ("a:\n\tb: c", "indent with spaces, not tabs"),
    ],
    ids=range(5),
)
def test_both_files_get_the_same_error(as_stack, text, message):
    for read in (as_stack, as_manifest):
        with pytest.raises(ConfigError) as refusal:
            read(text)
        assert message in str(refusal.value.errors[0])


def test_an_anchor_ends_with_its_document():
    with pytest.raises(ConfigError, match="names no anchor"):
        parse("a: &a b\n---\nc: *a")


TEXT = st.text(max_size=8) | st.sampled_from(["y", "no", "1.30", "0o17", "1e3", "<<", "~", "2024-01-02"])
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**17), 10**17) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(DOCUMENTS)
def test_what_keelson_writes_is_read_back_unchanged(as_stack, value):
    text = to_yaml({"key": value})
    assert as_stack(text) == as_manifest(text) == yaml.safe_load(text) == {"key": value}
