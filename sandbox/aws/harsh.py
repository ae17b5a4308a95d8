"""AWS at its worst, by seed: throttling, lost replies, stale reads, and machines that are slow to let go.

The nth call of an operation meets the same fate with the same seed, whatever else is called meanwhile.
"""

import time
from collections import Counter, deque
from collections.abc import Callable
from random import Random
from typing import Any

from werkzeug.wrappers import Response

from . import refusal
from .call import Call

THROTTLED, THROTTLED_BY_S3, REPLY_LOST, STALE = 0.05, 0.01, 0.05, 0.15  # shares of the calls
STALE_SECONDS = 10
SHUTDOWN_SECONDS = (2, 20)  # an instance keeps its interface and volumes for so long
DETACH_SECONDS = (0, 10)  # and each volume stays in use for so much longer
UNBLOCK_SECONDS = (1, 5)  # a bucket's public-access block still holds for so long after it is lifted
EVENTUALLY_CONSISTENT = ("ec2", "autoscaling")  # S3's reads are never stale
READS = ("Describe", "Get", "Head", "List")


class Harsh:
    def __init__(self, seed: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._seed, self._clock = seed, clock
        self._draws: Counter[str] = Counter()
        self._answers: deque[tuple[float, object, Response]] = deque()
        self._free_at: dict[str, float] = {}  # by the id of an instance, a volume or a bucket
        self.dealt: Counter[str] = Counter()

    def admit(self, call: Call, operation: str) -> None:
        """Raise a `Refusal` if the call is throttled, or comes too soon after a change."""
        if self._strikes(
            "throttled calls", operation, THROTTLED_BY_S3 if call.service == "s3" else THROTTLED
        ):
            raise refusal.throttled(call.service)
        bucket = call.request.path
        if operation == "PutPublicAccessBlock":
            self._free_at[bucket] = self._clock() + self._random("unblock").uniform(*UNBLOCK_SECONDS)
        if operation == "PutBucketPolicy" and self._clock() < self._free_at.get(bucket, 0):
            self.dealt["policies refused by a lifted block"] += 1
            raise refusal.denied("s3", "Public policies are blocked by the BlockPublicPolicy setting.")
        volume = (
            call.request.values.get("VolumeId") if operation in ("AttachVolume", "DeleteVolume") else None
        )
        if volume and self._clock() < self._free_at.get(volume, 0):
            self.dealt["calls refused by a detaching volume"] += 1
            raise refusal.Refusal(400, "VolumeInUse", f"{volume} is already attached to an instance")

    def loses_reply(self, call: Call, operation: str) -> bool:
        """True if a change that has been made is answered with an error, so that the SDK sends it again.

        The AWS provider loses only what AWS lets it repeat. A second CreateVpc would make a second VPC,
        and no Pulumi program can prevent that.
        """
        is_provider = "aws-sdk-go" in call.request.headers.get("User-Agent", "")
        if operation.startswith(READS) or (is_provider and not (has_token(call) or operation == "PutObject")):
            return False
        return self._strikes("lost replies", operation, REPLY_LOST)

    def perhaps_stale(self, call: Call, operation: str, fresh: Response) -> Response:
        """Return this answer, or the oldest that the same question got in the last STALE_SECONDS."""
        if not (call.service in EVENTUALLY_CONSISTENT and operation.startswith("Describe")):
            return fresh
        now, question = self._clock(), (call.region, call.request.get_data())
        self._answers.append((now, question, fresh))
        while self._answers[0][0] < now - STALE_SECONDS:
            self._answers.popleft()
        oldest = next(answer for _, asked, answer in self._answers if asked == question)
        return oldest if oldest is not fresh and self._strikes("stale reads", operation, STALE) else fresh

    def has_shut_down(self, instance: Any) -> bool:
        """True once an instance that is shutting down lets go of what it holds."""
        if instance.id not in self._free_at:
            self.dealt["slow shutdowns"] += 1
            ends = self._free_at[instance.id] = self._clock() + self._random("end").uniform(*SHUTDOWN_SECONDS)
            for disk in instance.block_device_mapping.values():
                self._free_at[disk.volume_id] = ends + self._random("detach").uniform(*DETACH_SECONDS)
        return self._clock() >= self._free_at[instance.id]

    def _strikes(self, trouble: str, operation: str, share: float) -> bool:
        if strikes := self._random(f"{trouble} {operation}").random() < share:
            self.dealt[trouble] += 1
        return strikes

    def _random(self, subject: str) -> Random:
        self._draws[subject] += 1
        return Random(f"{self._seed} {subject} {self._draws[subject]}")


def has_token(call: Call) -> bool:
    """True if AWS would answer a repeat of this call without making the change again."""
    return call.service == "ec2" and "ClientToken" in call.request.values
