"""Hears from and speaks to machines' agents through the bucket: no SSH, and no API server."""

import secrets
import time
from typing import Any

from ..protocol import layout
from ..protocol.bucket import Bucket
from ..protocol.instances import Instance
from .batches import in_parallel
from .errors import OperationFailed


def _is_status(status: dict[str, Any]) -> bool:
    texts = [status.get("phase"), status.get("step") or "", status.get("expires") or ""]
    match status.get("failure"):
        case {"message": message, "log": [*lines], "hopeless": bool()}:
            texts += [message or None, status.get("step"), *lines]
        case failure if failure:
            return False
    return all(isinstance(text, str) for text in texts)


class Agents:
    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        self._role_ids: dict[str, str] = {}

    def status(self, machine: Instance) -> dict[str, Any]:
        """Empty until the agent has reported. A machine that writes nonsense must stay replaceable."""
        status = self._report(machine, "status")
        return status if _is_status(status) else {}

    def ask(self, machine: Instance, action: str, seconds: float = 60, /, **arguments: object) -> Any:
        request_id, key = secrets.token_hex(8), layout.request(machine.id)
        self.bucket.write(key, {"id": request_id, "action": action, "arguments": arguments})
        deadline = time.monotonic() + seconds
        try:
            while (answer := self._report(machine, "answer")).get("id") != request_id:
                if time.monotonic() > deadline:
                    raise OperationFailed(
                        f"Waited {seconds:.0f} s for {machine} to answer the request {action!r}."
                    )
                time.sleep(0.4)
        finally:
            self.bucket.delete(key)  # or a machine that comes back later would still carry it out
        if "error" in answer:
            raise OperationFailed(f"{machine} could not carry out {action!r}: {answer['error']}")
        return answer["result"]

    def inspect(self, machines: list[Instance]) -> dict[Instance, dict[str, Any]]:
        """Leaves out the machines that don't answer."""

        def ask(machine: Instance) -> dict[str, Any] | None:
            try:
                return dict(self.ask(machine, "inspect", 25)) if self.status(machine) else None
            except OperationFailed:
                return None

        answers = zip(machines, in_parallel(ask, machines), strict=True)
        return {machine: answer for machine, answer in answers if answer is not None}

    def _report(self, machine: Instance, kind: str) -> dict[str, Any]:
        if machine.group not in self._role_ids:
            config = self.bucket.read(layout.group_config(machine.group))
            if config is None:
                return {}
            self._role_ids[machine.group] = config["roleId"]
        try:
            report = self.bucket.read(layout.report(self._role_ids[machine.group], machine.id, kind))
        except (ValueError, RecursionError):
            return {}
        return report if isinstance(report, dict) else {}
