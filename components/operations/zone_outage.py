"""Describes machines while a zone is impaired. EC2 then answers only for ids in the other zones."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ..protocol import instances, layout
from ..render.names import Names
from .access import Aws
from .batches import batches
from .errors import ZoneUnseen

IDS_PER_CALL = 100


def describe_by_zone(aws: Aws, names: Names, filters: Mapping[str, list[str]]) -> list[dict[str, Any]]:
    """Take the ids from Auto Scaling, and ask for each zone's apart. Raise ZoneUnseen if a zone fails."""
    seen, unseen = [], []
    for zone, ids in _members(aws, names, filters).items():
        try:
            for batch in batches(ids, IDS_PER_CALL):
                seen += instances.describe(aws.client("ec2"), filters, batch)
        except Exception as error:
            if not instances.is_outage(error):
                raise
            unseen.append(zone)
    if unseen:
        raise ZoneUnseen(unseen, seen)
    return seen


def _members(aws: Aws, names: Names, filters: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Return by zone the groups' machines, without those that the filters would certainly leave out."""
    ids, roles = filters.get("instance-id"), filters.get(f"tag:{layout.ROLE_TAG}")
    ours = [{"Name": f"tag:{layout.CLUSTER_TAG}", "Values": [names.cluster]}]
    pages = aws.client("autoscaling").get_paginator("describe_auto_scaling_groups").paginate(Filters=ours)
    found = defaultdict(list)
    for group in pages.search("AutoScalingGroups"):
        if roles and "worker" not in roles and group["AutoScalingGroupName"].startswith(names.of("nodes-")):
            continue
        for member in group["Instances"]:
            if ids is None or member["InstanceId"] in ids:
                found[member["AvailabilityZone"]].append(member["InstanceId"])
    return found
