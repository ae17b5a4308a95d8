"""The real rolls with `updates.inPlace`, and with the settings that control them, on a simulated cluster."""

import threading
from types import SimpleNamespace

import pytest

from pulumi_keelson.operations import node_roll
from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.protocol import layout
from tests.agent.fakes import merge_patched
from tests.operations import updates
from tests.operations.simulation import World
from tests.operations.updates import BAD_SETTING, BAD_SOFTWARE, DRAINS, RESTARTS, SOFTWARE, in_place, up

WEB = "nodes-web"


def cluster(size=4, *changes, masters=3, **pace):
    config = in_place(updates.workers(size, **pace) | {"masters": {"count": masters}})
    for change in changes:
        config = merge_patched(config, change)
    return config


def of_web(change):
    return {"nodeGroups": {"web": change}}


def started(clock, config):
    world = World(clock)
    world.zones = "abc"
    up(world, config)
    world.first, world.launches, world.said[:] = set(world.machines), [], []
    return world


def watching(world, count):
    """Return a list that gets a count of the workers whenever the roll acts or sleeps."""
    seen = []
    world.watch = lambda: seen.append(sum(map(bool, map(count, world.of(WEB)))))
    return seen


def is_cordoned(machine):
    return machine.node and machine.node["spec"].get("unschedulable")


def test_a_setting_reaches_every_machine_with_no_launch_and_no_drain(clock):
    world = started(clock, cluster())
    marked = watching(world, lambda machine: machine.node["spec"].keys() & {"unschedulable", "taints"})
    up(world, cluster(4, RESTARTS))
    assert (set(world.machines), world.launches, max(marked)) == (world.first, [], 0)
    assert all(group.launches == group.versions[-1] for group in world.groups.values())


def batches_of_a_restart(world, size):
    batches = []
    world.on_tick = lambda: batches.append([m.instance for m in world.of(WEB) if m.memory.is_changing])
    up(world, cluster(size, of_web(RESTARTS)))
    return list(filter(None, batches))


def test_one_machine_goes_first_and_then_batches_that_grow_to_a_quarter(clock):
    world = started(clock, cluster(60))
    assert list(map(len, batches_of_a_restart(world, 60))) == [1, 10, 15, 15, 15, 4]
    assert any("11 of 60 done, about" in line for line in world.said)


def test_no_batch_holds_more_than_half_of_a_workload(clock):
    world = started(clock, cluster(16))
    hosts = [machine.instance.address for machine in world.of(WEB)]
    owner = {"controller": True, "kind": "ReplicaSet"}
    world.server.replicas = [
        {
            "metadata": {"ownerReferences": [owner | {"uid": str(index // 2)}]},
            "spec": {"containers": [{"readinessProbe": {}}]},
            "status": {"hostIP": address},
        }
        for index, address in enumerate(hosts)
    ]
    batches = batches_of_a_restart(world, 16)
    assert max(map(len, batches)) == 4
    assert all(
        len({hosts.index(machine.address) // 2 for machine in batch}) == len(batch) for batch in batches
    )


@pytest.mark.parametrize(("surge", "unavailable"), [(1, 0), (2, 0), (0, 1), ("50%", 0), (0, "50%")])
def test_a_drain_borrows_a_machine_unless_one_may_be_missing(clock, surge, unavailable):
    pace = {"surge": surge, "unavailable": unavailable}
    world = started(clock, cluster(**pace))
    serving = watching(world, lambda machine: machine.node and not is_cordoned(machine))
    up(world, cluster(4, of_web(DRAINS), **pace))
    lent, missing = (2 if amount == "50%" else amount for amount in (surge, unavailable))
    assert (set(world.machines), len(world.launches), min(serving)) == (world.first, lent, 4 - missing)


def test_going_back_to_what_the_machines_were_launched_with_also_returns_the_borrowed_one(clock):
    world = started(clock, cluster(2))
    up(world, cluster(2, of_web(DRAINS)))
    up(world, cluster(2))
    assert set(world.machines) == world.first


def test_new_software_becomes_a_default_only_after_a_launch(clock):
    world = started(clock, cluster())
    up(world, cluster(4, SOFTWARE))
    assert (set(world.machines), len(world.launches)) == (world.first, 1)
    assert (world.groups[WEB].pinned, world.groups["master-0"].pinned) == (2, 1)

    world.terminate(*world.of("master-0"))
    world.settle()
    assert world.of("master-0")[0].version == world.groups["master-0"].versions[-1], "it did not catch up"
    up(world, cluster(4, SOFTWARE))
    assert (world.groups["master-0"].pinned, world.groups["master-1"].pinned) == (2, 1)


def test_software_that_breaks_a_first_boot_never_keeps_a_group_from_healing(clock):
    pace = {"surge": 0, "unavailable": 1}
    world = started(clock, cluster(**pace))
    up(world, cluster(4, BAD_SOFTWARE, **pace))
    for name in ("master-0", WEB):
        del world.machines[world.of(name)[0].instance.id]
    world.settle()
    world.settle()
    assert [machine.phase for machine in world.machines.values()] == ["ready"] * 7
    up(world, cluster(4, BAD_SOFTWARE, **pace))


@pytest.mark.parametrize("where", [of_web, lambda change: {"masters": change}], ids=["workers", "masters"])
def test_a_setting_that_fails_is_undone_and_tried_on_no_other_machine(clock, where):
    world = started(clock, cluster())
    for _ in range(2):
        with pytest.raises(OperationFailed, match="has gone back to its former settings: it did not come up"):
            up(world, cluster(4, where(BAD_SETTING)))
        assert sum(bool(machine.memory.undone) for machine in world.machines.values()) == 1
        assert [machine.phase for machine in world.machines.values()] == ["ready"] * 7
    up(world, cluster())
    assert set(world.machines) == world.first


def test_a_machine_that_is_off_catches_up_when_it_boots(clock):
    world = started(clock, cluster())
    off = world.of(WEB)[0]
    off.phase, off.node = "off", None

    def return_once_the_others_are_done():
        if off.phase == "off" and sum(m.version != off.version for m in world.of(WEB)) == 3:
            off.phase = "booting"

    world.on_tick = return_once_the_others_are_done
    up(world, cluster(4, of_web(RESTARTS)))
    assert set(world.machines) == world.first
    assert not any(line.startswith(f"{off.instance}: restart") for line in world.said)


def test_a_machine_that_stays_off_is_replaced(clock):
    world = started(clock, cluster())
    off = world.of(WEB)[0]
    off.phase, off.node = "off", None
    up(world, cluster(4, of_web(RESTARTS)))
    assert world.first - set(world.machines) == {off.instance.id}


@pytest.mark.parametrize(
    "change", [{"generation": 1}, {"kubelet": {"featureGates": {"ContextualLogging": False}}}]
)
def test_what_is_not_known_to_work_in_place_replaces(clock, change):
    world = started(clock, cluster())
    up(world, cluster(4, of_web(RESTARTS)))
    up(world, cluster(4, of_web(change)))
    assert {machine.instance.id for machine in world.of(WEB)}.isdisjoint(world.first)
    assert (world.bucket.read(layout.settled(WEB)) is None) == ("kubelet" in change)


def test_a_pause_changes_no_machine_and_its_end_catches_up(clock):
    world = started(clock, cluster())
    paused = cluster(4, RESTARTS, of_web({"generation": 1, "maxSize": 9}), {"updates": {"paused": True}})
    updates.roll(world, paused)
    assert {machine.version.digest for machine in world.of(WEB)} == {world.groups[WEB].versions[0].digest}
    assert (set(world.machines), world.groups[WEB].size.maximum) == (world.first, 9)
    assert {group.pinned for group in world.groups.values()} == {1}
    up(world, merge_patched(paused, {"updates": {"paused": False}}))


def test_a_pause_takes_back_the_version_that_an_interrupted_roll_had_on_trial(clock):
    broken = cluster(4, of_web({"generation": updates.BROKEN}))
    for changes in range(100):
        world = started(clock, cluster())
        if updates.interrupted(world, broken, changes) and world.groups[WEB].launches.is_broken:
            break
    updates.roll(world, merge_patched(broken, {"updates": {"paused": True}}))
    assert (changes < 99, world.groups[WEB].launches.is_broken) == (True, False)


@pytest.mark.parametrize("change", [RESTARTS, {"generation": 1}], ids=["in place", "replaced"])
@pytest.mark.parametrize("pool", ["web", "masters"])
def test_a_canary_that_fails_during_its_pause_stops_the_roll(clock, change, pool):
    world, pausing = started(clock, cluster()), {"updates": {"canaryPauseSeconds": 5}}

    def changed():
        found = [m for m in world.machines.values() if m.lifecycle == "InService"]
        return [m for m in found if m.version != world.groups[m.instance.group].versions[0]]

    def fail_it():
        if "the canary: must last 5 s" in world.said:
            for machine in changed():
                machine.node = None

    world.on_tick, counts = fail_it, []
    world.watch = lambda: counts.append(len(changed()))
    with pytest.raises(OperationFailed, match="its Node is missing"):
        up(world, cluster(4, pausing, of_web(change) if pool == "web" else {"masters": change}))
    assert max(counts) == 1


def three_groups(generation, parallel, **orders):
    groups = {key: {"generation": generation, "updateOrder": orders.get(key, 0)} for key in "abc"}
    return {"nodeGroups": groups, "updates": {"parallelGroups": parallel}}


def test_groups_roll_in_their_order_and_those_of_one_number_side_by_side(clock, monkeypatch):
    world, together = started(clock, three_groups(0, 3)), []
    real = node_roll.NodeRoll._roll_at_once

    def one_by_one(roll, names):
        together.append(names)
        for name in names:
            real(roll, [name])

    monkeypatch.setattr(node_roll.NodeRoll, "_roll_at_once", one_by_one)
    up(world, three_groups(1, 3, a=1))
    assert together == [["nodes-b", "nodes-c"], ["nodes-a"]]


def test_after_a_group_fails_those_beside_it_finish_and_no_other_begins(clock, monkeypatch):
    world, both, ended = started(clock, three_groups(0, 2)), threading.Barrier(2, timeout=10), []

    def run(name):
        both.wait()
        if name == "nodes-a":
            raise OperationFailed("a has no capacity")
        # Nothing tells when the other lane has noted its failure, but it can't take this long.
        threading.Event().wait(0.2)
        ended.append(name)

    monkeypatch.setattr(
        node_roll.NodeRoll, "group_roll", lambda roll, name: SimpleNamespace(run=lambda: run(name))
    )
    monkeypatch.setattr(updates, "_control", lambda config: {"parallel_groups": 2})
    with pytest.raises(OperationFailed, match="a has no capacity"):
        up(world, three_groups(1, 2))
    assert ended == ["nodes-b"]
