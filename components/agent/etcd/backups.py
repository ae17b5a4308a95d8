"""Takes and restores snapshots of the main etcd cluster, which are kept in the backup bucket."""

import hashlib
import json
import shutil
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ...protocol import layout
from ...protocol.bucket import Bucket, error_code, split_url
from ...protocol.errors import Failure
from ..machine import Machine
from ..system import BIN, STATE, run, scratch, write
from . import etcdctl

# A restore moves the revision to the clock times this rate, which no cluster's writes keep up with. So
# it is past every revision that a watcher has seen, also after an earlier restore.
REVISIONS_PER_SECOND = 10_000
DIGEST_BYTES = hashlib.sha256().digest_size

LAST_COPIED = STATE / "last-copied"

_taking = threading.Lock()


def backup_bucket(machine: Machine) -> Bucket:
    return Bucket(machine.bucket.client, machine.cluster["backups"]["bucket"])


def verify(snapshot: Path) -> None:
    """Check a snapshot against the SHA-256 that etcd appends to it."""
    remaining, digest = snapshot.stat().st_size - DIGEST_BYTES, hashlib.sha256()
    with snapshot.open("rb") as file:
        while remaining > 0:
            chunk = file.read(min(remaining, 1 << 20))
            digest.update(chunk)
            remaining -= len(chunk)
        if file.read() != digest.digest():
            raise Failure("the snapshot does not match its own checksum")


def take(machine: Machine, prune: bool = True) -> str:
    """Save, prove and upload a snapshot, and return its name. With `prune`, delete those past the limit."""
    bucket, snapshot, client = backup_bucket(machine), STATE / "backup.db", etcdctl.Client("main")
    with _taking:
        try:
            client.check_quorum()  # a member that is cut off would give an old state
            name = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}.db"
            STATE.mkdir(exist_ok=True)
            client.call("snapshot", "save", str(snapshot), seconds=600)
            verify(snapshot)
            with scratch(STATE) as folder:  # only a restore shows that it can be restored
                run(
                    BIN / "etcdutl", "snapshot", "restore", snapshot, f"--data-dir={folder}/data", timeout=600
                )
            with snapshot.open("rb") as file:
                bucket.client.put_object(Bucket=bucket.name, Key=layout.BACKUPS + name, Body=file)
            with suppress(Exception):  # `copy_if_missing` tries again, and reports why it can't
                _copy(machine, name, snapshot)
        finally:
            snapshot.unlink(missing_ok=True)
    if prune:
        for old in sorted(bucket.names(layout.BACKUPS))[: -machine.cluster["backups"]["keep"]]:
            bucket.delete(layout.BACKUPS + old)
    return name


def take_if_due(machine: Machine) -> None:
    """Take a backup if the last is too old. Only the leader does, so that there is one per interval."""
    if not etcdctl.Client("main").is_leader():
        return
    times = [entry["LastModified"] for entry in backup_bucket(machine).entries(layout.BACKUPS)]
    interval = timedelta(minutes=machine.cluster["backups"]["intervalMinutes"])
    if not times or datetime.now(UTC) - max(times) >= interval:
        take(machine)


def copy_if_missing(machine: Machine) -> None:
    """On the leader, put the last backup in `backups.copyTo`, unless this machine has seen it there."""
    if "copyTo" not in machine.cluster["backups"] or not etcdctl.Client("main").is_leader():
        return
    with _taking:
        name = max(backup_bucket(machine).names(layout.BACKUPS), default=None)
        if name and not (LAST_COPIED.exists() and LAST_COPIED.read_text() == _copy_url(machine, name)):
            with scratch(STATE) as folder:
                _download(machine, name, folder / name)
                verify(folder / name)
                _copy(machine, name, folder / name)


def _copy_url(machine: Machine, name: str) -> str:
    return f"{machine.cluster['backups']['copyTo']}/{layout.BACKUPS}{name}"


def _copy(machine: Machine, name: str, snapshot: Path) -> None:
    """Upload a second copy. It overwrites nothing: the role may not, and another cluster may share it."""
    if "copyTo" not in machine.cluster["backups"]:
        return
    bucket, key = split_url(url := _copy_url(machine, name))
    try:
        with snapshot.open("rb") as file:
            machine.bucket.client.put_object(Bucket=bucket, Key=key, Body=file, IfNoneMatch="*")
    except Exception as error:
        if error_code(error) != "PreconditionFailed":
            raise Failure(f"{url}: {error}") from None
    write(LAST_COPIED, url)


def _download(machine: Machine, name: str, snapshot: Path) -> None:
    bucket = backup_bucket(machine)
    with snapshot.open("wb") as file:
        body = bucket.client.get_object(Bucket=bucket.name, Key=layout.BACKUPS + name)["Body"]
        shutil.copyfileobj(body, file)


def restore(machine: Machine, name: str, draft: Path, member: str, peer_url: str, token: str) -> None:
    """Restore a backup into the folder `draft`, as a cluster of one member."""
    snapshot = STATE / "restore.db"
    STATE.mkdir(exist_ok=True)
    _download(machine, name, snapshot)
    status = json.loads(run(BIN / "etcdutl", "snapshot", "status", "--write-out=json", snapshot, timeout=600))
    bump = int(time.time() * REVISIONS_PER_SECOND) - status["revision"]
    shutil.rmtree(draft, ignore_errors=True)
    run(
        *(BIN / "etcdutl", "snapshot", "restore", snapshot),
        f"--data-dir={draft}",
        f"--name={member}",
        f"--initial-cluster={member}={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster-token={token}",
        f"--bump-revision={bump}",
        "--mark-compacted",
        timeout=1800,
    )
    snapshot.unlink()
