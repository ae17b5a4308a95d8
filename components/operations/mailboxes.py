"""The two ways to leave a request for an agent: under its own key, or in version 1's one slot."""

import time
from typing import Any

from ..protocol import layout
from ..protocol.bucket import Bucket

UNDER_LEASE = "leased-"  # begins the id of a request from the lease's holder


class OwnKey:
    """A request and its answer have keys of their own, so no operator disturbs another."""

    def __init__(self, bucket: Bucket, role_id: str, instance_id: str, request_id: str) -> None:
        self._bucket, self._instance_id = bucket, instance_id
        self._key = layout.inbox(instance_id) + request_id
        self.answer_key = layout.answer(role_id, instance_id, request_id)

    def post(self, document: dict[str, Any], seconds: float) -> bool:
        self._bucket.write(self._key, document | {"seconds": seconds})
        self._bucket.write(layout.doorbell(self._instance_id), document["id"])
        return True

    def clear(self) -> None:
        self._bucket.delete(self._key)
        self._bucket.delete(self.answer_key)


class SingleSlot:
    """Version 1's agents read one key. The lease's holder takes it at once; others wait until it is free."""

    def __init__(self, bucket: Bucket, role_id: str, instance_id: str, request_id: str) -> None:
        self._bucket, self._id = bucket, request_id
        self._key = layout.request(instance_id)
        self.answer_key = layout.report(role_id, instance_id, "answer")

    def post(self, document: dict[str, Any], seconds: float) -> bool:
        """Return False if the slot is taken."""
        document = document | {"until": time.time() + seconds}
        if self._id.startswith(UNDER_LEASE):
            self._bucket.write(self._key, document)
            return True
        found, version = self._bucket.read_with_version(self._key)
        if found and found.get("id") == self._id:
            return True
        is_free = not found or found.get("until", 0) < time.time()
        return is_free and self._bucket.swap(self._key, document, version)

    def clear(self) -> None:
        found, version = self._bucket.read_with_version(self._key)
        if found and found.get("id") == self._id:
            self._bucket.swap(self._key, {}, version)  # a delete could hit a request that came meanwhile


def withdraw_leased_requests(bucket: Bucket) -> None:
    """Delete what an earlier holder of the lease asked, so that no agent carries it out late."""
    for name in bucket.names(layout.REQUESTS):
        key = layout.REQUESTS + name
        is_slot = name.endswith(".json")
        request_id = (bucket.read(key) or {}).get("id", "") if is_slot else name.rpartition("/")[2]
        if request_id.startswith(UNDER_LEASE):
            bucket.delete(key)
