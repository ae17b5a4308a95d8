"""Single decisions of the control plane's planner, for rules that the simulation's model can't reach."""

from dataclasses import replace

import pytest

from pulumi_keelson.plan import steps
from pulumi_keelson.plan.control_plane import decide
from pulumi_keelson.plan.facts import Facts, Goal, GroupGoal, MachineFacts, Trial
from pulumi_keelson.plan.in_place import Standing
from pulumi_keelson.plan.quorum import Survey
from pulumi_keelson.protocol.inspection import Inspection, ListedMember, MemberHealth
from tests.agent.fakes import instance

MAIN, GRACE = frozenset({"main"}), 120
A, B, C = MACHINES = [instance(number, "master", name) for number, name in enumerate("abc")]
MEMBERS = [ListedMember(name, name, False) for name in "abc"]
TRIAL = Trial(proven=1, prefixes=8, etcd=MAIN)
# Each state's phase, and the machine's answer.
STATES = {
    "up": ("ready", Inspection({"main": MemberHealth(True, False, MEMBERS)}, ["kubernetes"])),
    "no API": ("ready", Inspection({"main": MemberHealth(True, False, MEMBERS)}, None, "down")),
    "voting": ("booting", Inspection({"main": MemberHealth(True, False, MEMBERS)}, None, "down")),
    "alone": ("ready", Inspection({"main": MemberHealth(False)}, None, "down")),
    "stuck": ("booting", Inspection({"main": MemberHealth(False)}, None, "down")),
    "silent": ("ready", None),
}


def goal(groups="abc", named=(), etcd=MAIN):
    wanted = {name: GroupGoal("master", 2, etcd, serves_api=True, prefix_count=3) for name in groups}
    return Goal(wanted, ("master",), ("master",), frozenset(machine.id for machine in named), GRACE)


def facts(*states, current="", **more):
    """`states` are those of a, b and c. None is a group with no machine."""
    present = {machine: STATES[state] for machine, state in zip(MACHINES, states, strict=True) if state}
    machines = tuple(
        MachineFacts(m, Standing(m.group in current), p, p == "ready") for m, (p, _) in present.items()
    )
    survey = Survey({machine: answer for machine, (_, answer) in present.items() if answer})
    known = Facts(machines, survey, {"main": set("abc"), "events": set()}, {}, {}, True, None, False)
    return replace(known, **more)


def plan(wanted, found, *done, **history):
    """Return the steps until the planner waits, ends or repeats itself, if the facts stay as they are."""
    taken = list(done)
    for _ in range(12):
        decision = decide(wanted, found, steps.History(tuple(taken), **history))
        if not isinstance(decision, list) or decision == taken[-len(decision) :]:
            break
        taken += decision
    return taken[len(done) :], decision


def stopped(taken):
    ends = steps.StopApi | steps.Terminate | steps.Retire
    return {step.machine.group for step in taken if isinstance(step, ends)}


@pytest.mark.parametrize(("has_history", "replaced"), [(True, set()), (False, set("abc"))])
def test_only_a_cluster_with_no_trace_of_data_is_replaced_all_at_once(has_history, replaced):
    found = facts("silent", "silent", "silent", has_completed=False, has_history=has_history)
    assert stopped(plan(goal(), found, waited=GRACE)[0]) == replaced


@pytest.mark.parametrize(("waited", "replaced"), [(GRACE - 1, set()), (GRACE, set("ab"))])
def test_machines_that_cannot_boot_are_replaced_together_once_they_have_had_their_time(waited, replaced):
    assert stopped(plan(goal(), facts("stuck", "stuck", "alone"), waited=waited)[0]) == replaced


def test_without_a_quorum_a_member_is_not_replaced_by_a_machine_that_would_not_run_it():
    taken, wait = plan(goal(etcd=frozenset()), facts("stuck", "stuck", "stuck"), waited=GRACE)
    assert (stopped(taken), "can't be removed" in str(wait.reasons)) == (set(), True)


@pytest.mark.parametrize(("api_answers", "replaced"), [(False, {"a"}), (True, set())])
def test_the_users_word_frees_one_silent_machine_and_only_if_the_api_is_down(api_answers, replaced):
    found = facts("silent", "silent", "silent", api_answers=api_answers)
    assert stopped(plan(goal(named=MACHINES), found, waited=GRACE)[0]) == replaced
    assert stopped(plan(goal(named=MACHINES), found, steps.Terminate(C), waited=GRACE)[0]) == set()


def test_the_last_api_server_that_answers_goes_after_the_others():
    found = facts("up", "no API", "no API", current="bc")
    taken, wait = plan(goal(), found)
    assert (stopped(taken), "only API server" in str(wait.reasons)) == (set(), True)


def test_a_master_is_not_replaced_while_its_etcd_works_unseen_and_so_has_no_backup():
    serving = Survey(dict.fromkeys(MACHINES, Inspection({}, ["kubernetes"])))
    taken, wait = plan(goal(etcd=frozenset()), facts("up", "up", "up", survey=serving))
    assert (stopped(taken), "no backup can be taken" in str(wait.reasons)) == (set(), True)


@pytest.mark.parametrize(("named", "replaced"), [([], set()), ([A], {"a"})])
def test_only_a_machine_that_the_user_names_goes_when_backups_fail(named, replaced):
    taken, _ = plan(goal(named=named), facts("up", "up", "up", current="bc"), backup_failure="disk full")
    assert stopped(taken) == replaced


def test_no_second_machine_is_tried_while_the_first_has_not_come_up():
    found = facts("voting", "stuck", "up", current="a", trials={"a": TRIAL})
    taken, wait = plan(goal(), found)
    assert (stopped(taken), wait.booting) == (set(), (A,))


def test_a_wait_for_a_machine_whose_agent_fell_silent_as_it_booted_names_the_way_out():
    found = facts("voting", "up", "up", current="a", trials={"a": TRIAL}, survey=Survey({}))
    assert "Reboot a machine whose agent is silent" in plan(goal(), found)[1].reasons["the agent of a"]


def test_a_new_version_is_pinned_only_until_its_machine_has_launched_and_again_once_that_is_up():
    def pinned(state):
        taken, _ = plan(goal(), facts(state, "up", "up", current="abc", trials={"a": TRIAL}))
        return [step.version for step in taken if isinstance(step, steps.Pin) and step.group == "a"][-1]

    assert [pinned(state) for state in (None, "voting", "up")] == [2, 1, 2]


@pytest.mark.parametrize(("waited", "is_tried"), [(GRACE - 1, False), (GRACE, True)])
def test_a_group_whose_machine_died_first_gets_time_to_heal_with_its_proven_version(waited, is_tried):
    taken, _ = plan(goal(), facts(None, "up", "up", current="bc"), waited=waited)
    assert (steps.BeginTrial("a", MAIN) in taken, steps.Pin("a", 2) in taken) == (is_tried, False)


def test_prefixes_are_limited_before_a_launch_and_provided_after_it():
    taken, _ = plan(goal(), facts("silent", "up", "up", current="bc"))
    assert taken.index(steps.LimitPrefixes("a", 3)) < taken.index(steps.Terminate(A))
    taken, _ = plan(goal(), facts("voting", "up", "up", current="abc"))
    assert steps.ProvidePrefixes("a", 3, A) in taken


def test_a_version_that_never_launched_gives_the_old_one_its_prefixes_back():
    found = facts(None, "up", "up", trials={"a": TRIAL})
    taken, end = plan(goal(), found, steps.BeginTrial("a", MAIN), steps.Terminate(A), has_failed=True)
    assert taken == [steps.Pin("a", 1), steps.ProvidePrefixes("a", 8, None)]
    assert isinstance(end, steps.Stop)


def test_a_failed_machine_that_the_quorum_needs_is_not_rolled_back():
    found = facts("voting", "silent", "up", current="a", trials={"a": TRIAL})
    taken, stop = plan(goal(), found, has_failed=True)
    assert (taken, stop.outcomes[0]) == ([steps.Pin("a", 1)], "a is left as it is.")
    assert stop.outcomes[1].startswith("No agent answers on b.")


def test_a_departing_member_that_ec2_leaves_out_is_not_removed_if_the_quorum_needs_it():
    found = facts("up", "silent", "up", current="ab")
    taken, wait = plan(goal("ab"), replace(found, machines=found.machines[:2]))
    assert [step for step in taken if isinstance(step, steps.RemoveMember)] == []
    assert "would lose its quorum" in str(wait.reasons)


def test_a_roll_does_not_end_and_let_volumes_be_deleted_before_every_new_member_votes():
    alone = Inspection({"main": MemberHealth(True, True, MEMBERS[:1])}, ["kubernetes"])
    found = facts("up", "up", None, current="ab", survey=Survey({A: alone}))
    assert "not every member that stays is known to vote" in str(plan(goal("ab"), found)[1].reasons)
