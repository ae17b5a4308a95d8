"""Waves of a node group's roll, alone and in the real roll on a simulated cluster."""

from itertools import count, product
from types import SimpleNamespace

import pytest

from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.fleet import Size
from pulumi_keelson.operations.marks import OUTDATED
from tests.agent.fakes import merge_patched, node
from tests.operations.simulation import World
from tests.operations.updates import BROKEN, interrupted, up, workers

PACES = [pace for pace in product([0, 1, 2, 9], [0, 1, 3]) if any(pace)]


def watched(clock, config, fewest, most):
    world = World(clock)
    up(world, config)

    def watch():
        machines = world.of("nodes-web")
        assert len(machines) <= most
        assert sum(bool(m.node and not m.node["spec"].get("unschedulable")) for m in machines) >= fewest
        assert all(m.node["spec"].get("unschedulable") for m in world.terminated if m.node), "not drained"

    world.watch = watch
    return world


@pytest.mark.parametrize("then", [1, 0], ids=["resumed", "reverted"])
@pytest.mark.parametrize(("surge", "unavailable"), [(1, 0), (0, 2), (2, 1)])
def test_a_roll_interrupted_at_any_point_keeps_its_bounds(clock, surge, unavailable, then):
    for changes in count():
        print(f"after {changes} changes")
        world = watched(clock, workers(4, surge, unavailable), 4 - unavailable, 4 + surge)
        if not interrupted(world, workers(4, surge, unavailable, 1), changes):
            break
        up(world, workers(4, surge, unavailable, then))
    assert changes > 10


@pytest.mark.parametrize(("surge", "unavailable", "lost"), [(3, 2, 0), (0, 2, 1)])
def test_a_failing_canary_stops_the_roll_and_the_group_heals_as_it_was(clock, surge, unavailable, lost):
    world = watched(clock, workers(), 4 - lost, 5)
    with pytest.raises(OperationFailed, match="The roll of web stopped"):
        up(world, workers(4, surge, unavailable, BROKEN))
    world.tick()
    world.tick()
    assert [machine.phase for machine in world.of("nodes-web")] == ["ready"] * 4
    assert sum(machine.version.is_broken for machine in world.terminated) == 1


def taints_of(machine):
    return [(taint["key"], taint["effect"]) for taint in machine.node["spec"].get("taints", [])]


def test_drained_pods_are_steered_from_every_node_that_has_yet_to_go(clock):
    def both(generation):
        group = workers(2, generation=generation)["nodeGroups"]["web"]
        return {"nodeGroups": {"web": group, "api": group, "idle": workers(1)["nodeGroups"]["web"]}}

    world, drains = World(clock), set()
    up(world, both(0))
    outdated = world.of("nodes-web") + world.of("nodes-api")

    def watch():
        nodes = [machine for machine in world.machines.values() if machine.node]
        if draining := {machine for machine in nodes if machine.node["spec"].get("unschedulable")}:
            drains.update(draining)
            for machine in nodes:
                assert taints_of(machine) == [(OUTDATED.key, "PreferNoSchedule")] * (machine in outdated)

    world.watch = watch
    up(world, both(1))
    assert drains == set(outdated)


def test_a_failed_roll_lifts_its_taint_and_leaves_others(clock):
    world = World(clock)
    up(world, workers(2))
    for machine in world.of("nodes-web"):
        machine.node["spec"]["taints"] = [{"key": "gpu", "effect": "NoSchedule"}]
    with pytest.raises(OperationFailed, match="The roll of web stopped"):
        up(world, workers(2, generation=BROKEN))
    assert list(map(taints_of, world.of("nodes-web"))) == [[("gpu", "NoSchedule")]] * 2


def test_a_taint_never_overwrites_one_that_came_meanwhile():
    stale, theirs = node("a", "i-1"), {"key": "gpu", "effect": "NoSchedule"}
    held = merge_patched(stale, {"metadata": {"resourceVersion": "2"}, "spec": {"taints": [theirs]}})

    def send(method, path, patch=None, tolerate=()):
        if patch and patch["metadata"]["resourceVersion"] != held["metadata"]["resourceVersion"]:
            assert 409 in tolerate
            return None
        held.update(merge_patched(held, patch or {}))
        return held

    OUTDATED.put(SimpleNamespace(send=send), [stale])
    assert held["spec"]["taints"] == [theirs, {"key": OUTDATED.key, "effect": "PreferNoSchedule"}]


@pytest.mark.parametrize(("verb", "change"), [("set", OUTDATED.put), ("lift", OUTDATED.lift)])
def test_a_node_that_never_holds_still_for_a_taint_is_named(verb, change):
    taints = [{"key": OUTDATED.key, "effect": OUTDATED.effect}] * (verb == "lift")
    busy = merge_patched(node("a", "i-1"), {"spec": {"taints": taints}})
    conflicting = SimpleNamespace(send=lambda method, *_, **__: busy if method == "GET" else None)
    with pytest.raises(OperationFailed, match=f"Node a changed during each of 5 tries to {verb} its taint"):
        change(conflicting, [busy])


def test_a_roll_keeps_the_size_that_an_autoscaler_chose(clock):
    world = watched(clock, workers(2, most=9), 2, 6)
    world.groups["nodes-web"].size = Size(2, 5, 9)
    interrupted(world, workers(2, generation=1, most=9), 6)
    up(world, workers(2, generation=1, most=9))
    assert world.groups["nodes-web"].size == Size(2, 5, 9)


@pytest.mark.parametrize(
    ("after", "left"),
    [(workers(1), 1), (workers(2, generation=1), 2), (workers(6, generation=1), 6), ({}, 0)],
)
def test_a_group_loses_only_drained_machines_when_its_size_changes(clock, after, left):
    world = watched(clock, workers(), min(left, 4), 7)
    up(world, after)
    assert len(world.of("nodes-web")) == left


def test_a_group_that_never_booted_can_be_fixed_and_shrunk_at_once(clock):
    world = World(clock)
    with pytest.raises(OperationFailed, match="nodes-web"):
        up(world, workers(generation=BROKEN))
    up(world, workers(1))
    assert len(world.of("nodes-web")) == 1


@pytest.mark.parametrize(("size", "surge"), [(3, 1), (3, 2), (4, 3)])
def test_a_roll_leaves_no_zone_empty(clock, size, surge):
    world = World(clock)
    world.zones = "abc"
    up(world, workers(size, surge))
    up(world, workers(size, surge, generation=1))
    assert len(world.of("nodes-web")) == size
    assert {machine.instance.zone for machine in world.of("nodes-web")} == {"a", "b", "c"}


@pytest.mark.parametrize("later_ids", [10_000_000, 30_000_000])
def test_refilling_a_zone_spares_the_machines_that_were_not_to_be_replaced(clock, later_ids):
    world, config = World(clock), workers(2)
    world.zones, world.numbers = "ab", count(20_000_000)
    up(world, config)
    named, other = sorted((machine.instance for machine in world.of("nodes-web")), key=lambda one: one.zone)
    world.zones, world.numbers = "ba", count(later_ids)
    up(world, config | {"replace": [named.id]})
    after = [machine.instance for machine in world.of("nodes-web")]
    assert other in after and named not in after and {one.zone for one in after} == {"a", "b"}


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize(("surge", "unavailable"), PACES)
def test_every_pace_keeps_its_bounds(clock, surge, unavailable, size):
    world = watched(clock, workers(size, surge, unavailable), size - unavailable, size + surge)
    up(world, workers(size, surge, unavailable, generation=1))
    assert len(world.terminated) == size
