"""Finds the keys and etcd volumes that a cluster uses, and refuses an update that would replace one.

The bucket says what machines use. Pulumi's state can't, since a flag may have replaced the resource in it.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from botocore.exceptions import ClientError

from ..protocol import layout
from ..protocol.bucket import error_code
from ..render.keys import certificate_name, fingerprint
from .connection import ClusterConnection

WAY_OUT = "Leave out --replace. If Pulumi has replaced it already, run `keelson state repair`"


def keys(connection: ClusterConnection) -> dict[str, str]:
    """Return the keys and CA certificates that the bucket holds, by name."""
    bucket = connection.bucket
    names = [key for name in bucket.names(layout.KEYS) if (key := layout.KEYS + name).endswith(".key")]
    found = {name: text for name in names if (text := bucket.text(name))}
    later = [int(name.removesuffix(".json")) for name in bucket.names(layout.LATER_AUTHORITIES)]
    for generation in (0, *later):
        authorities = (bucket.read(layout.authorities(generation)) or {}).get("authorities", {})
        found |= {certificate_name(name, generation): text for name, text in authorities.items()}
    return found


def volume(connection: ClusterConnection, cluster: str, host: str) -> str | None:
    """Return the id of the volume that the bucket gives this member."""
    return (connection.bucket.read(f"{layout.etcd_members(cluster)}{host}.json") or {}).get("volumeId")


def exists(connection: ClusterConnection, volume_id: str) -> bool:
    found = connection.fleet.ec2.describe_volumes(Filters=[{"Name": "volume-id", "Values": [volume_id]}])
    return any(one["State"] not in ("deleting", "deleted") for one in found["Volumes"])


def key_refusals(
    connection: ClusterConnection, former: Mapping[str, str], wanted: Mapping[str, object]
) -> list[str]:
    """Compare fingerprints. One that a preview doesn't know belongs to a key that is about to be made."""
    used = dict(former)
    with _if_the_bucket_tells():
        used |= {name: fingerprint(text) for name, text in keys(connection).items()}
    return [
        f"{name} would be replaced, and the cluster can't run with another. {WAY_OUT}"
        for name, new in wanted.items()
        if name in used and new != used[name]
    ]


def volume_refusals(
    connection: ClusterConnection, cluster: str, former: Mapping[str, str], wanted: Mapping[str, object]
) -> list[str]:
    used = dict(former)
    with _if_the_bucket_tells():
        used |= {host: found for host in wanted if (found := volume(connection, cluster, host))}
    return [
        f"{used[host]}, which holds etcd {cluster} on {host}, would be replaced by a blank volume. {WAY_OUT}"
        for host, new in wanted.items()
        if host in used and new != used[host] and exists(connection, used[host])
    ]


@contextmanager
def _if_the_bucket_tells() -> Iterator[None]:
    """A new cluster has no bucket, and a role for previews may not read keys. The state then has to do."""
    try:
        yield
    except ClientError as error:
        if error_code(error) not in ("NoSuchBucket", "AccessDenied"):
            raise
