"""Brings the operator's requests to a worker, which watches its Node instead of polling the bucket.

The Node's annotation only rings. The request itself is in the bucket, where no node can write it.
"""

import threading
from contextlib import suppress

from ...protocol import layout, nodes
from ...protocol.kube_api import ApiFailure
from .. import kube
from ..boot import kubelet
from ..machine import Machine
from . import commands
from .inbox import Inbox

WATCH_SECONDS = 240


class Doorbell:
    def __init__(self) -> None:
        self._last_ring: str | None = None
        self._collecting = threading.Lock()

    def listen(self, machine: Machine) -> None:
        """Keep the Node registered, answer any new request, and wait for the Node to change."""
        api, query = kube.as_kubelet(), f"/api/v1/nodes?fieldSelector=metadata.name%3D{machine.node_name}"
        listed = api.get(f"{query}&resourceVersion=0")
        own = [node for node in listed["items"] if nodes.instance_id(node) == machine.identity.instance_id]
        if not own:
            kubelet.ensure_registered(machine)
            return
        if (ring := own[0]["metadata"].get("annotations", {}).get(layout.RING)) != self._last_ring:
            self._answer(machine)
            self._last_ring = ring
        with suppress(ApiFailure):  # an API server that stops ends its watches
            api.next_event(query, listed["metadata"]["resourceVersion"], WATCH_SECONDS)

    def poll_if_unwell(self, machine: Machine) -> None:
        """Look in the bucket for requests while the boot or a duty fails, when no ring may get through."""
        if machine.status.failure or machine.status.problems:
            self._answer(machine)

    def _answer(self, machine: Machine) -> None:
        inbox = Inbox(machine)
        with self._collecting:
            letters = inbox.collect()
        for letter in letters:
            commands.answer_letter(machine, inbox, letter)
