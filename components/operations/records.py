"""What operations note in the bucket, so that the next run knows how the last one ended."""

import threading
from typing import Any

from ..protocol import layout
from ..protocol.bucket import Bucket

COMPLETED = "state/completed.json"  # the settings of the last change that ended with a healthy cluster
CONTROL_PLANE_ROLL = "state/control-plane-roll.json"
RESTORE = "state/restore.json"  # a restore that has not ended
NODE_ROLL = f"{layout.NODE_ROLLS}.json"
SECRETS = "state/secrets.json"  # how Secrets should be stored, and how far their rewriting has got
SECRETS_KEY = "state/secrets-key.json"  # the same, for a rotation of their key
ROTATED = "state/rotated.json"  # the keys with which the last rotation ended
RECOVERY = "state/recovery.json"  # the backup that the cluster began from


def added_group_roll(group: str) -> str:
    return f"{layout.NODE_ROLLS}-{group}.json"


class RollNotes:
    """A record in the bucket of each group's values from before a roll, kept until a roll succeeds."""

    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket, self._key = bucket, key
        self._saving = threading.Lock()  # groups that roll at once share the record
        self._save(bucket.read(key) or {})

    def recall(self, group: str, **values: Any) -> dict[str, Any]:
        """Record these values, unless an interrupted roll has recorded its own. Return the record."""
        return self.note(group, **values | self.groups.get(group, {}))

    def note(self, group: str, **values: Any) -> dict[str, Any]:
        with self._saving:
            if (noted := self.groups.get(group, {}) | values) != self.groups.get(group):
                self._save(self.groups | {group: noted})
        return noted

    def forget(self, group: str) -> None:
        with self._saving:
            if group in self.groups:
                self._save({name: noted for name, noted in self.groups.items() if name != group})

    def close(self) -> None:
        self._bucket.delete(self._key)

    def _save(self, groups: dict[str, dict[str, Any]]) -> None:
        self._bucket.write(self._key, groups)
        self.groups = groups  # only now, or a write that failed would never be made again
