"""The masters' repair of workers, from their real duty down to a fleet and an API in memory."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from pulumi_keelson.agent import kube
from pulumi_keelson.agent.control_plane import repair
from pulumi_keelson.plan.repair import EVICTION_SECONDS, PROBATION_SECONDS
from pulumi_keelson.protocol import layout, lease
from pulumi_keelson.protocol.errors import Failure
from pulumi_keelson.protocol.status import Status
from tests.agent.fakes import Clock, Ec2, FakeMachine, Kubernetes, aws_error, instance, node

NODES, WEB, AFTER, BOOT = "/api/v1/nodes", "nodes-web", 600, 900


class Site(Ec2):
    """A master and two workers in each of three zones. It also plays EC2 and Auto Scaling."""

    def __init__(self):
        super().__init__()
        self.clock, self.api, self.master = Clock(), Kubernetes(), FakeMachine()
        self.ours, self.launched, self.lifecycles, self.terminated, self.problem = [], {}, {}, [], None
        self.evicted, self.budget_refuses = [], False
        self.master.ec2 = self.master.autoscaling = self
        self.master.cluster["repair"] = {"afterMinutes": AFTER // 60, "bootSeconds": BOOT}
        self.master.bucket.write(layout.group_config(WEB), {"roleId": "WEB", "autoScalingGroup": "web"})
        self.masters = [self.launch(zone, "master") for zone in "abc"]
        self.workers = [self.launch(zone) for zone in "abcabc"]
        self.clock.now += 2 * PROBATION_SECONDS

    def launch(self, zone="a", role="worker", boots=True):
        made = instance(len(self.launched) + 1, role, WEB if role == "worker" else None, zone=zone)
        self.ours.append(made)
        self.launched[made.id], self.lifecycles[made.id] = self.clock.time(), "InService"
        if boots:
            self.set_ready(True, made)
            self.master.bucket.write(layout.report("WEB", made.id, "status"), Status("ready").to_document())
        return made

    def set_ready(self, ready, *machines):
        self.api.objects |= {f"{NODES}/{m.address}": node(m.address, m.id, ready) for m in machines}

    def wait(self, seconds):
        """Let the duty run every 30 s, and return the machines that it has terminated so far."""
        for _ in range(seconds // 30):
            self.clock.now += 30
            try:
                self.problem = repair.repair_workers(self.master)
            except Failure as failure:
                self.problem = str(failure)
        return self.terminated

    def get(self, path):
        pod = {"metadata": {"name": "app", "namespace": "shop"}, "status": {}}
        return {"items": [pod]} if "/pods?" in path else self.api.get(path)

    def send(self, method, path, body, tolerate):
        if self.budget_refuses:
            raise Failure("POST: 429 the budget needs it")
        self.evicted.append(path)

    def _described(self, one):
        return super()._described(one) | {"LaunchTime": datetime.fromtimestamp(self.launched[one.id], UTC)}

    def describe_auto_scaling_groups(self, AutoScalingGroupNames):
        members = [{"InstanceId": id, "LifecycleState": state} for id, state in self.lifecycles.items()]
        return {"AutoScalingGroups": [{"Instances": members}]}

    def terminate_instance_in_auto_scaling_group(self, InstanceId, ShouldDecrementDesiredCapacity):
        assert not ShouldDecrementDesiredCapacity
        assert "repair" in self.master.bucket.read(layout.LEASE)["holder"]
        self.lifecycles[InstanceId] = "Terminating:Wait"
        self.terminated += [one for one in self.ours if one.id == InstanceId]

    def complete_lifecycle_action(self, InstanceId, **others):
        del self.lifecycles[InstanceId]
        self.ours = [one for one in self.ours if one.id != InstanceId]


@pytest.fixture
def site(monkeypatch):
    made = Site()
    for module in (repair, lease):
        monkeypatch.setattr(module, "time", made.clock)
    monkeypatch.setattr(lease.Lease, "_keep", lambda *arguments: None)
    monkeypatch.setattr(kube, "as_master", lambda: made)
    return made


@pytest.fixture
def hung(site):
    site.set_ready(False, site.workers[0])
    return site.workers[0]


def test_a_hung_worker_is_drained_terminated_and_let_through_its_hook(site, hung):
    assert (site.wait(AFTER), site.evicted) == ([], [])
    assert site.wait(60) == [hung]
    assert site.evicted == ["/api/v1/namespaces/shop/pods/app/eviction"]
    assert (hung in site.ours, site.problem, site.master.bucket.read(layout.LEASE)["holder"]) == (
        False,
        None,
        None,
    )


def test_nothing_is_repaired_unless_it_is_turned_on(site, hung):
    del site.master.cluster["repair"]
    assert site.wait(2 * AFTER) == []


def test_a_master_is_never_repaired(site):
    site.set_ready(False, site.masters[0])
    assert site.wait(2 * AFTER) == []


def test_a_worker_that_was_ready_meanwhile_gets_its_time_anew(site, hung):
    for ready, seconds in ((False, AFTER), (True, 30), (False, AFTER)):
        site.set_ready(ready, hung)
        assert site.wait(seconds) == []


def test_time_in_which_no_master_could_look_does_not_count(site, hung):
    site.wait(60)
    site.clock.now += AFTER
    assert site.wait(AFTER) == []


def test_a_budget_delays_a_repair_but_cannot_prevent_it(site, hung):
    site.budget_refuses = True
    assert site.wait(AFTER + EVICTION_SECONDS) == []
    assert site.wait(30) == [hung]


def test_a_machine_that_never_joins_has_its_time_to_boot_first(site):
    *_, last = slow = [site.launch(boots=False) for _ in range(9)]
    assert (site.wait(BOOT - 30), site.problem) == ([], None)
    site.set_ready(True, *slow[:-1])
    assert site.wait(AFTER) == []
    assert site.wait(90) == [last]


def test_a_node_that_claims_another_machine_does_not_hide_it(site, hung):
    site.api.add(NODES, node(site.workers[1].id, hung.id))
    assert site.wait(AFTER + 30) == [hung]


def test_an_annotation_exempts_a_node(site, hung):
    site.api.objects[f"{NODES}/{hung.address}"]["metadata"]["annotations"] = {repair.EXEMPT: ""}
    assert site.wait(2 * AFTER) == []


def test_a_worker_that_is_leaving_anyway_is_left_to_its_own_drain(site, hung):
    site.lifecycles[hung.id] = "Terminating:Wait"
    assert (site.wait(2 * AFTER), hung in site.ours) == ([], True)


def test_it_holds_off_while_many_are_unwell_and_then_gives_the_last_its_whole_time(site):
    site.set_ready(False, *site.workers[:3])
    assert (site.wait(2 * AFTER), site.problem.partition(",")[0]) == ([], "3 of 6 workers are unwell")
    site.set_ready(True, *site.workers[:2])
    assert site.wait(AFTER - 30) == []
    assert site.wait(60) == site.workers[2:3]


def test_the_only_worker_is_repaired(site, hung):
    site.ours = [*site.masters, hung]
    assert site.wait(AFTER + 30) == [hung]


def test_it_holds_off_while_a_zone_is_cut(site):
    site.set_ready(False, *(one for one in site.ours if one.zone == "b"))
    assert (site.wait(2 * AFTER), site.problem) == ([], "no node in b is Ready, so the zone may be cut off")


def test_the_next_repair_waits_until_the_successor_is_up(site, hung):
    site.set_ready(False, site.workers[1])
    assert site.wait(2 * AFTER) == [hung]
    successor = site.launch(boots=False)
    assert (site.wait(AFTER), "is not up yet" in site.problem) == ([hung], True)
    site.set_ready(True, successor)
    assert site.wait(30) == site.workers[:2]


@pytest.mark.parametrize("boots", [True, False])
def test_it_stops_for_as_long_as_a_successor_is_unwell(site, hung, boots):
    site.wait(AFTER + 60)
    successor = site.launch(boots=boots)
    site.wait(60)
    site.set_ready(False, successor)
    assert site.wait(2 * PROBATION_SECONDS) == [hung]
    assert f"{successor} followed a repaired machine and is unwell too" in site.problem
    site.ours.remove(successor)  # as `replace` does
    site.set_ready(False, site.workers[1])
    assert site.wait(AFTER + 30) == site.workers[:2]


def test_a_successor_that_served_for_long_is_repaired_like_any_other(site, hung):
    site.wait(AFTER + 60)
    successor = site.launch()
    site.wait(PROBATION_SECONDS)
    site.set_ready(False, successor)
    assert site.wait(AFTER + 30) == [hung, successor]


def test_a_group_whose_roll_has_not_ended_is_left_alone(site, hung):
    site.master.bucket.write(f"{layout.NODE_ROLLS}.json", {WEB: {"proven": 1}})
    assert (site.wait(2 * AFTER), site.problem.endswith("Run `pulumi up`")) == ([], True)


def test_nothing_is_touched_while_an_operator_holds_the_lease(site, hung):
    operator = lease.Lease(site.master.bucket, print)
    with operator.hold("a roll"):
        site.clock.on_sleep = operator.renew
        assert (site.wait(2 * AFTER), site.evicted, site.problem) == ([], [], None)
    assert site.wait(30) == [hung]


def test_a_termination_that_aws_refused_is_tried_again(site, hung):
    def refuse(**given):
        raise aws_error("ValidationError")

    site.master.autoscaling = SimpleNamespace(
        describe_auto_scaling_groups=site.describe_auto_scaling_groups,
        terminate_instance_in_auto_scaling_group=refuse,
    )
    assert site.wait(AFTER + 60) == []
    site.master.autoscaling = site
    assert site.wait(30) == [hung]
