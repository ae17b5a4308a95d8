"""The real roll between random layouts, interrupted, failing and reverted.

Every update that completes is checked for ghost members and outdated machines by `up` itself.
"""

from random import Random
from types import SimpleNamespace

import pytest

from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.spec.changes import facts, refusals
from tests.operations.simulation import World
from tests.operations.updates import BROKEN, interrupted, monitor_of, up
from tests.render.specs import spec_of

SEEDS = range(30)


def layout(masters, main, events=None, api_servers=0, generation=0):
    """An etcd cluster is "stacked", or a number of dedicated hosts."""

    def cluster(where):
        dedicated = {"placement": "dedicated", "members": where, "generation": generation % BROKEN}
        return {} if where == "stacked" else dedicated

    return {
        "masters": {"count": masters, "generation": generation},
        "apiServers": {"count": api_servers},
        "etcd": {"main": cluster(main), "events": {"enabled": True, **cluster(events)} if events else {}},
    }


def random_change(random, generation):
    def shape():
        where = ["stacked", "stacked", 1, 3]
        return (
            random.choice([1, 3, 3, 5]),
            random.choice(where),
            random.choice([None, *where]),
            random.choice([0, 2]),
        )

    while True:
        before, after = shape(), shape()
        if not refusals(facts(spec_of(**layout(*before))), facts(spec_of(**layout(*after)))):
            print(f"from {before} to {after}")
            return layout(*before), layout(*after, generation)


def members(config, cluster):
    found = config["etcd"][cluster]
    return found.get("members", config["masters"]["count"]) if cluster == "main" or found else 0


def watched(clock, before, after):
    """A cluster that runs `before`. Only a cluster of one, or a single API server, may ever pause."""
    world = World(clock)
    up(world, before)
    lasting = [name for name in ("main", "events") if min(members(c, name) for c in (before, after)) > 1]
    servers = min(config["masters"]["count"] + config["apiServers"]["count"] for config in (before, after))

    def watch():
        assert all(map(world.healthy, lasting)), "a quorum was lost"
        assert world.has_api or servers == 1 or "main" not in lasting, "the API went down"

    world.watch = watch
    return world


@pytest.mark.parametrize("then", ["resumed", "reverted"])
@pytest.mark.parametrize("seed", SEEDS)
def test_an_interrupted_change_keeps_quorum_and_converges(clock, seed, then):
    random = Random(seed)
    before, after = random_change(random, random.choice([0, 1]))
    world = watched(clock, before, after)
    for _ in range(random.choice([1, 2])):
        interrupted(world, after, random.randrange(30))
    up(world, after if then == "resumed" else before)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_change_whose_masters_fail_to_boot_can_be_reverted(clock, seed):
    before, after = random_change(Random(seed), BROKEN)
    world = watched(clock, before, after)
    with pytest.raises(OperationFailed, match="master"):
        up(world, after)
    interrupted(world, before, 0)
    up(world, before)


def test_with_a_member_dead_no_sound_master_is_touched(clock):
    world = watched(clock, layout(3, "stacked"), layout(3, "stacked"))
    [dead] = world.of("master-1")
    dead.runs.clear()
    up(world, layout(3, "stacked", generation=1))
    assert [machine.instance.group for machine in world.terminated] == ["master-1", "master-0", "master-2"]


def test_an_update_that_changes_nothing_replaces_nothing(clock):
    config = layout(3, 3, "stacked", 2)
    world = watched(clock, config, config)
    up(world, config)
    assert world.terminated == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (layout(1, "stacked"), layout(1, "stacked", "stacked", api_servers=2)),
        (layout(1, 3), layout(1, "stacked", api_servers=2)),
    ],
)
def test_a_lone_master_gains_the_etcd_member_that_new_api_servers_wait_for(clock, before, after):
    world = watched(clock, before, after)
    up(world, after)
    assert sum(map(world.serves, world.machines.values())) == 3


def test_a_launch_template_that_ec2_does_not_list_yet_is_waited_for(clock):
    world = World(clock)
    up(world, layout(1, "stacked"))
    world.aws.view = SimpleNamespace(groups={})
    world.on_tick = lambda: setattr(world.aws, "view", world)
    assert world.connection.fleet.pinned_version("master-0") == 1


def test_a_launch_that_waits_for_the_old_machines_interface_is_reported_as_no_fault(clock):
    world = World(clock)
    failed = {
        "StatusCode": "Failed",
        "StatusMessage": "Interface: [eni-1] in use. Launching EC2 instance failed.",
    }
    world.aws.describe_scaling_activities = lambda **given: {"Activities": [failed]}
    monitor = monitor_of(world, {})
    monitor.unlaunched({"master-0": (0, 1)})
    clock.now += 60
    assert monitor.unlaunched({"master-0": (0, 1)})["master-0"].state.startswith(
        "waiting for its last machine"
    )
