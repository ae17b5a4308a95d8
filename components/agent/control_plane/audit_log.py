"""Uploads what the API server has added to its audit log, so that the log outlives this machine."""

import gzip
import hashlib
import json
import os
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from ...protocol import layout
from ..etcd.backups import backup_bucket
from ..machine import Machine
from ..system import STATE, write

FOLDER = Path(layout.AUDIT_LOG_FOLDER)
UPLOADED = STATE / "audit-uploaded.json"  # how many bytes of each file, by its name here
PIECE_BYTES = 32 << 20

_uploading = threading.Lock()


def upload(machine: Machine) -> None:
    if not machine.cluster.get("keepsAuditLog"):
        return
    with _uploading:
        before = json.loads(UPLOADED.read_text()) if UPLOADED.exists() else {}
        now: dict[str, int] = {}
        for path in sorted(FOLDER.glob("audit*.log")):  # a full file is renamed, and sorts first
            with path.open("rb") as file:
                if name := _name_of(file):
                    now[name] = file.seek(before.get(name, 0), os.SEEK_SET)
                    while piece := _whole_lines(file):
                        _put(machine, f"{name}-{now[name]:012}", piece)
                        now[name] += len(piece)
                        write(UPLOADED, json.dumps(before | now))
        write(UPLOADED, json.dumps(now))


def _name_of(file: BinaryIO) -> str | None:
    """Name a file by its first event, which stays the same when the API server renames it."""
    line = file.readline()
    return hashlib.sha256(line).hexdigest()[:12] if line.endswith(b"\n") else None


def _whole_lines(file: BinaryIO) -> bytes:
    lines = file.readlines(PIECE_BYTES)
    if lines and not lines[-1].endswith(b"\n"):  # it is being written
        file.seek(-len(lines.pop()), os.SEEK_CUR)
    return b"".join(lines)


def _put(machine: Machine, name: str, piece: bytes) -> None:
    source, bucket = f"{machine.settings.group}-{machine.identity.instance_id}", backup_bucket(machine)
    key = f"{layout.AUDIT_LOGS}{datetime.now(UTC):%Y/%m/%d/%H%M%S}-{source}-{name}.log.gz"
    bucket.client.put_object(Bucket=bucket.name, Key=key, Body=gzip.compress(piece, 5))
