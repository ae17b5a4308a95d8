"""A worker that is given notice drains its Node, and only then lets its group go on."""

from types import SimpleNamespace

import pytest

from pulumi_keelson.agent import kube, metadata, system
from pulumi_keelson.agent.boot import kubelet
from pulumi_keelson.agent.upkeep import duties, schedule
from pulumi_keelson.protocol import layout
from pulumi_keelson.protocol.kube_api import ApiFailure
from tests.agent.fakes import FakeMachine, Kubernetes, aws_error, node

NODE, PODS = "/api/v1/nodes/10.0.0.1", "/api/v1/pods"
STATE, SPOT = "autoscaling/target-lifecycle-state", "spot/instance-action"


def pod(name, owner="ReplicaSet"):
    about = {"name": name, "namespace": "default", "uid": name, "ownerReferences": [{"kind": owner}]}
    return {"metadata": about, "status": {"phase": "Running"}}


class World(Kubernetes):
    def __init__(self):
        super().__init__()
        self.metadata, self.guarded, self.released = {STATE: "InService"}, set(), []
        self.add("/api/v1/nodes", node("10.0.0.1", "i-1"))
        self.add(PODS, pod("web"), pod("logs", "DaemonSet"))
        self.machine = FakeMachine("nodes-web")
        self.machine.group["autoScalingGroup"] = "web-group"
        self.machine.autoscaling = SimpleNamespace(complete_lifecycle_action=self.complete)

    def complete(self, **action):
        self.released.append(action)

    def send(self, method, path, body=None, tolerate=()):
        if not path.endswith("/eviction"):
            return super().send(method, path, body, tolerate)
        assert self.objects[NODE]["spec"]["unschedulable"]
        if body["metadata"]["name"] in self.guarded:
            raise ApiFailure("POST: 429 The disruption budget web needs 1 healthy pod", 429)
        return self.objects.pop(f"{PODS}/{body['metadata']['name']}")

    def tick(self):
        """Runs the duty once, and returns the status in the bucket."""
        [duty] = [duty for duty in duties.for_machine(self.machine.settings) if "drain" in duty.name]
        assert not duty.needs_boot
        schedule.perform(self.machine, duty)
        return self.machine.bucket.read(layout.report("AROA", "i-1", "status"))


@pytest.fixture
def world(monkeypatch, tmp_path):
    made = World()
    monkeypatch.setattr(kube, "as_kubelet", lambda: made)
    monkeypatch.setattr(metadata, "read", made.metadata.get)
    monkeypatch.setattr(kubelet, "KUBECONFIG", tmp_path / "kubelet.conf")
    kubelet.KUBECONFIG.touch()
    return made


def test_without_a_notice_nothing_happens(world):
    assert (world.tick(), len(world.listed(PODS)), world.released) == (None, 2, [])


def test_a_spot_notice_drains_and_the_hook_is_completed_once_it_holds_the_machine(world):
    world.metadata[SPOT] = '{"action": "terminate"}'
    assert (world.tick()["phase"], list(world.listed(PODS)), world.released) == ("leaving", ["logs"], [])
    world.metadata[STATE] = "Terminated"
    world.tick()
    world.tick()
    action = {
        "AutoScalingGroupName": "web-group",
        "LifecycleHookName": layout.DRAIN_HOOK,
        "InstanceId": "i-1",
    }
    assert world.released == [action | {"LifecycleActionResult": "CONTINUE"}]


def test_a_budget_holds_the_machine_and_is_named_in_its_status(world):
    world.metadata[STATE], world.guarded = "Terminated", {"web"}
    assert (
        "pod default/web can't be evicted: 429 The disruption budget"
        in world.tick()["cannot drain before termination"]
    )
    assert world.released == []
    world.guarded.clear()
    assert "cannot drain before termination" not in world.tick()
    assert len(world.released) == 1


def test_successors_that_tolerate_the_cordon_do_not_hold_the_machine(world):
    world.metadata[STATE] = "Terminated"
    system.time.on_sleep = lambda: world.add(PODS, pod(f"successor-{system.time.now}"))
    world.tick()
    assert len(world.released) == 1


@pytest.mark.parametrize("found", ["no kubelet", "no Node", "another's Node"])
def test_a_machine_that_never_joined_goes_at_once_and_evicts_nothing(world, found):
    world.metadata[STATE] = "Terminated"
    if found == "no kubelet":
        kubelet.KUBECONFIG.unlink()
    else:
        world.objects[NODE] = None if found == "no Node" else node("10.0.0.1", "i-earlier")
    assert (world.tick()["phase"], len(world.listed(PODS)), len(world.released)) == ("leaving", 2, 1)


def test_it_leaves_even_if_the_bucket_is_out_of_reach(world, monkeypatch):
    def refuse(**request):
        raise aws_error("AccessDenied")

    monkeypatch.setattr(world.machine.bucket.client, "put_object", refuse)
    world.metadata[STATE] = "Terminated"
    assert (world.tick(), list(world.listed(PODS)), len(world.released)) == (None, ["logs"], 1)


def test_a_boot_that_ends_after_the_notice_does_not_hide_it(world):
    world.metadata[SPOT] = "{}"
    world.tick()
    world.machine.report_status(phase="ready")
    assert world.tick()["phase"] == "leaving"
