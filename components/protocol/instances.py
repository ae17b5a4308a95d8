"""Looks up the cluster's machines in EC2."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import layout
from .bucket import error_code

ALIVE = ["pending", "running", "stopping", "stopped"]
FILTER_VALUES = 190  # EC2 takes 200 in one call, those of the other filters included


@dataclass(frozen=True)
class Instance:
    id: str
    address: str
    private_dns_name: str
    zone: str
    group: str
    role: str
    revision: str

    @property
    def names(self) -> set[str]:
        """The names that the machine's Node may have, depending on the `nodeName` setting."""
        return {self.id, self.address, self.private_dns_name}

    def name_by(self, kind: str) -> str:
        """Return the name of the machine's Node for this value of the `nodeName` setting."""
        return {"ip": self.address, "privateDns": self.private_dns_name, "instanceId": self.id}[kind]

    def __str__(self) -> str:
        return f"{self.group} ({self.id}, {self.address})"


def is_outage(error: Exception) -> bool:
    """True if AWS failed on its own side, as it does for a listing of instances while a zone is impaired."""
    response = getattr(error, "response", None)
    status = (
        response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) if isinstance(response, dict) else 0
    )
    return bool(status >= 500) and error_code(error) != "RequestLimitExceeded"


def describe(ec2: Any, filters: Mapping[str, list[str]], ids: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Return the matching instances. With `ids`, EC2 asks only their zones, and fails if one is unknown."""
    pages = ec2.get_paginator("describe_instances").paginate(
        Filters=[{"Name": name, "Values": values} for name, values in filters.items()],
        **({"InstanceIds": list(ids)} if ids else {"PaginationConfig": {"PageSize": 1000}}),
    )
    return [found for page in pages for launch in page["Reservations"] for found in launch["Instances"]]


def states(ec2: Any, ids: Iterable[str]) -> dict[str, str]:
    """Return each instance's state by id, whoever launched it. Ids that EC2 doesn't know are left out."""
    found = [one for batch in _batches(ids) for one in describe(ec2, {"instance-id": batch})]
    return {one["InstanceId"]: one["State"]["Name"] for one in found}


def alive(ec2: Any, cluster: str, group: str | None = None) -> list[Instance]:
    """Return the machines of the cluster, or of one group, that are not terminated or shutting down."""
    return _alive(ec2, cluster, {f"tag:{layout.GROUP_TAG}": [group]} if group else {})


def launch_times(ec2: Any, cluster: str) -> dict[Instance, float]:
    """Return when each living machine of the cluster was launched, in seconds since 1970."""
    return {from_description(found): found["LaunchTime"].timestamp() for found in _living(ec2, cluster, {})}


def named(ec2: Any, cluster: str, names: Iterable[str]) -> dict[str, Instance]:
    """Look up the machines with these Node names, without listing the whole cluster."""
    asked: dict[str, set[str]] = {}
    for name in names:
        if re.fullmatch(r"[a-z0-9.-]{1,253}", name):  # EC2's filters would expand a wildcard
            asked.setdefault(_filter_for(name), set()).add(name)
    found = [
        instance
        for kind, values in asked.items()
        for batch in _batches(values)
        for instance in _alive(ec2, cluster, {kind: batch})
    ]
    return by_name(found)


def with_id(ec2: Any, cluster: str, instance_id: str) -> dict[str, Instance]:
    """Look up one machine of the cluster under all its names. This works while another zone is impaired."""
    return by_name(map(from_description, _living(ec2, cluster, {}, [instance_id])))


def by_name(instances: Iterable[Instance]) -> dict[str, Instance]:
    return {name: instance for instance in instances for name in instance.names}


def _filter_for(name: str) -> str:
    if re.fullmatch(r"i-\w+", name):
        return "instance-id"
    return "private-ip-address" if re.fullmatch(r"[\d.]+", name) else "private-dns-name"


def _batches(values: Iterable[str]) -> list[list[str]]:
    ordered = sorted(set(values))
    return [ordered[start : start + FILTER_VALUES] for start in range(0, len(ordered), FILTER_VALUES)]


def _alive(ec2: Any, cluster: str, narrowed: dict[str, list[str]]) -> list[Instance]:
    return list(map(from_description, _living(ec2, cluster, narrowed)))


def _living(
    ec2: Any, cluster: str, narrowed: dict[str, list[str]], ids: Sequence[str] = ()
) -> list[dict[str, Any]]:
    filters = {f"tag:{layout.CLUSTER_TAG}": [cluster], "instance-state-name": ALIVE, **narrowed}
    filters["tag-key"] = [layout.REVISION_TAG]  # users tag machines of their own with the cluster too
    return [found for found in describe(ec2, filters, ids) if "PrivateIpAddress" in found]


def tags_of(described: dict[str, Any]) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in described["Tags"]}


def from_description(described: dict[str, Any]) -> Instance:
    tags = tags_of(described)
    return Instance(
        id=described["InstanceId"],
        address=described["PrivateIpAddress"],
        private_dns_name=described["PrivateDnsName"],
        zone=described["Placement"]["AvailabilityZone"],
        group=tags[layout.GROUP_TAG],
        role=tags[layout.ROLE_TAG],
        revision=tags[layout.REVISION_TAG],
    )
