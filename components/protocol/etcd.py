"""Reads the list of etcd's members that the cluster's bucket holds."""

from . import layout
from .bucket import Bucket


def member_names(bucket: Bucket, cluster: str) -> list[str]:
    """Return the name of every member that has a volume, including those being added or removed."""
    return sorted(name.removesuffix(".json") for name in bucket.names(layout.etcd_members(cluster)))
