"""Translates between what a group launches and Auto Scaling's mixed-instances policy."""

from typing import Any

from ..plan.group_facts import Launch, Shares

# Pulumi only adds versions. The default one is the proven one, and the roll moves it.
PROVEN_VERSION = "$Default"
ON_DEMAND_STRATEGY, SPOT_STRATEGY = "prioritized", Shares.spot_strategy


def launch_of(policy: dict[str, Any] | None, version: int) -> Launch:
    if not policy:
        return Launch(version)
    types = tuple(override["InstanceType"] for override in policy["LaunchTemplate"].get("Overrides", []))
    found = policy["InstancesDistribution"]
    price = float(found["SpotMaxPrice"]) if found.get("SpotMaxPrice") else None
    return Launch(
        version,
        types,
        Shares(
            found["OnDemandBaseCapacity"],
            found["OnDemandPercentageAboveBaseCapacity"],
            price,
            found.get("SpotAllocationStrategy", SPOT_STRATEGY),
        ),
    )


def as_arguments(template_id: str, launch: Launch) -> dict[str, Any]:
    """Return the arguments of UpdateAutoScalingGroup that give a group the launch's types and shares."""
    template, price = (
        {"LaunchTemplateId": template_id, "Version": PROVEN_VERSION},
        launch.shares.spot_max_price,
    )
    if not launch.types:
        return {"LaunchTemplate": template}
    overrides = [{"InstanceType": name} for name in launch.types]
    return {
        "MixedInstancesPolicy": {
            "LaunchTemplate": {"LaunchTemplateSpecification": template, "Overrides": overrides},
            "InstancesDistribution": {
                "OnDemandAllocationStrategy": ON_DEMAND_STRATEGY,
                "OnDemandBaseCapacity": launch.shares.on_demand_base,
                "OnDemandPercentageAboveBaseCapacity": launch.shares.on_demand_percent,
                "SpotAllocationStrategy": launch.shares.spot_strategy,
                "SpotMaxPrice": str(price or ""),  # left out, the former price would stay
            },
        }
    }


def template_of(group: dict[str, Any]) -> str | None:
    """Return the id of the launch template in a description of an auto-scaling group."""
    mixed = group.get("MixedInstancesPolicy", {}).get("LaunchTemplate", {}).get("LaunchTemplateSpecification")
    found: str | None = (mixed or group.get("LaunchTemplate", {})).get("LaunchTemplateId")
    return found
