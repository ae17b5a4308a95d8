"""Labels and taints follow the group, and dead machines' Nodes go."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_keelson.agent.control_plane import nodes
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.errors import Failure
from tests.agent.fakes import Ec2, FakeMachine, instance, merge_patched, node

NODES = "/api/v1/nodes"
VALUES = st.sampled_from(["", "1", "2"])
TAINTS = st.dictionaries(
    st.tuples(st.sampled_from("ab"), st.sampled_from(["NoSchedule", "NoExecute"])), VALUES
)
FOREIGN_TAINTS = [{"key": "theirs", "effect": "NoExecute"}, {"key": "a", "effect": "PreferNoSchedule"}]


def taints_of(taints):
    return {(taint["key"], taint["effect"]): taint.get("value", "") for taint in taints}


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.dictionaries(st.sampled_from("abc"), VALUES), TAINTS), min_size=1, max_size=4))
def test_one_patch_converges_and_keeps_what_others_put_on_the_node(history):
    theirs = {"metadata": {"labels": {"theirs": "x"}}, "spec": {"taints": FOREIGN_TAINTS}}
    found = merge_patched(node("n", "i-1"), theirs)
    before = {"labels": [], "taints": []}
    for labels, taints in history:
        listed = [{"key": key, "effect": effect, "value": value} for (key, effect), value in taints.items()]
        group = {"labels": labels, "taints": listed}
        found = merge_patched(found, nodes.patch_for(found, group, before) or {})
        before = nodes.managed(group)
        # The API leaves out an empty value.
        found["spec"]["taints"] = [{k: v for k, v in taint.items() if v} for taint in found["spec"]["taints"]]
        assert found["metadata"]["labels"] == labels | {"theirs": "x"}
        assert taints_of(found["spec"]["taints"]) == taints | taints_of(FOREIGN_TAINTS)
        assert nodes.patch_for(found, group, before) is None


@pytest.fixture
def master():
    machine = FakeMachine()
    machine.ec2 = Ec2(instance(5), instance(6), foreign={"i-dead": "terminated", "i-theirs": "running"})
    machine.bucket.write(layout.group_config("worker"), {"labels": {"team": "web"}, "taints": []})
    return machine


@pytest.mark.parametrize(
    ("found", "stays"),
    [
        (node("10.0.0.5", "i-5", ready=False), True),
        (node("i-5", "i-5"), True),
        (node("10.0.0.5", "i-dead"), False),
        (node("10.0.0.9", "i-dead"), False),
        (node("10.0.0.9", "i-theirs", ready=False), True),
        (node("10.0.0.9", "i-unheard-of"), True),
        (node("10.0.0.9", "i-unheard-of", ready=False), False),
        (node("on-premises", None, ready=False), True),
    ],
)
def test_only_a_node_whose_machine_is_gone_is_removed(api, master, found, stays):
    api.add(NODES, found)
    nodes.reconcile(master)
    assert bool(api.listed(NODES)) is stays


def test_a_dropped_label_leaves_even_a_node_that_was_busy_at_first(api, master):
    api.add(NODES, node("10.0.0.5", "i-5"), node("10.0.0.6", "i-6"))
    nodes.reconcile(master)
    master.bucket.write(layout.group_config("worker"), {"labels": {"tier": "front"}, "taints": []})
    send = api.send
    api.send = lambda method, path, *rest, **more: (
        None if "10.0.0.6" in path else send(method, path, *rest, **more)
    )
    with pytest.raises(Failure, match=r"10\.0\.0\.6 changed meanwhile"):
        nodes.reconcile(master)
    api.send = send
    nodes.reconcile(master)
    assert [found["metadata"]["labels"] for found in api.listed(NODES).values()] == [{"tier": "front"}] * 2


def test_a_wave_of_dead_machines_takes_few_calls_to_ec2(api, master):
    master.ec2 = Ec2(foreign={f"i-{number}": "terminated" for number in range(300)})
    api.add(NODES, *(node(id, id) for id in master.ec2.foreign))
    nodes.reconcile(master)
    assert (api.listed(NODES), len(master.ec2.calls)) == ({}, 1 + 2)


def test_a_new_evicting_taint_is_left_to_the_roll_and_then_kept_in_place(api, master):
    def held():
        return [taints_of(found["spec"].get("taints", [])) for found in api.listed(NODES).values()]

    def want(*values):
        taints = [{"key": "a", "effect": "NoExecute", "value": value} for value in values]
        master.bucket.write(layout.group_config("worker"), {"labels": {}, "taints": taints})
        nodes.reconcile(master)
        return taints

    api.add(NODES, node("10.0.0.5", "i-5"), node("10.0.0.6", "i-6"))
    first, second = api.listed(NODES).keys()
    tainted = {("a", "NoExecute"): "1"}
    api.send("PATCH", f"{NODES}/{first}", {"spec": {"taints": want("1")}})
    want("1")
    assert held() == [tainted, {}]
    want()
    assert held() == [{}, {}], "a revert left the roll's taint"

    for name in (first, second):
        api.send("PATCH", f"{NODES}/{name}", {"spec": {"taints": want("1")}})
    want("1")
    api.send("PATCH", f"{NODES}/{second}", {"spec": {"taints": []}})
    want("1")
    assert held() == [tainted] * 2
    want("2")
    assert held() == [tainted] * 2, "a new value evicts too"
