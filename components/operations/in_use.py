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

KEYS = (*layout.AUTHORITY_KEYS.values(), layout.SERVICE_ACCOUNT_KEY, layout.SECRETS_KEY)
WAY_OUT = "Leave out --replace. If Pulumi has replaced it already, run `keelson state repair`"


def keys(connection: ClusterConnection) -> dict[str, str]:
    """Return the keys and CA certificates that the bucket holds, by name."""
    found: dict[str, str] = {}
    with _unless_the_bucket_is_missing():
        found |= {name: text for name in KEYS if (text := connection.bucket.text(name))}
        authorities = (connection.bucket.read(layout.CLUSTER_CONFIG) or {}).get("authorities", {})
        found |= {certificate_name(name): text for name, text in authorities.items()}
    return found


def volume(connection: ClusterConnection, cluster: str, host: str, former: str | None = None) -> str | None:
    """Return the id of the member's volume, unless EC2 no longer has it. `former` is for a lost entry."""
    with _unless_the_bucket_is_missing():
        entry = connection.bucket.read(f"{layout.etcd_members(cluster)}{host}.json")
        former = entry["volumeId"] if entry else former
    if former is None:
        return None
    found = connection.fleet.ec2.describe_volumes(Filters=[{"Name": "volume-id", "Values": [former]}])
    return former if any(one["State"] not in ("deleting", "deleted") for one in found["Volumes"]) else None


def key_refusals(
    connection: ClusterConnection, former: Mapping[str, str], wanted: Mapping[str, object]
) -> list[str]:
    """Compare fingerprints. One that a preview doesn't know belongs to a key that is about to be made."""
    used = {**former, **{name: fingerprint(text) for name, text in keys(connection).items()}}
    return [
        f"{name} would be replaced, and the cluster can't run with another. {WAY_OUT}"
        for name, new in wanted.items()
        if name in used and new != used[name]
    ]


def volume_refusals(
    connection: ClusterConnection, cluster: str, former: Mapping[str, str], wanted: Mapping[str, object]
) -> list[str]:
    return [
        f"{used}, which holds etcd {cluster} on {host}, would be replaced by a blank volume. {WAY_OUT}"
        for host, new in wanted.items()
        if (used := volume(connection, cluster, host, former.get(host))) and new != used
    ]


@contextmanager
def _unless_the_bucket_is_missing() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error_code(error) != "NoSuchBucket":
            raise
