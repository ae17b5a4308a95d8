"""A node group that a program adds to a cluster has a roll of its own, on a simulated cluster."""

from contextlib import suppress
from itertools import count

import pytest

from pulumi_keelson.operations.errors import OperationFailed
from tests.operations.simulation import Killed, World
from tests.operations.updates import BROKEN, added_group_roll, assert_converged, roll, up, workers


def gpu(generation=0):
    return {"nodeGroups": {"gpu": {"minSize": 2, "maxSize": 2, "generation": generation}}}


def cluster_with_added_group(clock):
    world = World(clock)
    up(world, workers(2))
    added_group_roll(world, gpu()).run()
    return world


@pytest.fixture
def world(clock):
    return cluster_with_added_group(clock)


def were_drained(machines):
    return all(machine.node["spec"].get("unschedulable") for machine in machines)


def test_the_clusters_roll_retires_only_the_groups_that_it_owns(world):
    added, own = world.of("nodes-gpu"), world.of("nodes-web")
    roll(world, {"nodeGroups": {}})
    assert (world.terminated, world.of("nodes-gpu")) == (own, added)
    assert not any(machine.node["spec"].get("unschedulable") for machine in added)


def test_a_change_drains_and_replaces_that_group_alone(world):
    outdated, changed = world.of("nodes-gpu"), added_group_roll(world, gpu(1))
    changed.run()
    assert set(world.terminated) == set(outdated)
    assert were_drained(outdated)
    assert_converged(world, changed.plan.groups)


def test_a_version_that_fails_to_boot_costs_no_machine(world):
    before = world.of("nodes-gpu")
    with pytest.raises(OperationFailed, match="The roll of gpu stopped"):
        added_group_roll(world, gpu(BROKEN)).run()
    world.settle()
    assert world.of("nodes-gpu") == before


def test_an_interrupted_roll_resumes_after_the_clusters_own_has_run(clock):
    for changes in count():
        world = cluster_with_added_group(clock)
        world.fuse = changes
        with suppress(Killed):
            added_group_roll(world, gpu(1)).run()
            break
        world.settle()
        roll(world, workers(2))
        resumed = added_group_roll(world, gpu(1))
        resumed.run()
        assert_converged(world, resumed.plan.groups)
        assert were_drained(machine for machine in world.terminated if machine.node)
    assert changes > 5


def test_removing_the_group_drains_it_first(world):
    added = world.of("nodes-gpu")
    added_group_roll(world, gpu()).empty()
    assert (set(world.terminated), world.of("nodes-gpu")) == (set(added), [])
    assert were_drained(added)
