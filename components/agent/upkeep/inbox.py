"""Finds the requests that operators have left for this machine, each under a key of its own."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ...protocol import layout
from ..machine import Machine
from ..system import STATE, write

SEEN = STATE / "requests"


@dataclass(frozen=True)
class Letter:
    id: str
    sent: datetime  # by S3's clock, so that the operator's doesn't matter


class Inbox:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._prefix = layout.inbox(machine.identity.instance_id)
        self._last_ring: object = None

    def collect(self) -> list[Letter]:
        """Return the new requests, oldest first. None is returned twice, even after a restart or a reboot."""
        bucket = self._machine.bucket
        # A list costs twelve times as much as a read, so the inbox is listed only when the doorbell changes.
        ring = bucket.read(layout.doorbell(self._machine.identity.instance_id))
        if ring == self._last_ring:
            return []
        listed = {e["Key"].rpartition("/")[2]: e["LastModified"] for e in bucket.entries(self._prefix)}
        for note in SEEN.glob("*"):
            if note.name not in listed:
                note.unlink()
        new = [Letter(name, sent) for name, sent in listed.items() if write(SEEN / name, "")]
        self._last_ring = ring
        return sorted(new, key=lambda letter: letter.sent)

    def open(self, letter: Letter) -> dict[str, Any] | None:
        """Return the request's document, or None if it has been withdrawn or is past its deadline."""
        document: dict[str, Any] | None = self._machine.bucket.read(self._prefix + letter.id)
        age = (datetime.now(UTC) - letter.sent).total_seconds()
        return document if document and age <= document["seconds"] else None
