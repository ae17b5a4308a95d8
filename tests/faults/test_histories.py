"""The real planners and executors under faults. A failure prints the history with the fewest faults."""

import pytest

from tests.faults.exploration import Exploration, play, play_at_random
from tests.faults.operations import OPERATIONS


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_sample_of_pairs(clock, name):
    play_at_random(clock, OPERATIONS[name], name, faults=2, count=12)


@pytest.mark.long
@pytest.mark.simulation
@pytest.mark.parametrize("name", OPERATIONS)
def test_every_pair(clock, name, record_property):
    exploration = Exploration(clock, OPERATIONS[name])
    record_property("histories of up to two faults", exploration.histories(faults=2))
    record_property("states", exploration.searched)


@pytest.mark.long
@pytest.mark.simulation
@pytest.mark.parametrize("name", OPERATIONS)
def test_three_faults_and_more(clock, name, record_property):
    counts = {3: 60, 4: 30, 6: 10}
    for faults, count in counts.items():
        play_at_random(clock, OPERATIONS[name], f"{name} {faults}", faults, count)
    record_property("random histories of three and more", sum(counts.values()))


def test_a_rollback_of_workers_ends_although_their_successors_do_not_boot_either(clock):
    schedule = {2: "second operator", 11: "etcd is full", 13: "the oldest worker dies", 15: "config reverted"}
    assert play(clock, OPERATIONS["roll workers with no surge"], schedule.items()) >= max(schedule)
