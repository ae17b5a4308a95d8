"""Replaces workers that stay unwell. It gathers facts, and does what `plan.repair` decides."""

import logging
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from botocore.exceptions import ClientError

from ...plan import repair
from ...plan.repair import HoldOff, Memory, NodeFacts, Release, RepairFacts, Replace
from ...protocol import eviction, instances, layout, nodes
from ...protocol.bucket import error_code
from ...protocol.errors import Failure
from ...protocol.instances import Instance
from ...protocol.lease import Lease, LeaseRefused
from ...protocol.status import Phase, Status
from .. import kube
from ..machine import Machine

EXEMPT = f"{layout.DOMAIN}/skip-repair"  # an annotation of a Node

log = logging.getLogger(__name__)


def repair_workers(machine: Machine) -> None:
    """Take the next step of a repair. Raise Failure while it holds off, so that the status says why."""
    if "repair" not in machine.cluster or _look(machine)[0] is None:
        return
    lease = Lease(machine.bucket, log.info)
    # The lease is held for one step, so that an operator never waits long for it.
    with suppress(LeaseRefused), lease.hold("a master's repair of a worker"):
        step, memory = _look(machine)  # taking the lease may have been slow
        if isinstance(step, Release):
            _release(machine, step.worker)
        elif step and (_evict_pods(step.worker) or step.is_overdue):
            lease.renew()
            log.info("repair: terminating %s", step.worker)
            noted = repair.note_termination(memory, step.worker, time.time())
            machine.bucket.write(layout.REPAIRS, asdict(noted))
            _unless_gone(
                machine.autoscaling.terminate_instance_in_auto_scaling_group,
                InstanceId=step.worker.id,
                ShouldDecrementDesiredCapacity=False,
            )


def _look(machine: Machine) -> tuple[Replace | Release | None, Memory]:
    stored, version = machine.bucket.read_with_version(layout.REPAIRS)
    before = Memory()
    if stored:
        repaired = {group: (which, when) for group, (which, when) in stored["repaired"].items()}
        before = Memory(stored["looked"], stored["unwell_since"], repaired)
    facts = _observe(machine)
    memory = repair.remember(facts, before)
    if memory != before and not machine.bucket.swap(layout.REPAIRS, asdict(memory), version):
        return None, memory  # another master has just looked
    decision = repair.decide(facts, memory)
    if isinstance(decision, HoldOff):
        raise Failure(decision.reason)
    return decision, memory


def _observe(machine: Machine) -> RepairFacts:
    settings, bucket = machine.cluster["repair"], machine.bucket
    launched = instances.launch_times(machine.ec2, machine.settings.cluster)
    registered = _nodes_by_name()
    found = {one: _node_of(one, registered) for one in launched if not one.role.startswith("etcd")}
    ready = {one for one, node in found.items() if node and nodes.is_ready(node)}
    doubtful = [one for one in found if one not in ready and one.role == "worker"]
    groups = {name: bucket.read(layout.group_config(name)) for name in {one.group for one in doubtful}}
    lifecycles = _lifecycles(machine, [group["autoScalingGroup"] for group in groups.values() if group])
    unwell = [one for one in doubtful if lifecycles.get(one.id) == "InService"]
    booting = {one for one in unwell if not _has_booted(machine, groups[one.group]["roleId"], one)}
    notes = bucket.names(layout.NODE_ROLLS) if unwell else []
    return RepairFacts(
        now=time.time(),
        nodes=tuple(
            NodeFacts(
                one,
                launched[one],
                is_ready=one in ready,
                has_booted=one not in booting,
                is_exempt=node is not None and EXEMPT in node["metadata"].get("annotations", {}),
            )
            for one, node in found.items()
            if one in unwell or one not in doubtful
        ),
        after_seconds=60 * settings["afterMinutes"],
        boot_seconds=settings["bootSeconds"],
        rolling={group for name in notes for group in bucket.read(layout.NODE_ROLLS + name) or {}},
        held_by_hook=tuple(one for one in doubtful if lifecycles.get(one.id) == "Terminating:Wait"),
    )


def _nodes_by_name() -> dict[str, dict[str, Any]]:
    # Not from the cache, which an API server that is cut off from etcd would go on serving.
    return {node["metadata"]["name"]: node for node in kube.as_master().get("/api/v1/nodes")["items"]}


def _node_of(instance: Instance, registered: dict[str, dict[str, Any]]) -> dict[str, Any] | None:
    named = (registered[name] for name in instance.names if name in registered)
    return next((node for node in named if nodes.instance_id(node) == instance.id), None)


def _lifecycles(machine: Machine, groups: list[str]) -> dict[str, str]:
    found = [
        group
        for name in groups
        for group in machine.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])[
            "AutoScalingGroups"
        ]
    ]
    return {one["InstanceId"]: one["LifecycleState"] for group in found for one in group["Instances"]}


def _has_booted(machine: Machine, role_id: str, worker: Instance) -> bool:
    try:
        status = Status.from_document(machine.bucket.read(layout.report(role_id, worker.id, "status")))
    except (ValueError, RecursionError):  # it has not reported, or writes nonsense
        return False
    return status.phase != Phase.BOOTING


def _evict_pods(worker: Instance) -> bool:
    """Ask the API to evict the worker's pods, and return True if it agreed. No kubelet will confirm it."""
    api, node = kube.as_master(), _node_of(worker, _nodes_by_name())
    pods = api.get(f"/api/v1/pods?{eviction.pods_on(node['metadata']['name'])}")["items"] if node else []
    refusals = [
        reason for pod in filter(eviction.must_leave, pods) if (reason := eviction.evict(api.send, pod))
    ]
    for reason in refusals:
        log.info("repair: %s", reason)
    return not refusals


def _release(machine: Machine, worker: Instance) -> None:
    _unless_gone(
        machine.autoscaling.complete_lifecycle_action,
        AutoScalingGroupName=machine.require(layout.group_config(worker.group))["autoScalingGroup"],
        LifecycleHookName=layout.DRAIN_HOOK,
        InstanceId=worker.id,
        LifecycleActionResult="CONTINUE",
    )


def _unless_gone(call: Any, **arguments: object) -> None:
    try:
        call(**arguments)
    except ClientError as error:
        if error_code(error) != "ValidationError":  # its group has let go of the machine meanwhile
            raise
