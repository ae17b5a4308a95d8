"""The preview warns when a roll will replace a machine that nothing stands in for."""

from types import SimpleNamespace

import pytest
from pulumi.output import UNKNOWN

from pulumi_keelson.operations import engine, lookups
from pulumi_keelson.operations.providers import ControlPlaneRollProvider
from pulumi_keelson.render import outlook
from tests.agent.fakes import instance


def inputs(revision, masters, etcd_hosts=0):
    stacked = [] if etcd_hosts else ["main"]
    groups = {f"master-{n}": {"role": "master", "etcd": stacked} for n in range(masters)}
    groups |= {f"etcd-main-{n}": {"role": "etcd-main", "etcd": ["main"]} for n in range(etcd_hosts)}
    groups = {name: group | {"revision": revision, "pool": group["role"]} for name, group in groups.items()}
    return {"groups": groups, "settings": {"master": {}, "etcd-main": {}}}


@pytest.mark.parametrize(
    ("before", "after", "alone"),
    [
        (inputs("a", 1), inputs("b", 1), ["master-0"]),
        (inputs("a", 1), inputs("a", 1), []),
        (inputs("a", 3), inputs("b", 3), []),
        (inputs("a", 1), inputs("b", 3), []),
        (inputs("a", 3, etcd_hosts=1), inputs("b", 3, etcd_hosts=1), ["etcd-main-0"]),
    ],
)
def test_an_outage_is_foreseen(before, after, alone):
    warnings = outlook.outage_warnings(before, after, outlook.differences(before, after), [])
    assert warnings == [
        f"Nothing stands in for {name}: the API will be down while it is replaced." for name in alone
    ]


def test_what_a_preview_does_not_know_yet_counts_as_a_replacement():
    before = inputs("a-1", 1) | {"files": {"master-0": {"file": "text"}}}
    after = inputs(UNKNOWN, 1) | {"files": UNKNOWN, "settings": {"master": UNKNOWN}}
    assert outlook.effects(after, outlook.differences(before, after)) == [
        "master: replace, for a value that is not known until the update runs"
    ]


@pytest.mark.parametrize(("masters", "warns"), [(1, True), (3, False)])
def test_a_lone_master_that_is_named_in_replace_gets_the_warning(monkeypatch, masters, warns):
    running, warnings = [instance(7, "master", "master-0")], []
    monkeypatch.setattr(lookups, "connection_for", lambda _: SimpleNamespace(control_plane=lambda: running))
    monkeypatch.setattr(engine, "warn", warnings.append)
    ControlPlaneRollProvider().diff("", inputs("a", masters), inputs("a", masters) | {"replace": ["i-7"]})
    assert warnings == ["Nothing stands in for master-0: the API will be down while it is replaced."] * warns
