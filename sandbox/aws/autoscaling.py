"""Corrects moto's Auto Scaling API: size limits, errors, lifecycle hooks, target groups and activities."""

from datetime import UTC, datetime
from typing import Any

from moto.autoscaling.responses import AutoScalingResponse
from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, EmptyResult

from . import hooks, instances, mixed, scaling, target_groups
from .backends import backend
from .paging import page


def _invalid(message: str) -> ServiceException:
    return ServiceException("ValidationError", message)


def _only_templates() -> ServiceException:
    return ServiceException("NotEmulated", "The sandbox's groups launch only from launch templates.")


def _check_sizes(minimum: int, desired: int, maximum: int) -> None:
    if maximum < minimum:
        raise _invalid(f"Max bound, {maximum}, must be greater than or equal to min bound, {minimum}")
    if not minimum <= desired <= maximum:
        raise _invalid(
            f"Desired capacity:{desired} must be between "
            f"the specified min size:{minimum} and max size:{maximum}"
        )


class AutoScaling(AutoScalingResponse):
    def create_auto_scaling_group(self) -> Any:
        name, minimum = self._get_param("AutoScalingGroupName"), self._get_param("MinSize")
        if name in self._groups:
            raise ServiceException("AlreadyExists", f"AutoScalingGroup by this name already exists: {name}")
        if not self._names_template():
            raise _only_templates()
        _check_sizes(minimum, self._get_param("DesiredCapacity", minimum), self._get_param("MaxSize"))
        self._check_template(self._get_param("VPCZoneIdentifier"), None)
        self._check_target_groups(self._get_param("VPCZoneIdentifier"))
        result = super().create_auto_scaling_group()
        group = self._group()
        group.history = scaling.History()
        group.health_check_grace_period = self._get_param("HealthCheckGracePeriod", 0)
        for wanted in self._get_param("LifecycleHookSpecificationList", []):
            group.history.hooks[wanted["LifecycleHookName"]] = hooks.define(group, wanted)
        return result

    def update_auto_scaling_group(self) -> Any:
        """Update a group. Unless it is given, the desired capacity moves to within the new limits."""
        group = self._group()
        if self._get_param("LaunchConfigurationName"):
            raise _only_templates()
        minimum = self._get_param("MinSize", group.min_size)
        maximum = self._get_param("MaxSize", group.max_size)
        within_bounds = max(minimum, min(group.desired_capacity, maximum))
        _check_sizes(minimum, self.params.setdefault("DesiredCapacity", within_bounds), maximum)
        policy = group.mixed_instances_policy
        if self._names_template():
            self._check_template(self._get_param("VPCZoneIdentifier", group.vpc_zone_identifier), policy)
        group.history.pause_ticks = 0
        group.capacity_rebalance = self._get_param("CapacityRebalance", group.capacity_rebalance)
        result = super().update_auto_scaling_group()
        if not self._names_template():
            group.mixed_instances_policy = policy  # moto drops it at any update
        return result

    def set_desired_capacity(self) -> Any:
        group = self._group()
        _check_sizes(group.min_size, self._get_param("DesiredCapacity"), group.max_size)
        return super().set_desired_capacity()

    def terminate_instance_in_auto_scaling_group(self) -> Any:
        """Terminate a group's instance, refusing to shrink the group below its minimum size."""
        instance_id = self._get_param("InstanceId")
        found = [
            (group, member)
            for group in self._groups.values()
            for member in group.active_instances()
            if member.instance_id == instance_id
        ]
        if not found:
            raise _invalid(
                f"Instance Id not found - No managed instance found for instance ID: {instance_id}"
            )
        ((group, member),) = found
        if self._get_bool_param("ShouldDecrementDesiredCapacity"):
            if group.desired_capacity <= group.min_size:
                raise _invalid(
                    f"Currently, desiredSize equals minSize ({group.min_size}). Terminating instance without "
                    "replacement will violate group's min size constraint. Either set "
                    "shouldDecrementDesiredCapacity flag to false or lower group's min size."
                )
            group.desired_capacity -= 1
        cause = f"instance {instance_id} was taken out of service in response to a user request"
        activity = scaling.terminate(group, member, cause)
        return ActionResult({"Activity": activity | {"StatusCode": "InProgress", "Progress": 0}})

    def describe_scaling_activities(self) -> Any:
        """List scaling activities, newest first. moto records none."""
        name, ids = self._get_param("AutoScalingGroupName"), self._get_param("ActivityIds")
        activities = [
            activity
            for group in self._groups.values()
            for activity in group.history.activities
            if name in (None, group.name) and (not ids or activity["ActivityId"] in ids)
        ]
        activities.sort(key=lambda activity: activity["StartTime"], reverse=True)
        return page(
            "Activities", activities, self._get_param("NextToken"), self._get_param("MaxRecords", 100)
        )

    def delete_auto_scaling_group(self) -> Any:
        """Delete a group. One that still has instances is refused without ForceDelete."""
        group = self._group()
        if group.instance_states and not self._get_bool_param("ForceDelete"):
            raise ServiceException(
                "ResourceInUse",
                "You cannot delete an AutoScalingGroup while there are instances still in the group.",
            )
        for member in group.instance_states:
            member.instance.terminate()
        del self._groups[group.name]
        return EmptyResult()

    def attach_load_balancer_target_groups(self) -> Any:
        """Attach target groups, and register with them the instances that are in service."""
        group = self._group()
        self._check_target_groups(group.vpc_zone_identifier)
        group.append_target_groups(self._get_param("TargetGroupARNs", []))
        for targets in self._named_target_groups():
            for member in group.active_instances():
                target_groups.register(targets, member.instance_id, int(targets.port))
        return EmptyResult()

    def detach_load_balancer_target_groups(self) -> Any:
        """Detach target groups, and deregister the group's instances from them."""
        group, arns = self._group(), self._get_param("TargetGroupARNs", [])
        if others := ", ".join(arn for arn in arns if arn not in group.target_group_arns):
            raise _invalid(f"Trying to remove Target Groups that are not part of the group: {others}")
        group.target_group_arns = [arn for arn in group.target_group_arns if arn not in arns]
        for targets in self._named_target_groups():
            for member in group.instance_states:
                target_groups.deregister(targets, member.instance_id, int(targets.port))
        return EmptyResult()

    def describe_load_balancer_target_groups(self) -> Any:
        self._group()  # for AWS's error if there is no such group
        return super().describe_load_balancer_target_groups()

    def put_lifecycle_hook(self) -> Any:
        group = self._group()
        wanted = {key: value for key, value in self.params.items() if key not in ("Action", "Version")}
        group.history.hooks[wanted["LifecycleHookName"]] = hooks.define(group, wanted)
        return EmptyResult()

    def describe_lifecycle_hooks(self) -> Any:
        names, defined = self._get_param("LifecycleHookNames"), self._group().history.hooks
        found = [hook for name, hook in defined.items() if not names or name in names]
        return ActionResult({"LifecycleHooks": found})

    def delete_lifecycle_hook(self) -> Any:
        """Delete a hook, and release the instances that were waiting for it."""
        group, name = self._group(), self._get_param("LifecycleHookName")
        if group.history.hooks.pop(name, None) is None:
            raise _invalid(f"No Lifecycle Hook found with name '{name}' for group '{group.name}'")
        for member in group.instance_states:
            if name in member.actions:
                hooks.complete(member, name, "CONTINUE")
        return EmptyResult()

    def complete_lifecycle_action(self) -> Any:
        result = self._get_param("LifecycleActionResult")
        hooks.check_result(result)
        hooks.complete(self._waiting_member(), self._get_param("LifecycleHookName"), result)
        return EmptyResult()

    def record_lifecycle_action_heartbeat(self) -> Any:
        action = self._waiting_member().actions[self._get_param("LifecycleHookName")]
        action.last_heartbeat = datetime.now(UTC)
        return EmptyResult()

    def _waiting_member(self) -> Any:
        instance_id, token = self._get_param("InstanceId"), self._get_param("LifecycleActionToken")
        for member in self._group().instance_states:
            action = member.actions.get(self._get_param("LifecycleHookName"))
            if action and (action.token == token if token else member.instance_id == instance_id):
                return member
        named = f"token {token}" if token else f"instance ID {instance_id}"
        raise _invalid(f"No active Lifecycle Action found with {named}")

    @property
    def _groups(self) -> Any:
        return backend("autoscaling", self.region).autoscaling_groups

    def _group(self) -> Any:
        name = self._get_param("AutoScalingGroupName")
        if name not in self._groups:
            raise _invalid(f"AutoScalingGroup name not found - AutoScalingGroup '{name}' not found")
        return self._groups[name]

    def _named_target_groups(self) -> list[Any]:
        """Return the target groups that the request names, except those that don't exist."""
        existing = backend("elbv2", self.region).target_groups
        return [existing[arn] for arn in self._get_param("TargetGroupARNs", []) if arn in existing]

    def _check_target_groups(self, subnets: str | None) -> None:
        """Refuse a target group that doesn't exist, doesn't take instances, or is in another VPC."""
        ec2, named = backend("ec2", self.region), self._named_target_groups()
        if len(named) < len(self._get_param("TargetGroupARNs", [])):
            raise _invalid("Provided Target Groups may not be valid. Please ensure they exist and try again.")
        for targets in named:
            if targets.target_type != "instance":
                raise _invalid(
                    f"Provided Target Group '{targets.arn}' has invalid target type. "
                    "Please ensure all provided Target Groups have target type of instance."
                )
            if subnets and ec2.get_subnet(subnets.split(",")[0]).vpc_id != targets.vpc_id:
                raise _invalid(f"Provided Target Group '{targets.arn}' is not in the VPC of the group.")

    def _names_template(self) -> bool:
        given = [name for name in ("LaunchTemplate", "MixedInstancesPolicy") if self._get_param(name)]
        if len(given) > 1:
            raise _invalid("Valid requests must contain either LaunchTemplate or MixedInstancesPolicy.")
        return bool(given)

    def _check_template(self, subnets: str | None, current_policy: Any) -> None:
        """Refuse a template that could not launch, as AWS does by a dry run."""
        ec2, template = backend("ec2", self.region), self._get_param("LaunchTemplate")
        if policy := self._get_param("MixedInstancesPolicy"):
            policy = self.params["MixedInstancesPolicy"] = mixed.complete(policy, current_policy)
            template = policy["LaunchTemplate"]["LaunchTemplateSpecification"]
        try:
            data = ec2._get_template_from_args(template).data
            for variant in mixed.variants(policy, data) if policy else [data]:
                instances.check(ec2, variant, subnets)
        except ServiceException as error:
            raise _invalid(f"You must use a valid fully-formed launch template. {error.message}") from None
