"""Each release's imports, commands, flags, JSON keys and config keys still work."""

import json

import pytest

import pulumi_keelson
from tests.upgrade import interface, library, releases
from tests.upgrade.releases import RELEASES, ROOT, recording

each_release = pytest.mark.parametrize("release", RELEASES)


def recorded(release, name):
    return json.loads((recording(release) / f"{name}.json").read_text())


def assert_none(faults):
    assert not faults, "\n".join(faults)


@each_release
def test_imports_and_signatures(release):
    assert_none(library.broken(recorded(release, "library")))


def test_a_module_that_was_split_still_has_the_names_of_each_part():
    from pulumi_keelson.spec.machine_model import EtcdSpec, NodeGroupSpec

    assert (EtcdSpec, NodeGroupSpec) == (pulumi_keelson.EtcdSpec, pulumi_keelson.NodeGroupSpec)


@each_release
def test_commands_and_flags(release):
    assert_none(interface.broken(recorded(release, "commands"), interface.commands(ROOT)))


@each_release
def test_json_keys(release, tmp_path):
    assert_none(interface.broken(recorded(release, "json-keys"), interface.json_keys(ROOT, tmp_path)))


@each_release
def test_config_keys(release):
    assert_none(interface.broken(recorded(release, "config-keys"), interface.config_keys(ROOT)))


@pytest.mark.parametrize(
    ("new", "fault"),
    [
        (["name", "base=None", "opts=None", "extra=1", "*", "more=2"], None),
        (["name", "args", "opts=None"], "no longer takes base"),
        (["base", "name", "opts=None"], "must begin with the parameters"),
        (["name", "base", "*", "opts=None"], "must begin with the parameters"),
        (["name", "base", "opts"], "no longer has the default opts=None"),
        (["name", "base", "opts=None", "*", "extra"], "now requires extra"),
    ],
)
def test_a_new_signature_is_judged(new, fault):
    found = "\n".join(library.broken_calls(["name", "base", "opts=None"], new))
    assert fault in found if fault else not found


@pytest.mark.parametrize(
    ("present", "faults"),
    [
        ({"tool": [], "tool -n": ["default 1", "repeats"], "tool new": [], "tool new <1>": ["required"]}, []),
        ({"tool": []}, ["tool -n is gone"]),
        ({"tool": [], "tool -n": ["default 2"]}, ["tool -n has lost: default 1. It now has: default 2"]),
        ({"tool": [], "tool -n": ["default 1"], "tool <1>": ["required"]}, ["tool <1> is now required"]),
    ],
)
def test_a_new_interface_is_judged(present, faults):
    assert interface.broken({"tool": [], "tool -n": ["default 1"]}, present) == faults


def test_a_clone_without_the_release_says_what_to_fetch(tmp_path, monkeypatch):
    monkeypatch.setitem(RELEASES, "absent", "1" * 40)
    with pytest.raises(LookupError, match="git fetch --unshallow"):
        releases.check_out("absent", tmp_path)
