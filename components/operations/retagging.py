"""Applies changed tags to running machines and their root volumes, which launch templates don't reach."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from botocore.exceptions import ClientError

from ..protocol import layout
from ..protocol.bucket import error_code
from ..protocol.instances import tags_of
from .batches import batches
from .connection import ClusterConnection
from .waiting import Pending, wait_until

MACHINES_PER_CALL = 100  # with their volumes. EC2 takes 1,000 ids, and advises fewer
SECONDS = 300

Tags = Mapping[str, str]
Change = tuple[frozenset[tuple[str, str]], frozenset[str]]  # the tags to set, and the keys to remove


def retag(connection: ClusterConnection, before: Mapping[str, Tags], after: Mapping[str, Tags]) -> None:
    """Change each group's machines from the tags in `before` to those in `after`. Other tags stay."""
    changes = {
        group: (frozenset(tags.items()), frozenset(before.get(group, {}).keys() - tags.keys()))
        for group, tags in after.items()
        if tags != before.get(group, {})
    }
    if changes:
        wait_until(
            "the machines to take their tags", lambda: _attempt(connection, changes), SECONDS, connection.say
        )


def _attempt(connection: ClusterConnection, changes: Mapping[str, Change]) -> dict[str, Pending]:
    pending, alike = {}, defaultdict(list)
    for machine in connection.fleet.described({}):
        if change := changes.get(tags_of(machine)[layout.GROUP_TAG]):
            volumes = _root_volumes(machine)
            alike[change].append([machine["InstanceId"], *volumes])
            if not volumes and machine["State"]["Name"] == "pending":
                pending[machine["InstanceId"]] = Pending("has no volume yet")
    connection.say(f"Tagging {sum(map(len, alike.values()))} machines")
    for change, machines in alike.items():
        for batch in batches(machines, MACHINES_PER_CALL):
            try:
                _apply(connection.fleet.ec2, change, [resource for machine in batch for resource in machine])
            except ClientError as error:
                if not error_code(error).endswith(".NotFound"):
                    raise
                pending["tags"] = Pending(
                    f"a machine was launched or terminated meanwhile ({error_code(error)})"
                )
    return pending


def _root_volumes(machine: dict[str, Any]) -> list[str]:
    devices = machine.get("BlockDeviceMappings", [])
    return [found["Ebs"]["VolumeId"] for found in devices if found["DeviceName"] == machine["RootDeviceName"]]


def _apply(ec2: Any, change: Change, resources: list[str]) -> None:
    """Remove and then add tags, in that order because a resource holds only 50."""
    tags, dropped = change
    if dropped:
        ec2.delete_tags(Resources=resources, Tags=[{"Key": key} for key in sorted(dropped)])
    if tags:
        ec2.create_tags(Resources=resources, Tags=[{"Key": key, "Value": text} for key, text in sorted(tags)])
