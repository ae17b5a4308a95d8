"""Reads agents' statuses and sends them requests, through the bucket, which works with the API down."""

import secrets
import time
from collections.abc import Callable
from typing import TypeVar

from ..protocol import layout
from ..protocol.bucket import Bucket
from ..protocol.documents import MalformedDocument
from ..protocol.inspection import Inspection
from ..protocol.instances import Instance
from ..protocol.requests import Answer, Inspect, Request
from ..protocol.status import Status
from ..protocol.version import UNREPORTED_VERSION
from .batches import in_parallel
from .errors import OperationFailed, Unanswered
from .mailboxes import UNDER_LEASE, OwnKey, SingleSlot

T = TypeVar("T")


class Agents:
    def __init__(self, bucket: Bucket, holds_lease: Callable[[], bool] = bool) -> None:
        self.bucket, self._holds_lease = bucket, holds_lease
        self._role_ids: dict[str, str] = {}

    def status(self, machine: Instance) -> Status | None:
        """Return the machine's status, or None if its agent has not reported one that can be read."""
        role_id = self._role_id(machine)
        return (
            self._read(layout.report(role_id, machine.id, "status"), Status.from_document)
            if role_id
            else None
        )

    def ask(
        self,
        machine: Instance,
        request: Request[T],
        seconds: float = 60,
        once_posted: Callable[[], None] | None = None,
    ) -> T:
        """Send a request to the machine's agent, and wait up to `seconds` for its result."""
        request_id = (UNDER_LEASE if self._holds_lease() else "") + secrets.token_hex(8)
        status, role_id, action = self.status(machine), self._role_id(machine), request.action
        if role_id is None:
            raise OperationFailed(f"The bucket has no settings for {machine}, so its agent can't be asked.")
        kind = OwnKey if status and status.protocol > UNREPORTED_VERSION else SingleSlot
        mailbox = kind(self.bucket, role_id, machine.id, request_id)
        document, deadline, is_posted = request.to_document(request_id), time.monotonic() + seconds, False
        try:
            while True:
                if not is_posted and (is_posted := mailbox.post(document, seconds)) and once_posted:
                    once_posted()
                answer = self._read(mailbox.answer_key, Answer.from_document)
                if answer and answer.id == request_id:
                    break
                if time.monotonic() > deadline:
                    raise Unanswered(
                        f"Waited {seconds:.0f} s for {machine} to answer the request {action!r}."
                    )
                time.sleep(0.4)
        finally:
            mailbox.clear()  # or a machine that comes back later might still carry it out
        if answer.error is not None:
            raise OperationFailed(f"{machine} could not carry out {action!r}: {answer.error}")
        try:
            return request.read_result(answer.result)
        except MalformedDocument as error:
            raise OperationFailed(f"The answer of {machine} to {action!r} can't be read: {error}") from None

    def inspect(self, machines: list[Instance]) -> dict[Instance, Inspection]:
        """Have each machine check its etcd members and API server. Those that don't answer are left out."""

        def ask(machine: Instance) -> Inspection | None:
            try:
                return self.ask(machine, Inspect(), 25) if self.status(machine) else None
            except OperationFailed:
                return None

        answers = zip(machines, in_parallel(ask, machines), strict=True)
        return {machine: answer for machine, answer in answers if answer is not None}

    def _role_id(self, machine: Instance) -> str | None:
        if machine.group not in self._role_ids:
            config = self.bucket.read(layout.group_config(machine.group))
            if config is None:
                return None
            self._role_ids[machine.group] = config["roleId"]
        return self._role_ids[machine.group]

    def _read(self, key: str, parse: Callable[[object], T]) -> T | None:
        try:
            return parse(self.bucket.read(key))
        except (ValueError, RecursionError):  # a machine that writes nonsense must stay replaceable
            return None
