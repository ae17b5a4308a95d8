"""Founds a new cluster from `restoreFrom`: it checks the backup, and puts it where etcd's founder looks."""

import secrets
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache

from botocore.exceptions import ClientError

from ..plan.restore import Generations
from ..protocol import layout
from ..protocol.bucket import Bucket, error_code, split_url
from ..protocol.etcd import FoundingRecord, held_generations, read_record, swap_record
from . import backups, kept_keys, records
from .access import Stored
from .connection import ClusterConnection
from .errors import OperationFailed
from .snapshots import Examination

PATH = "restoreFrom"
DENIED = ("AccessDenied", "403")


class Recovery(Stored):
    """The backup that a cluster is to begin from, and the settings that must fit it."""

    url: str
    service_cidr: str
    minor: int
    public_name: str | None = None  # if Keelson makes its record
    zone: str | None = None
    is_zone_private: bool = False


class Note(Stored):
    """What the bucket says of a recovery, from its start on."""

    url: str
    issuers: list[str]
    has_ended: bool = False
    services: list[dict[str, object]] = []  # deleted, and yet to be made again


class Unreadable(OperationFailed):
    """This identity may not read the backup or its keys, as a role for previews may not."""


@dataclass(frozen=True)
class Source:
    etag: str
    found: Examination


def read_note(bucket: Bucket) -> Note | None:
    document = bucket.read(records.RECOVERY)
    return Note.model_validate(document) if document else None


def is_open(connection: ClusterConnection) -> bool:
    """True if the cluster has never held data, and may therefore begin from a backup."""
    bucket = connection.bucket
    try:
        if bucket.read(records.COMPLETED) is not None:
            return False
        record, note = read_record(bucket, "main")[0], read_note(bucket)
    except ClientError as error:
        if error_code(error) == "NoSuchBucket":
            return True
        raise
    held = set(filter(None, held_generations(bucket).values()))
    if held or (note and note.has_ended):
        return False
    if note:  # a first try ended before etcd began
        return record is None or Generations(record, held).restore_under_way is not None
    has_backups = bucket.read(layout.CLUSTER_CONFIG) is not None and backups.backups(connection)
    return record is None and not has_backups


def check(connection: ClusterConnection, recovery: Recovery) -> Source:
    """Read the whole backup, and raise OperationFailed unless the cluster can begin from it."""
    source = _examined(connection, recovery.url)
    if misfits := list(_misfits(recovery, source.found)):
        raise OperationFailed("\n".join(misfits))
    return source


@cache
def _examined(connection: ClusterConnection, url: str) -> Source:
    name, key = split_url(url)
    bucket, folder = Bucket(connection.bucket.client, name), key.rpartition(layout.BACKUPS)[0]
    try:
        answer = bucket.client.get_object(Bucket=name, Key=key)
        offered = kept_keys.keys_beside(bucket, folder)
    except ClientError as error:
        if (code := error_code(error)) in DENIED:
            raise Unreadable(
                f"{PATH}: this identity may not read {url}, or list and read its bucket."
            ) from None
        if code in ("NoSuchKey", "NoSuchBucket"):
            listing = f"aws s3 ls s3://{name}/{folder}{layout.BACKUPS}"
            raise OperationFailed(
                f"{PATH}: {url} does not exist ({code}). `{listing}` lists backups."
            ) from None
        raise
    found = backups.examined(connection, url, answer, offered)
    if not found.is_whole:
        raise OperationFailed(f"{PATH}: {url} is cut short, damaged or no snapshot of etcd. Choose another.")
    if not found.issuers:
        raise OperationFailed(
            f"{PATH}: {url} is not from a Keelson cluster that had started. Choose another."
        )
    if lacking := found.lacks(offered):
        raise OperationFailed(
            f"{PATH}: no key beside {url} opens the Secrets under {', '.join(sorted(lacking))}. Copy "
            f"keys.json and {layout.KEPT_SECRETS_KEYS} from its backup bucket to s3://{name}/{folder}."
        )
    return Source(answer["ETag"], found)


def _misfits(recovery: Recovery, found: Examination) -> Iterator[str]:
    if found.service_ranges and recovery.service_cidr not in found.service_ranges:
        held = " or ".join(sorted(found.service_ranges))
        yield f"network.serviceCidr: the Services in {recovery.url} have addresses in {held}. Set it to that."
    minors = sorted(map(int, found.minors))
    if minors and recovery.minor - minors[-1] not in (0, 1):
        yield (
            f"kubernetesVersion: {recovery.url} is from Kubernetes 1.{minors[-1]}, whose data only that "
            "version and the next can take. Set one of those, and upgrade afterwards."
        )


def remains(connection: ClusterConnection, recovery: Recovery) -> list[str]:
    """Return the refusals for what another cluster, alive or dead, holds of this one's names."""
    names, found = connection.names, []
    left = [f"the bucket {names.bucket}"] if _bucket_exists(connection) else []
    tagged = [{"Name": f"tag:{layout.CLUSTER_TAG}", "Values": [names.cluster]}]
    left += [
        one["GroupId"]
        for one in connection.fleet.ec2.describe_security_groups(Filters=tagged)["SecurityGroups"]
    ]
    if left:
        found.append(
            f"clusterName: this region still has resources of a cluster {names.cluster}, such as "
            f"{left[0]}. It may be alive. Set another clusterName, or run `pulumi destroy` with its state."
        )
    if recovery.public_name and _has_record(connection, recovery):
        found.append(
            f"api.publicName: {recovery.public_name} has a record, which may lead to a live cluster. "
            "Set another name, or delete the record."
        )
    return found


def _bucket_exists(connection: ClusterConnection) -> bool:
    try:
        connection.bucket.names(layout.CONFIG)
    except ClientError as error:
        if error_code(error) == "NoSuchBucket":
            return False
        raise
    return True


def _has_record(connection: ClusterConnection, recovery: Recovery) -> bool:
    route53, name = connection.aws.client("route53"), f"{recovery.public_name}."
    return any(
        record["Name"] == name and record["Type"] in ("A", "CNAME")
        for zone in route53.list_hosted_zones_by_name(DNSName=recovery.zone)["HostedZones"]
        if (zone["Name"], zone["Config"]["PrivateZone"]) == (f"{recovery.zone}.", recovery.is_zone_private)
        for record in route53.list_resource_record_sets(HostedZoneId=zone["Id"], StartRecordName=name)[
            "ResourceRecordSets"
        ]
    )


def order(connection: ClusterConnection, recovery: Recovery, backup_bucket: str, founder: str) -> None:
    """Copy the backup and its keys, and write the record that has etcd's founder begin from it."""
    bucket, source = connection.bucket, check(connection, recovery)
    name, key = split_url(recovery.url)
    # An unusual name could sort after all later backups, and would then pass for the newest.
    snapshot = key.rpartition("/")[2] if backups.NAME.fullmatch(key.rpartition("/")[2]) else "0-recovered.db"
    bucket.write(records.RECOVERY, Note(url=recovery.url, issuers=sorted(source.found.issuers)).as_input())
    for inherited in source.found.keys:
        bucket.write(layout.INHERITED_KEYS + inherited.file_name, asdict(inherited))
    connection.say(f"Copying {recovery.url}")
    bucket.client.copy_object(
        Bucket=backup_bucket,
        Key=layout.BACKUPS + snapshot,
        CopySource={"Bucket": name, "Key": key},
        CopySourceIfMatch=source.etag,
        TaggingDirective="REPLACE",
    )
    record, version = read_record(bucket, "main")
    if record and (record.is_founded or not record.snapshot):
        raise OperationFailed(f"{PATH}: etcd was founded meanwhile, and its data is left as it is.")
    abandoned = (*record.abandoned, record.generation) if record else ()
    wanted = FoundingRecord(secrets.token_hex(8), founder, False, snapshot, abandoned=abandoned)
    if not swap_record(bucket, "main", wanted, version):
        raise OperationFailed(
            f"{PATH}: a member changed the record of etcd main meanwhile. Run `pulumi up` again."
        )
