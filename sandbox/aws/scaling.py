"""Launches and terminates the instances of auto-scaling groups, between requests.

On AWS a group launches in its own time, across its zones, and records and retries failures.
moto launches within the request, into the first subnet.
"""

import uuid
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from moto.autoscaling.models import AutoScalingBackend, FakeAutoScalingGroup
from moto.core.exceptions import ServiceException

from . import hooks, instances, mixed, target_groups
from .backends import backend, ledger, replace

_LONGEST_PAUSE_TICKS = 20


@dataclass
class Member:
    """An instance's membership of an auto-scaling group, with the fields that the API reports."""

    instance: Any
    instance_id: str
    instance_type: str
    availability_zone: str
    auto_scaling_group_name: str
    launch_template: dict[str, str]
    protected_from_scale_in: bool
    health_status: str = "Healthy"
    actions: dict[str, hooks.Action] = field(default_factory=dict)  # by the name of the hook

    @property
    def lifecycle_state(self) -> str:
        if self.actions:
            return "Terminating:Wait"
        return "InService" if self.instance.is_running() else "Terminating"


@dataclass
class History:
    activities: list[dict[str, Any]] = field(default_factory=list)  # newest first
    failures: int = 0  # launches in a row
    pause_ticks: int = 0
    hooks: dict[str, dict[str, Any]] = field(default_factory=dict)


@replace(FakeAutoScalingGroup, "set_desired_capacity")
def _note_capacity(group: Any, capacity: int | None) -> None:
    group.desired_capacity = group.min_size if capacity is None else capacity


@replace(AutoScalingBackend, "notify_terminate_instances")
def _notice_on_the_next_tick(*_: Any) -> None:
    pass


def template_version(group: Any) -> Any:
    """Return the launch template version that the group would launch now, resolving $Default and $Latest."""
    template = group.ec2_backend.get_launch_template(group.ec2_launch_template.id)
    return template.get_version(group.launch_template_version)


def attached_target_groups(group: Any) -> list[Any]:
    """Return the target groups that are attached to the group, except those that have been deleted."""
    existing = backend("elbv2", group.ec2_backend.region_name).target_groups
    return [existing[arn] for arn in group.target_group_arns if arn in existing]


def act(group: Any, now: datetime) -> None:
    """Move the group towards its desired capacity: replace failed instances, then shrink or grow."""
    for member in group.instance_states:
        hooks.expire(member, now)
        # A hook holds even an instance that is gone already, since the group only finds it unhealthy.
        has_failed = member.health_status == "Unhealthy" or not member.instance.is_running()
        if has_failed and member.instance.target_lifecycle_state == "InService":
            terminate(group, member, "an instance was taken out of service in response to a health check")
    group.instance_states = [
        member for member in group.instance_states if member.actions or member.instance.state != "terminated"
    ]
    while len(group.active_instances()) > group.desired_capacity and (member := _next_to_leave(group)):
        terminate(group, member, "an instance was taken out of service to shrink the group")
    history = group.history
    history.pause_ticks = max(history.pause_ticks - 1, 0)
    if "Launch" in group._suspended_processes:
        return
    while len(group.active_instances()) < group.desired_capacity and not history.pause_ticks:
        _try_to_launch(group)


def terminate(group: Any, member: Member, cause: str) -> dict[str, Any]:
    """Take an instance out of the group's target groups, and terminate it once the group's hooks allow."""
    for targets in attached_target_groups(group):
        target_groups.deregister(targets, member.instance_id, int(targets.port))
    hooks.hold(group, member)
    return _record(group, f"Terminating EC2 instance: {member.instance_id}", cause)


def _next_to_leave(group: Any) -> Any:
    """Pick the instance to terminate by AWS's default policy: fullest zone, then oldest template version."""
    members = group.active_instances()
    per_zone = Counter(member.availability_zone for member in members)
    return min(
        (member for member in members if not member.protected_from_scale_in),
        key=lambda member: (-per_zone[member.availability_zone], int(member.launch_template["Version"])),
        default=None,
    )


def _try_to_launch(group: Any) -> None:
    """Launch one instance, trying the emptiest zone first. If every zone fails, pause longer each time."""
    cause = "an instance was started in response to a difference between desired and actual capacity"
    subnets = group.vpc_zone_identifier.split(",") if group.vpc_zone_identifier else []
    places = [(subnet, group.ec2_backend.get_subnet(subnet).availability_zone) for subnet in subnets]
    places = places or [(None, zone) for zone in group.availability_zones]
    filled = Counter(
        key for item in group.active_instances() for key in (item.instance.subnet_id, item.availability_zone)
    )
    for subnet_id, zone in sorted(places, key=lambda place: (filled[place[1]], filled[place[0]])):
        try:
            member = _launch(group, subnet_id, None if subnet_id else zone)
        except ServiceException as error:
            message = f"{error.message.rstrip('.')}. Launching EC2 instance failed."
            activity = _record(group, f"Launching a new EC2 instance.  Status Reason: {message}", cause)
            activity.update(StatusCode="Failed", StatusMessage=message)
        else:
            group.instance_states.append(member)
            if "AddToLoadBalancer" not in group._suspended_processes:
                for targets in attached_target_groups(group):
                    target_groups.register(targets, member.instance_id, int(targets.port))
            group.history.failures = 0
            _record(group, f"Launching a new EC2 instance: {member.instance_id}", cause)
            return
    group.history.failures += 1
    group.history.pause_ticks = min(2 * group.history.failures, _LONGEST_PAUSE_TICKS)


def _launch(group: Any, subnet_id: str | None, zone: str | None) -> Member:
    version = template_version(group)
    template = version.template
    data = mixed.next_launch(group, version.data)
    if ledger().groups_ignore_prefixes and data.get("NetworkInterfaces"):
        data = data | {"NetworkInterfaces": [data["NetworkInterfaces"][0] | {"Ipv4PrefixCount": 0}]}
    (instance,) = instances.launch(group.ec2_backend, data, subnet_id, zone).instances
    instance.target_lifecycle_state = "InService"
    # Where the template and the group have the same tag, the group's wins.
    instance.add_tags(
        group.get_propagated_tags()
        | {
            "aws:autoscaling:groupName": group.name,
            "aws:ec2launchtemplate:id": template.id,
            "aws:ec2launchtemplate:version": str(version.number),
        }
    )
    return Member(
        instance=instance,
        instance_id=instance.id,
        instance_type=instance.instance_type,
        availability_zone=instance.availability_zone,
        auto_scaling_group_name=group.name,
        launch_template={
            "LaunchTemplateId": template.id,
            "LaunchTemplateName": template.name,
            "Version": str(version.number),
        },
        protected_from_scale_in=group.new_instances_protected_from_scale_in,
    )


def _record(group: Any, description: str, cause: str) -> dict[str, Any]:
    now = datetime.now(UTC)
    activity = {
        "ActivityId": str(uuid.uuid4()),
        "AutoScalingGroupName": group.name,
        "AutoScalingGroupARN": group.arn,
        "Description": description,
        "Cause": f"At {now:%Y-%m-%dT%H:%M:%SZ} {cause}.",
        "StartTime": now,
        "EndTime": now,
        "StatusCode": "Successful",
        "Progress": 100,
    }
    group.history.activities.insert(0, activity)
    return activity
