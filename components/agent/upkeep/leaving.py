"""Drains a worker's own Node when its auto-scaling group or a spot interruption is about to end it."""

import logging

from ...protocol import eviction, layout, nodes
from ...protocol.errors import Failure
from ...protocol.status import Phase
from .. import kube, metadata
from ..boot import kubelet
from ..machine import Machine
from ..system import wait_for

log = logging.getLogger(__name__)


def drain_before_termination(machine: Machine) -> None:
    """If AWS is about to terminate this machine, drain its Node and then let the termination go on.

    It is called repeatedly. If a drain is stuck, the lifecycle hook's timeout ends it.
    """
    hook_is_waiting = metadata.read("autoscaling/target-lifecycle-state") == "Terminated"
    if not (hook_is_waiting or machine.is_leaving or metadata.read("spot/instance-action")):
        return
    if not machine.is_leaving:
        log.info("leaving: %s", "its group is terminating it" if hook_is_waiting else "EC2 is taking it back")
        machine.try_to_report(phase=Phase.LEAVING, step=None, failure=None)
    if machine.status.released:
        return
    wait_for("the Node to drain", lambda: _drain(machine))
    if hook_is_waiting:
        _release(machine)


def _drain(machine: Machine) -> None:
    """Cordon the Node and evict its pods, with the kubelet's identity. Raise Failure while pods remain."""
    if not kubelet.KUBECONFIG.exists():  # the boot never got that far
        return
    api, path = kube.as_kubelet(), f"/api/v1/nodes/{machine.node_name}"
    node = api.send("GET", path, tolerate=(404,))
    if node is None or nodes.instance_id(node) != machine.identity.instance_id:
        return
    if not node["spec"].get("unschedulable"):
        api.send("PATCH", path, {"spec": {"unschedulable": True}})
    bound = api.get(f"/api/v1/pods?{eviction.pods_on(machine.node_name)}")["items"]
    pods = machine.drain.remaining(bound)
    if blocked := [reason for pod in pods if (reason := eviction.evict(api.send, pod))]:
        raise Failure("; ".join(blocked))
    if pods and nodes.is_ready(node):  # or else no kubelet would ever confirm that they have stopped
        raise Failure(f"{', '.join(pod['metadata']['name'] for pod in pods)} not stopped yet")


def _release(machine: Machine) -> None:
    """Tell the auto-scaling group to go on terminating. AWS refuses until the group has reached the hook."""
    group = machine.group or machine.require(layout.group_config(machine.settings.group))
    machine.autoscaling.complete_lifecycle_action(
        AutoScalingGroupName=group["autoScalingGroup"],
        LifecycleHookName=layout.DRAIN_HOOK,
        InstanceId=machine.identity.instance_id,
        LifecycleActionResult="CONTINUE",
    )
    machine.try_to_report(released=True)
