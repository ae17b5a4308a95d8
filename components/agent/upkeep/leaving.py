"""A worker's last minutes: when EC2 or its group gives notice, it drains its own Node."""

import logging

from ...protocol import eviction, layout, nodes
from ...protocol.errors import Failure
from ...protocol.status import Phase
from .. import kube, metadata
from ..boot import kubelet
from ..machine import Machine
from ..system import wait_for

log = logging.getLogger(__name__)


def leave_on_notice(machine: Machine) -> None:
    """Called again and again, until the machine ends. The hook's timeout bounds a drain that is stuck."""
    held = metadata.read("autoscaling/target-lifecycle-state") == "Terminated"
    if not (held or machine.is_leaving or metadata.read("spot/instance-action")):
        return
    if not machine.is_leaving:
        log.info("leaving: %s", "its group is terminating it" if held else "EC2 is taking it back")
        machine.try_to_report(phase=Phase.LEAVING, step=None, failure=None)
    if machine.status.released:
        return
    wait_for("the Node to drain", lambda: _drain(machine))
    if held:
        _release(machine)


def _drain(machine: Machine) -> None:
    """As the kubelet, which may change its own Node, and list and evict the pods that are bound to it."""
    if not kubelet.KUBECONFIG.exists():  # the boot never got that far
        return
    api, path = kube.as_kubelet(), f"/api/v1/nodes/{machine.node_name}"
    node = api.send("GET", path, tolerate=(404,))
    if node is None or nodes.instance_id(node) != machine.identity.instance_id:
        return
    if not node["spec"].get("unschedulable"):
        api.send("PATCH", path, {"spec": {"unschedulable": True}})
    bound = api.get(f"/api/v1/pods?{eviction.pods_on(machine.node_name)}")["items"]
    pods = list(filter(eviction.must_leave, bound))
    if blocked := [reason for pod in pods if (reason := eviction.evict(api.send, pod))]:
        raise Failure("; ".join(blocked))
    if pods and nodes.is_ready(node):  # or else no kubelet would ever confirm that they have stopped
        raise Failure(f"{', '.join(pod['metadata']['name'] for pod in pods)} still to stop")


def _release(machine: Machine) -> None:
    """Refused, and so repeated, while the group has not reached the hook."""
    group = machine.group or machine.require(layout.group_config(machine.settings.group))
    machine.autoscaling.complete_lifecycle_action(
        AutoScalingGroupName=group["autoScalingGroup"],
        LifecycleHookName=layout.DRAIN_HOOK,
        InstanceId=machine.identity.instance_id,
        LifecycleActionResult="CONTINUE",
    )
    machine.try_to_report(released=True)
