"""Lists, takes and checks backups of the main etcd cluster. None of it needs the Kubernetes API."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from ..plan.quorum import Survey
from ..protocol import layout, requests
from ..protocol.bucket import Bucket
from .connection import ClusterConnection
from .errors import OperationFailed
from .snapshots import examine

BACKUP_SECONDS = 1500
CHUNK_BYTES = 32 << 20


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
        try:
            return connection.agents.ask(survey.machine(member), requests.BackUp(prune), BACKUP_SECONDS)
        except OperationFailed as failure:
            connection.say(str(failure))
            failures.append(str(failure))
    raise OperationFailed("\n".join(["No member of etcd main could take a backup.", *failures]))


def check(connection: ClusterConnection, backup: Backup, *, with_keys: bool = True) -> None:
    """Read the whole backup, and raise OperationFailed if it is damaged or the cluster can't decrypt it."""
    bucket, key = _bucket(connection), connection.bucket.text(layout.SECRETS_KEY)

    def chunks() -> Iterator[bytes]:
        body, done = bucket.client.get_object(Bucket=bucket.name, Key=layout.BACKUPS + backup.name)["Body"], 0
        while chunk := body.read(CHUNK_BYTES):
            done += len(chunk)
            connection.say(f"Checking {backup.name}: {done / 2**20:.0f} of {backup.size / 2**20:.0f} MiB")
            yield chunk

    found = examine(chunks(), base64.b64decode(key) if key else None)
    if not found.is_whole:
        raise OperationFailed(
            f"{backup.name} does not match its own checksum. Choose another from `keelson etcd list`."
        )
    if with_keys and not found.fits_key:
        raise OperationFailed(
            f"The Secrets in {backup.name} were not encrypted with the cluster's present key, so no API "
            "server could read them. Choose a newer backup, or pass --ignore-keys to restore it anyway."
        )


def _bucket(connection: ClusterConnection) -> Bucket:
    config = connection.bucket.read(layout.CLUSTER_CONFIG)
    if config is None:
        raise OperationFailed(
            f"The cluster's bucket has no {layout.CLUSTER_CONFIG}. `pulumi up --refresh` writes it again."
        )
    return Bucket(connection.bucket.client, config["backups"]["bucket"])
