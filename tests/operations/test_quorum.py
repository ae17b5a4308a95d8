"""Which member can be spared, for every state of up to five voters."""

from itertools import combinations, product

import pytest

from pulumi_keelson.plan.quorum import EtcdView, Survey
from pulumi_keelson.protocol.inspection import Inspection, ListedMember, MemberHealth
from tests.agent.fakes import instance


def subsets(names):
    return [frozenset(some) for size in range(len(names) + 1) for some in combinations(names, size)]


def states():
    for size in range(1, 6):
        voters = frozenset("abcde"[:size])
        for healthy, wanted in product(subsets(voters), subsets([*voters, "new"])):
            if len(healthy) > len(voters - healthy):
                yield voters, healthy, wanted


@pytest.mark.parametrize("cluster", ["main", "events"])
def test_a_member_is_spared_exactly_when_most_of_those_who_stay_are_up(cluster):
    for voters, healthy, wanted in states():
        staying = voters if "a" in wanted else voters - {"a"}
        up = healthy - {"a"}
        is_safe = len(up) > len(staying - up)
        is_meant_to_be_alone = wanted == {"a"} and healthy == voters and len(voters) <= 2
        is_dispensable = cluster == "events" and voters == {"a"}
        objection = EtcdView(cluster, {}, voters, healthy, None).objection("a", wanted)
        assert (objection is None) == (is_safe or is_meant_to_be_alone or is_dispensable), (healthy, wanted)


def test_a_survey_counts_neither_learners_nor_silent_machines_and_names_who_is_down():
    members = [ListedMember(name, name, name == "d") for name in "abcd"]
    reports = {name: MemberHealth(True, name == "b", members) for name in "abd"}
    answers = {instance(1, "master", name): Inspection({"main": report}) for name, report in reports.items()}
    view = Survey(answers).etcd("main")
    assert (view.voters, view.healthy, view.leader) == (set("abc"), set("ab"), "b")
    assert view.objection("a", set("abcd")).endswith("it has 3 voters, and c is down")
    assert view.objection("c", set("abcd")) is view.objection("d", set("abcd")) is None
