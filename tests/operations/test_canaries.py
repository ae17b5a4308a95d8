"""Groups that are empty, spot or of mixed types try a new launch on one machine, as the others do."""

import pytest

from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.fleet import Size
from pulumi_keelson.operations.mixtures import launch_of
from tests.operations.simulation import World
from tests.operations.updates import BROKEN, up, workers

WEB = "nodes-web"
PLAIN, MIXED, OTHER = {}, {"otherMachineTypes": ["m6a.large"]}, {"otherMachineTypes": ["m5.large"]}
SPOT, HALF = {"spot": {"enabled": True}}, {"spot": {"enabled": True, "onDemandPercent": 50}}
CHANGES = [(PLAIN, MIXED), (MIXED, OTHER), (MIXED, PLAIN), (PLAIN, SPOT), (SPOT, HALF), (SPOT, PLAIN)]


def cluster(clock, config):
    world = World(clock)
    up(world, config)
    return world


def launch(world):
    return launch_of(world.groups[WEB].policy, world.groups[WEB].pinned)


@pytest.mark.parametrize(("surge", "unavailable"), [(1, 0), (0, 1)])
def test_an_empty_group_launches_one_machine_and_is_empty_again(clock, surge, unavailable):
    world = cluster(clock, workers(0, surge, unavailable, most=5))
    up(world, workers(0, surge, unavailable, generation=1, most=5))
    assert (world.groups[WEB].size, [m.phase for m in world.terminated]) == (Size(0, 0, 5), ["ready"])


def test_an_empty_group_keeps_its_version_if_the_new_one_fails_and_a_revert_launches_nothing(clock):
    world = cluster(clock, workers(0, most=5))
    with pytest.raises(OperationFailed, match="The roll of web stopped"):
        up(world, workers(0, generation=BROKEN, most=5))
    assert (world.groups[WEB].pinned, world.groups[WEB].size) == (1, Size(0, 0, 5))
    up(world, workers(0, most=5))
    assert len(world.terminated) == 1


def test_a_group_that_may_have_no_machine_takes_its_version_untried(clock):
    world = cluster(clock, workers(0, most=5))
    up(world, workers(0, generation=1))
    assert (world.groups[WEB].pinned, world.terminated) == (2, [])


@pytest.mark.parametrize(("before", "after"), CHANGES)
def test_types_and_shares_stay_as_they_were_until_the_canary_is_up_or_if_it_fails(clock, before, after):
    world = cluster(clock, workers(2, **before))
    former, seen = launch(world), set()
    world.on_tick = lambda: seen.add((launch(world), len(world.of(WEB))))
    with pytest.raises(OperationFailed, match="The roll of web stopped"):
        up(world, workers(2, generation=BROKEN, **after))
    assert {found.shares for found, _ in seen} == {former.shares}
    assert {found for found, machines in seen if machines == 3} == {former} == {launch(world)}


@pytest.mark.parametrize(("before", "after"), CHANGES)
def test_in_the_end_every_machine_was_launched_with_the_new_types_and_shares(clock, before, after):
    world = cluster(clock, workers(2, **before))
    up(world, workers(2, **after))
    assert [machine.policy for machine in world.of(WEB)] == [world.groups[WEB].policy] * 2
