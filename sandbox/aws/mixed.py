"""Applies mixed-instances policies: which type a group launches next, and whether on the spot market."""

import math
from collections import Counter
from typing import Any

from moto.autoscaling.models import FakeAutoScalingGroup
from moto.core.exceptions import ServiceException

from .backends import replace

_DISTRIBUTION = {
    "OnDemandAllocationStrategy": "prioritized",
    "OnDemandBaseCapacity": 0,
    "OnDemandPercentageAboveBaseCapacity": 100,
    "SpotAllocationStrategy": "lowest-price",
}
_SPOT_STRATEGIES = (
    "lowest-price",
    "capacity-optimized",
    "capacity-optimized-prioritized",
    "price-capacity-optimized",
)


@replace(FakeAutoScalingGroup, "launch_template")
def _template_unless_mixed(group: Any) -> dict[str, str] | None:
    """Describe a group's template only if it has no mixed-instances policy. moto shows both."""
    if group.mixed_instances_policy:
        return None
    return {
        "LaunchTemplateId": group.ec2_launch_template.id,
        "LaunchTemplateName": group.ec2_launch_template.name,
        "Version": group.provided_launch_template_version,
    }


def complete(wanted: Any, current: Any) -> dict[str, Any]:
    """Merge a request into the current policy.

    A field that it omits keeps its value, or takes its default.
    """
    current = current or {}
    template = current.get("LaunchTemplate", {}) | wanted.get("LaunchTemplate", {})
    if "LaunchTemplateSpecification" not in template:
        raise ServiceException("ValidationError", "A MixedInstancesPolicy needs a launch template.")
    if "LaunchTemplateSpecification" not in wanted.get("LaunchTemplate", {}):
        kept = template["LaunchTemplateSpecification"]
        template["LaunchTemplateSpecification"] = {key: kept[key] for key in ("LaunchTemplateId", "Version")}
    overrides = template.get("Overrides") or []
    if any(override.keys() != {"InstanceType"} for override in overrides):
        raise ServiceException("NotEmulated", "In the sandbox, an override can set only InstanceType.")
    if len({override["InstanceType"] for override in overrides}) < len(overrides):
        raise ServiceException("ValidationError", "Cannot add same instance type override more than once.")
    distribution = _distribution(wanted.get("InstancesDistribution", {}), current)
    return {"LaunchTemplate": template, "InstancesDistribution": distribution}


def _distribution(wanted: Any, current: Any) -> dict[str, Any]:
    found: dict[str, Any] = _DISTRIBUTION | current.get("InstancesDistribution", {}) | wanted
    strategy = found["SpotAllocationStrategy"]
    if strategy not in _SPOT_STRATEGIES:
        raise ServiceException("ValidationError", f"SpotAllocationStrategy '{strategy}' is not valid.")
    if not 0 <= found["OnDemandPercentageAboveBaseCapacity"] <= 100:
        raise ServiceException("ValidationError", "OnDemandPercentageAboveBaseCapacity must be 0 to 100.")
    if strategy == "lowest-price":
        return {"SpotInstancePools": 2} | found
    if wanted.get("SpotInstancePools"):
        raise ServiceException("ValidationError", "SpotInstancePools is valid only with lowest-price.")
    return {key: value for key, value in found.items() if key != "SpotInstancePools"}


def variants(policy: Any, data: Any) -> list[Any]:
    """Return the template's data once for each machine type that the policy may launch."""
    if data.get("InstanceMarketOptions"):
        message = "A template that requests Spot Instances can't be used with a mixed instances policy."
        raise ServiceException("InvalidQueryParameter", message)
    return [data | override for override in policy["LaunchTemplate"].get("Overrides") or [{}]]


def next_launch(group: Any, data: Any) -> Any:
    """Return the settings of the group's next instance. On-demand is filled first, with the first type.

    AWS picks a spot type by price and spare capacity. Here the types take turns, so that each is seen.
    """
    policy = group.mixed_instances_policy
    if not policy:
        return data
    choices, distribution = variants(policy, data), policy["InstancesDistribution"]
    base = min(distribution["OnDemandBaseCapacity"], group.desired_capacity)
    share = (group.desired_capacity - base) * distribution["OnDemandPercentageAboveBaseCapacity"] / 100
    running = [member.instance for member in group.active_instances()]
    if sum(instance.lifecycle != "spot" for instance in running) < base + math.ceil(share):
        return choices[0]
    used = Counter(instance.instance_type for instance in running if instance.lifecycle == "spot")
    choice = min(choices, key=lambda choice: used[choice["InstanceType"]])
    return choice | {"InstanceMarketOptions": {"MarketType": "spot"}}
