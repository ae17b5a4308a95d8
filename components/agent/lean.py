"""A booted worker's agent replaces itself with a process that holds none of the boot's libraries."""

import json
import os
import sys
from dataclasses import asdict
from typing import Any

from ..protocol.settings import Settings
from . import kube, plain_s3
from .machine import Machine
from .metadata import Identity
from .system import ARCHIVE, STATE, run, write
from .upkeep import Duty

COMMAND = "upkeep"
EXPIRY_COMMAND = "expiry"
HANDOVER = STATE / "handover.json"


class LeanMachine(Machine):
    def __init__(self, settings: Settings) -> None:
        """Carries on where the boot's process left off."""
        known = json.loads(HANDOVER.read_text())
        super().__init__(settings, Identity(**known["identity"]))
        self.cluster, self.group, self.status = known["cluster"], known["group"], known["status"]
        self.has_news = known["has_news"]
        self._certificates = _current_certificates()

    def earliest_expiry(self) -> str | None:
        """A child reads the certificates, and only after the kubelet has renewed one."""
        current, expiry = _current_certificates(), self.status.get("expires")
        if current != self._certificates:
            expiry = json.loads(run(sys.executable, ARCHIVE, EXPIRY_COMMAND))
            self._certificates = current
        return expiry

    def _client(self, service: str) -> Any:
        return plain_s3.Client(self.settings.region) if service == "s3" else super()._client(service)


def hand_over(machine: Machine, duties: list[Duty]) -> None:
    """Does not return. After a crash or a reboot systemd starts the whole agent, which ends up here again."""
    for duty in duties:
        duty.running.acquire()
    known = {name: getattr(machine, name) for name in ("cluster", "group", "status", "has_news")}
    write(HANDOVER, json.dumps(known | {"identity": asdict(machine.identity)}))
    os.execv(sys.executable, [sys.executable, str(ARCHIVE), COMMAND])


def _current_certificates() -> list[str]:
    return sorted(link.resolve().name for link in kube.KUBELET_PKI.glob("*-current.pem"))
