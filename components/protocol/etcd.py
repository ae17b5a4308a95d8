"""Reads the list of etcd's members that the cluster's bucket holds."""

from . import layout
from .bucket import Bucket


def member_names(bucket: Bucket, cluster: str) -> list[str]:
    """Every member that has a volume: those on their way in or out too."""
    return sorted(name.removesuffix(".json") for name in bucket.names(layout.etcd_members(cluster)))
