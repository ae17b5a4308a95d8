"""Rolls while spot machines vanish, the autoscaler resizes groups and hooks hold machines."""

from dataclasses import replace
from itertools import count
from random import Random

import pytest
from botocore.exceptions import ClientError

from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.fleet import Size
from tests.operations.simulation import World
from tests.operations.updates import BROKEN, interrupted, roll, up, workers

WEB = "nodes-web"
NO_SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


@pytest.fixture
def world(clock):
    made = World(clock)
    up(made, workers(2, most=20))
    scale(made, +4)
    made.settle()
    return made


def scale(world, change):
    group = world.groups[WEB]
    group.size = replace(group.size, desired=group.size.desired + change)


def scale_in(world, machine):
    scale(world, -1)
    world.terminate(machine)


def annotations(machine):
    return (machine.node or {"metadata": {}})["metadata"].get("annotations", {})


def once(world, condition, event):
    def on_tick():
        if condition():
            world.on_tick = lambda: None
            event()

    world.on_tick = on_tick


@pytest.mark.parametrize("unavailable", [0, 1, 2])
def test_six_machines_with_a_surge_of_three_boot_in_a_canary_and_two_waves(world, unavailable):
    world.boot_ticks, before = 6, len(world.launches)
    up(world, workers(2, 3, unavailable, 1, most=20))
    times = world.launches[before:]
    waves = [now for last, now in zip([-99, *times], times, strict=False) if now - last >= world.boot_ticks]
    assert (len(times), len(waves)) == (6, 3)


def test_a_roll_completes_the_hook_of_machines_whose_agents_do_not(world):
    up(world, workers(2, 2, generation=1, most=20))
    assert len(world.terminated) == 6
    assert {machine.lifecycle for machine in world.machines.values()} == {"InService"}


def test_a_hook_that_the_agent_completes_first_is_no_failure(world):
    def complete():
        for machine in [m for m in world.machines.values() if m.lifecycle == "Terminating:Wait"]:
            del world.machines[machine.instance.id]

    world.on_act = complete
    up(world, workers(2, 2, generation=1, most=20))


def test_a_machine_that_a_hook_holds_is_neither_counted_nor_waited_for(world):
    held = world.of(WEB)[0]
    scale_in(world, held)
    held.node, held.phase = None, "halted"
    up(world, workers(2, generation=0, most=20))
    assert world.terminated == [held]
    up(world, workers(2, generation=1, most=20))
    assert (len(world.terminated), len(world.of(WEB)), held.lifecycle) == (6, 5, "Terminating:Wait")


def test_new_nodes_are_kept_from_the_autoscaler_while_the_roll_lasts(world):
    old, seen = world.of(WEB), []

    def watch():
        if any(machine.node["spec"].get("unschedulable") for machine in world.of(WEB) if machine in old):
            new = [machine for machine in world.of(WEB) if machine not in old]
            seen.extend(annotations(machine).get(NO_SCALE_DOWN) for machine in new)

    world.watch = watch
    up(world, workers(2, 3, generation=1, most=20))
    assert set(seen) == {"true"}
    assert not any(map(annotations, world.of(WEB)))


def test_an_interrupted_rolls_shields_are_lifted_and_a_users_own_stays(world):
    def kill_once_two_are_shielded():
        if sum(NO_SCALE_DOWN in annotations(machine) for machine in world.of(WEB) if machine.node) > 1:
            world.fuse, world.on_act = 0, lambda: None

    world.on_act = kill_once_two_are_shielded
    assert interrupted(world, workers(2, 3, generation=1, most=20), 1000)
    shielded = [machine for machine in world.of(WEB) if NO_SCALE_DOWN in annotations(machine)]
    shielded[0].node["metadata"]["annotations"] = {NO_SCALE_DOWN: "true"}
    up(world, workers(2, 3, generation=1, most=20))
    assert len(shielded) > 1
    assert [machine for machine in world.of(WEB) if annotations(machine)] == shielded[:1]


@pytest.mark.parametrize("seed", range(40))
def test_under_churn_a_roll_ends_at_the_autoscalers_size_and_takes_only_drained_nodes(world, seed):
    random, wanted, events = Random(seed), [6], iter(range(5))
    others = []  # what the roll didn't take

    def churn():
        if random.random() < 0.3 and world.of(WEB) and next(events, None) is not None:
            machine, kind = random.choice(world.of(WEB)), random.choice(["out", "in", "spot"])
            if kind == "spot":
                del world.machines[machine.instance.id]
            elif kind == "out":
                scale(world, +2)
                wanted[0] += 2
            elif wanted[0] > 2 and not annotations(machine):
                others.append(machine)
                scale_in(world, machine)
                wanted[0] -= 1

    config = workers(2, *random.choice([(1, 0), (3, 0), (0, 2), (2, 1)]), generation=1, most=20)
    world.on_tick = churn
    planned = roll(world, config)
    world.on_tick = lambda: None
    world.settle()
    assert world.groups[WEB].size == Size(2, wanted[0], 20)
    assert {machine.instance.revision for machine in world.of(WEB)} == {planned[WEB].revision}
    taken = [machine for machine in world.terminated if machine not in others]
    assert all(machine.node["spec"].get("unschedulable") for machine in taken if machine.node)


def test_scaling_out_does_not_pass_a_broken_canary(world):
    once(world, lambda: len(world.of(WEB)) == 7 and world.groups[WEB].pinned == 1, lambda: scale(world, +2))
    with pytest.raises(OperationFailed, match="The roll of web stopped"):
        up(world, workers(2, 3, generation=BROKEN, most=20))
    world.settle()
    assert [machine.phase for machine in world.of(WEB)] == ["ready"] * 8
    assert [machine.version.is_broken for machine in world.terminated] == [True]


def test_a_roll_whose_new_machines_keep_vanishing_ends(world):
    old = world.of(WEB)

    def take_back():
        for machine in world.of(WEB):
            if machine.instance.revision != old[0].instance.revision and world.groups[WEB].pinned == 1:
                del world.machines[machine.instance.id]

    world.boot_ticks, world.on_tick = 3, take_back
    with pytest.raises(OperationFailed, match="keeps removing the new ones"):
        up(world, workers(2, generation=1, most=20))


def test_the_final_wait_ends_while_the_autoscaler_goes_on_adding(world):
    world.boot_ticks = 3
    scale(world, +1)
    world.on_tick = lambda: scale(world, +1)
    roll(world, workers(2, most=20))
    assert [machine.phase for machine in world.of(WEB)][:7] == ["ready"] * 7


def test_the_final_wait_ends_when_the_autoscaler_gives_up(world):
    world.boot_ticks = 999
    scale(world, +1)
    once(world, lambda: len(world.of(WEB)) == 7, lambda: scale_in(world, world.of(WEB)[-1]))
    up(world, workers(2, most=20))
    assert len(world.of(WEB)) == 6


def test_a_new_machine_that_fails_after_its_wave_stops_the_roll(world):
    old = world.of(WEB)

    def lose_the_canarys_node():
        next(machine for machine in world.of(WEB) if machine not in old).node = None

    once(world, lambda: world.terminated, lose_the_canarys_node)
    with pytest.raises(OperationFailed, match="its Node is missing"):
        up(world, workers(2, generation=1, most=20))
    assert len(world.terminated) == 1


@pytest.mark.parametrize("least", [2, 6], ids=["above its minimum", "at its minimum"])
@pytest.mark.parametrize("age", [1, 3])
def test_a_stale_read_at_any_point_leaves_the_group_its_size(clock, least, age):
    def is_stale_at(moment):
        world = World(clock)
        up(world, workers(6, most=20))
        real, answers = world.aws.describe_auto_scaling_groups, []

        def describe(AutoScalingGroupNames):
            answers.append(real(list(world.groups)))
            found = answers[max(0, moment - age) if len(answers) == moment + 1 else -1]["AutoScalingGroups"]
            return {
                "AutoScalingGroups": [g for g in found if g["AutoScalingGroupName"] in AutoScalingGroupNames]
            }

        world.aws.describe_auto_scaling_groups = describe
        up(world, workers(least, 2, generation=1, most=20))
        assert (world.groups[WEB].size, len(world.terminated)) == (Size(least, 6, 20), 6), moment
        return len(answers) > moment

    assert next(moment for moment in count() if not is_stale_at(moment)) > 20


def test_a_termination_that_the_sdk_repeats_after_a_lost_reply_shrinks_the_group_once(world):
    real = world.aws.terminate_instance_in_auto_scaling_group

    def twice(**given):
        real(**given)
        with pytest.raises(ClientError) as refused:
            real(**given)
        refused.value.response["ResponseMetadata"] = {"RetryAttempts": 1}
        raise refused.value

    world.aws.terminate_instance_in_auto_scaling_group = twice
    up(world, workers(2, 2, generation=1, most=20))
    assert world.groups[WEB].size == Size(2, 6, 20)
