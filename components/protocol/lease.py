"""Lets one operator at a time change a cluster, by a record in its bucket that the holder keeps renewing.

No two clocks are compared. A holder is taken for dead when its record has not changed for a lease period on
the waiter's own clock, and a holder makes no change once most of a period has passed on its own.
"""

import getpass
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from . import layout
from .bucket import Bucket
from .errors import Failure

PERIOD_SECONDS = 45
TRUSTED_SECONDS = 25  # the rest of the period is for a call that is on its way
RENEWAL_SECONDS = 5


class LeaseRefused(Failure):
    """Another operator holds the lease, or has taken it over."""


class Lease:
    def __init__(
        self, bucket: Bucket, say: Callable[[str], None], on_taken: Callable[[], None] = lambda: None
    ) -> None:
        self._bucket, self._say, self._on_taken = bucket, say, on_taken
        self._lock = threading.RLock()
        self._users = 0  # the rolls of one `pulumi up` run side by side, and share the lease
        self._record: dict[str, Any] = {}
        self._renewed = (0.0, 0.0)
        self._released = threading.Event()

    @property
    def is_held(self) -> bool:
        return self._users > 0

    @contextmanager
    def hold(self, purpose: str) -> Iterator[None]:
        """Hold the lease for the length of the block. `purpose` tells a second operator what is running."""
        with self._lock:
            if not self._users:
                self._take(purpose)
                self._released = threading.Event()
                threading.Thread(target=self._keep, args=(self._released,), daemon=True).start()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._release()

    def check(self) -> None:
        """Raise LeaseRefused if the lease is held but can't be relied on. Call it before each change."""
        # The monotonic clock stands still while a laptop sleeps, and the other one can be set back.
        age = max(now - then for now, then in zip(_now(), self._renewed, strict=True))
        if self.is_held and age > TRUSTED_SECONDS:
            self.renew()

    def renew(self) -> None:
        with self._lock:
            found, version = self._bucket.read_with_version(layout.LEASE)
            if not (self._is_ours(found) and self._write(version, renewals=self._record["renewals"] + 1)):
                self._renewed = (0.0, 0.0)
                raise LeaseRefused(
                    "This run lost its lease on the cluster, and has stopped. Another operator may have "
                    "taken over: run the command again when that one has ended."
                )

    def _take(self, purpose: str) -> None:
        self._record = {"id": secrets.token_hex(8), "holder": f"{purpose}, {_this_process()}", "renewals": 0}
        started = time.monotonic()
        found, first = self._bucket.read_with_version(layout.LEASE)
        version, has_said = first, False
        while True:
            holder = (found or {}).get("holder")
            is_over = time.monotonic() - started > PERIOD_SECONDS
            if (not holder or (is_over and version == first)) and self._write(version):
                self._on_taken()
                return
            if is_over:
                raise LeaseRefused(
                    f"Another operator is changing this cluster: {holder or 'it has just begun'}. Waited "
                    f"{PERIOD_SECONDS} s for it. Run the command again when that one has ended."
                )
            if holder and not has_said:
                self._say(
                    f"Waiting up to {PERIOD_SECONDS} s for the cluster's lease, which is held by {holder}"
                )
                # The period counts from a read of this holder's record.
                started, first, has_said = time.monotonic(), version, True
            time.sleep(1)
            found, version = self._bucket.read_with_version(layout.LEASE)

    def _keep(self, released: threading.Event) -> None:
        while not released.wait(RENEWAL_SECONDS):
            with self._lock, suppress(Exception):  # `check` tries again, and reports it
                if not released.is_set():
                    self.renew()

    def _release(self) -> None:
        self._released.set()
        with suppress(Exception):  # the lease then runs out by itself
            found, version = self._bucket.read_with_version(layout.LEASE)
            if self._is_ours(found):
                self._write(version, holder=None)

    def _is_ours(self, found: dict[str, Any] | None) -> bool:
        return found is not None and found.get("id") == self._record["id"]

    def _write(self, version: str | None, **changes: object) -> bool:
        began, record = _now(), self._record | changes
        # If the reply to a write is lost, the SDK's second try is refused because of the first.
        if not (
            self._bucket.swap(layout.LEASE, record, version) or self._bucket.read(layout.LEASE) == record
        ):
            return False
        self._record, self._renewed = record, began
        return True


class FencedBucket(Bucket):
    """A bucket that refuses every change once the operator has lost its lease."""

    def __init__(self, client: Any, name: str, check_lease: Callable[[], None]) -> None:
        super().__init__(client, name)
        self._check_lease = check_lease

    def write(self, key: str, document: object) -> None:
        self._check_lease()
        super().write(key, document)

    def swap(self, key: str, document: object, version: str | None) -> bool:
        self._check_lease()
        return super().swap(key, document, version)

    def delete(self, key: str) -> None:
        self._check_lease()
        super().delete(key)


def _now() -> tuple[float, float]:
    return time.monotonic(), time.time()


def _this_process() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container may run as a user that has no name
        user = "an unnamed user"
    return f"run by {user} on {socket.gethostname()} as process {os.getpid()}"
