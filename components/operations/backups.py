"""Lists, takes and checks backups of the main etcd cluster. None of it needs the Kubernetes API."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..plan.quorum import Survey
from ..protocol import keyring, layout, requests
from ..protocol.bucket import Bucket
from ..protocol.keyring import SecretsKey
from . import records
from .connection import ClusterConnection
from .errors import OperationFailed
from .snapshots import Examination, examine

BACKUP_SECONDS = 1500
CHUNK_BYTES = 32 << 20
NAME = re.compile(r"\d{8}T\d{6}Z\.db")


@dataclass(frozen=True)
class Backup:
    name: str
    taken: datetime
    size: int


def backups(connection: ClusterConnection) -> list[Backup]:
    """Return the backups, oldest first."""
    found = [
        Backup(entry["Key"].removeprefix(layout.BACKUPS), entry["LastModified"], entry["Size"])
        for entry in _bucket(connection).entries(layout.BACKUPS)
    ]
    return sorted(found, key=lambda backup: backup.name)


def find(connection: ClusterConnection, name: str | None) -> Backup:
    """Return the backup of this name, or the newest."""
    found = [backup for backup in backups(connection) if name in (None, backup.name)]
    if not found:
        raise OperationFailed(f"There is no backup{f' {name}' if name else ''}. See `keelson etcd list`.")
    return found[-1]


def back_up(connection: ClusterConnection, survey: Survey, *, prune: bool = True) -> str:
    """Have a healthy member take a backup, and return its name. If one can't, the next is asked."""
    members, failures = sorted(survey.etcd("main").healthy), []
    if not members:
        raise OperationFailed("No member of etcd main has a quorum, so no backup can be taken.")
    for member in members:
        connection.say(f"{member}: taking a backup, for up to {BACKUP_SECONDS // 60} minutes")
        try:
            return connection.agents.ask(survey.machine(member), requests.BackUp(prune), BACKUP_SECONDS)
        except OperationFailed as failure:
            connection.say(str(failure))
            failures.append(str(failure))
    raise OperationFailed("\n".join(["No member of etcd main could take a backup.", *failures]))


def check(connection: ClusterConnection, backup: Backup, *, with_keys: bool = True) -> None:
    """Read the whole backup, and raise OperationFailed if it is damaged or not one of this cluster's."""
    bucket, keys = _bucket(connection), keyring.secrets_keys(connection.bucket)
    answer = bucket.client.get_object(Bucket=bucket.name, Key=layout.BACKUPS + backup.name)
    found = examined(connection, backup.name, answer, keys)
    if not found.is_whole:
        raise OperationFailed(
            f"{backup.name} does not match its own checksum. Choose another from `keelson etcd list`."
        )
    if with_keys and found.lacks(keys):
        raise OperationFailed(
            f"The Secrets in {backup.name} were not encrypted with a key of this cluster, so no API "
            "server could read them. Choose a newer backup, or pass --ignore-keys to restore it anyway."
        )
    inherited = (connection.bucket.read(records.RECOVERY) or {}).get("issuers", [])
    if with_keys and found.issuers and found.issuers.isdisjoint([connection.names.issuer, *inherited]):
        raise OperationFailed(
            f"{backup.name} is from another cluster, whose issuer is {min(found.issuers)}. Found a new "
            "cluster from it with `restoreFrom`, or pass --ignore-keys to restore it here anyway."
        )


def examined(
    connection: ClusterConnection, name: str, answer: dict[str, Any], keys: Collection[SecretsKey]
) -> Examination:
    """Examine the body of S3's answer, and show the progress."""

    def chunks() -> Iterator[bytes]:
        done, size = 0, answer["ContentLength"]
        while chunk := answer["Body"].read(CHUNK_BYTES):
            done += len(chunk)
            connection.say(f"Checking {name}: {done / 2**20:.0f} of {size / 2**20:.0f} MiB")
            yield chunk

    return examine(chunks(), keys)


def _bucket(connection: ClusterConnection) -> Bucket:
    config = connection.bucket.read(layout.CLUSTER_CONFIG)
    if config is None:
        raise OperationFailed(
            f"The cluster's bucket has no {layout.CLUSTER_CONFIG}. `pulumi up --refresh` writes it again."
        )
    return Bucket(connection.bucket.client, config["backups"]["bucket"])
