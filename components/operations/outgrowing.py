"""Warns of a cluster that is running out of addresses, or whose NetworkPolicies nothing enforces."""

from collections.abc import Iterator

from ..spec.addresses import PREFIX_SIZE
from ..spec.kubelet.settings import prefix_count
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import node_groups, pace
from .connection import ClusterConnection
from .fleet import GROUPS_PER_CALL

SPARE_SHARE = 5  # a group should have room for a fifth more than all workers


def address_warnings(spec: ClusterSpec, connection: ClusterConnection) -> Iterator[str]:
    """Compare the free addresses in each group's subnets with what a roll or some growth would take."""
    groups = {connection.names.of(group.name): group for group in node_groups(spec) if group.max_size}
    names, pages = (
        sorted(groups),
        connection.aws.client("autoscaling").get_paginator("describe_auto_scaling_groups"),
    )
    found = [
        described
        for start in range(0, len(names), GROUPS_PER_CALL)
        for described in pages.paginate(AutoScalingGroupNames=names[start : start + GROUPS_PER_CALL]).search(
            "AutoScalingGroups"
        )
    ]
    subnets = {one["AutoScalingGroupName"]: one["VPCZoneIdentifier"].split(",") for one in found}
    if not (every := sorted({subnet for some in subnets.values() for subnet in some})):
        return
    described = connection.aws.client("ec2").describe_subnets(SubnetIds=every)["Subnets"]
    free = {subnet["SubnetId"]: subnet["AvailableIpAddressCount"] for subnet in described}
    running = sum(one["DesiredCapacity"] for one in found)
    for one in found:
        group = groups[one["AutoScalingGroupName"]]
        prefixes, size = prefix_count(spec, group), one["DesiredCapacity"]
        each = (prefixes + 1) * PREFIX_SIZE if prefixes else 1  # its own address may spoil a prefix
        room = sum(free[subnet] // each for subnet in subnets[one["AutoScalingGroupName"]])
        settings = spec.node_groups[group.pool]
        surge = pace(settings.max_surge, settings.max_unavailable, size)[0]
        if room < surge + running // SPARE_SHARE:
            yield (
                f"The subnets of {group.pool} have addresses for {room} more of its machines. "
                "Add a range to network.additionalCidrs."
            )


def enforces_policies(spec: ClusterSpec) -> bool:
    """True unless the network is Keelson's own, with no engine. A plugin of the user's is taken to."""
    return spec.network.plugin != "vpc" or spec.addons.network_policy.enabled


def unenforced(policies: int) -> str:
    return f"Keelson enforces no NetworkPolicy, and there are {policies}. Set addons.networkPolicy.enabled."
