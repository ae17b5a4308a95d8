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
from .batches import in_parallel
from .errors import OperationFailed

T = TypeVar("T")


class Agents:
    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        self._role_ids: dict[str, str] = {}

    def status(self, machine: Instance) -> Status | None:
        """Return the machine's status, or None if its agent has not reported one that can be read."""
        return self._report(machine, "status", Status.from_document)

    def ask(self, machine: Instance, request: Request[T], seconds: float = 60) -> T:
        """Send a request to the machine's agent, and wait up to `seconds` for its result."""
        request_id, key, action = secrets.token_hex(8), layout.request(machine.id), request.action
        self.bucket.write(key, request.to_document(request_id))
        deadline = time.monotonic() + seconds
        try:
            while True:
                answer = self._report(machine, "answer", Answer.from_document)
                if answer and answer.id == request_id:
                    break
                if time.monotonic() > deadline:
                    raise OperationFailed(
                        f"Waited {seconds:.0f} s for {machine} to answer the request {action!r}."
                    )
                time.sleep(0.4)
        finally:
            self.bucket.delete(key)  # or a machine that comes back later would still carry it out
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

    def _report(self, machine: Instance, kind: layout.ReportKind, read: Callable[[object], T]) -> T | None:
        if machine.group not in self._role_ids:
            config = self.bucket.read(layout.group_config(machine.group))
            if config is None:
                return None
            self._role_ids[machine.group] = config["roleId"]
        try:
            return read(self.bucket.read(layout.report(self._role_ids[machine.group], machine.id, kind)))
        except (ValueError, RecursionError):  # a machine that writes nonsense must stay replaceable
            return None
