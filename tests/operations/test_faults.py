"""The real roll of the control plane, with faults at seeded moments. A failure prints its shortest history.

Keelson may never take a quorum away, terminate a member with no backup, end well with a member that has no
place, or leave a group to heal with a broken version. Once the faults end, `up` must reach the goal.
"""

from contextlib import suppress
from itertools import combinations
from random import Random

import pytest

from pulumi_keelson.operations.errors import OPERATIONAL_ERRORS
from tests.operations.faults import FAULTS, FaultyWorld
from tests.operations.simulation import Killed
from tests.operations.test_control_plane_roll import layout, members
from tests.operations.updates import BROKEN, delete_dropped, roll_control_plane, up

OPERATIONS = {
    "roll 1": (layout(1, "stacked"), layout(1, "stacked", generation=1)),
    "roll 3": (layout(3, "stacked"), layout(3, "stacked", generation=1)),
    "roll 5": (layout(5, "stacked"), layout(5, "stacked", generation=1)),
    "roll 3 with events": (layout(3, "stacked", "stacked"), layout(3, "stacked", "stacked", generation=1)),
    "roll dedicated": (layout(3, 3, api_servers=2), layout(3, 3, api_servers=2, generation=1)),
    "roll 1 to a broken version": (layout(1, "stacked"), layout(1, "stacked", generation=BROKEN)),
    "roll 3 to a broken version": (layout(3, "stacked"), layout(3, "stacked", generation=BROKEN)),
    "grow 1 to 3": (layout(1, "stacked"), layout(3, "stacked")),
    "shrink 5 to 3": (layout(5, "stacked"), layout(3, "stacked")),
    "shrink 3 to 1": (layout(3, "stacked"), layout(1, "stacked")),
    "shrink dedicated 3 to 1": (layout(3, 3), layout(3, 1)),
    "stacked to dedicated": (layout(3, "stacked"), layout(3, 3)),
    "dedicated to stacked": (layout(3, 3), layout(3, "stacked")),
    "events on": (layout(3, "stacked"), layout(3, "stacked", "stacked")),
    "events off": (layout(3, "stacked", "stacked"), layout(3, "stacked")),
}


def play(clock, operation, schedule, reverts=False):
    """Run one history, and return how many moments it had."""
    before, after = OPERATIONS[operation]
    world = FaultyWorld(clock)
    up(world, before)
    old_groups, is_broken = set(world.groups), after["masters"]["generation"] == BROKEN
    world.may_pause = {c for c in ("main", "events") if min(members(one, c) for one in (before, after)) <= 1}
    world.schedule, world.moment, world.backups = sorted(schedule), 0, 0
    for config in (after, before if reverts else after, after, after):  # a killed run is followed by another
        with suppress(Killed):
            try:
                planned = roll_control_plane(world, config)
            except OPERATIONAL_ERRORS:
                break
            wanted = {name for name, group in planned.items() if "main" in group.etcd}
            assert world.is_excused or world.voters["main"].keys() <= wanted, "a member was left behind"
            if world.voters["main"].keys() == wanted and not world.schedule:
                delete_dropped(world, planned)
            break
    names, moments = {name for _, name in schedule}, world.moment
    if not {"operator killed", "roll's notes lost"} <= names:  # the notes hold the proven version
        broken = [name for name in old_groups & set(world.groups) if world.groups[name].launches.is_broken]
        assert not broken, f"{broken} would heal with a broken version"
    world.heal()
    with_data = [name for name, id in world.voters["main"].items() if world.holds_data("main", name, id)]
    if 2 * len(with_data) > len(world.voters["main"]):  # or else only a restore helps
        up(world, before if reverts or is_broken else after)
    return moments


def check(clock, operation, schedule, reverts=False):
    try:
        play(clock, operation, schedule, reverts)
    except (AssertionError, *OPERATIONAL_ERRORS) as violation:
        for fewer in combinations(schedule, len(schedule) - 1) if schedule else ():
            check(clock, operation, list(fewer), reverts)
        pytest.fail(f"{operation!r}, {sorted(schedule)}, {reverts=}: {violation}", pytrace=False)


def check_random_histories(clock, operation, faults, count):
    random, moments = Random(f"{operation} {faults}"), play(clock, operation, [])
    for _ in range(count):
        names = random.choices([*FAULTS, *["operator killed"] * 3], k=faults)
        check(clock, operation, [(random.randint(1, moments), name) for name in names], random.random() < 0.3)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_few_pairs_of_faults(clock, operation):
    check_random_histories(clock, operation, faults=2, count=12)


@pytest.mark.long
@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(("faults", "count"), [(1, 100), (2, 400), (3, 100)])
def test_many_histories(clock, operation, faults, count):
    check_random_histories(clock, operation, faults, count)


@pytest.mark.parametrize(
    ("operation", "first", "second"),
    [
        ("roll 3", "completed record lost", "operator killed"),
        ("roll 3", "no path to the API", "all agents silent"),
        ("roll 3", "host 0 silent", "host 1 hangs"),
        ("roll 3", "backups fail", "host 1 dies"),
        ("roll 3 to a broken version", "no capacity", "host 0 dies"),
        ("roll 3 to a broken version", "stale describe_launch_templates", "host 0 dies"),
        ("shrink dedicated 3 to 1", "throttled", "etcd's agents silent"),
        ("shrink 3 to 1", "throttled", "host 0 hangs"),
        ("roll 3 to a broken version", "throttled", "host 1 blank"),
    ],
)
def test_a_second_fault_at_every_moment(clock, operation, first, second):
    for moment in range(1, play(clock, operation, [(1, first)]) + 1):
        check(clock, operation, [(1, first), (moment, second)])


def test_a_member_whose_machine_died_during_a_revert_holds_up_nothing(clock):
    for moment in range(1, play(clock, "events on", []) + 1):
        check(clock, "events on", [(moment, "operator killed"), (moment + 2, "host 2 dies")], reverts=True)


@pytest.mark.parametrize(
    ("operation", "second", "later", "reverts"),
    [("shrink 3 to 1", "host 2 dies", 1, False), ("shrink dedicated 3 to 1", "operator killed", 9, True)],
)
def test_a_silent_member_that_is_being_removed_strands_nothing(clock, operation, second, later, reverts):
    for moment in range(1, play(clock, operation, []) + 1):
        check(clock, operation, [(moment, "host 2 silent"), (moment + later, second)], reverts)
