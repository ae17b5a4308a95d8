"""Requests from the operator, which reach control-plane machines through the bucket.

A roll sends them to the agents of earlier releases, so it may use only what those already understood.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from ...protocol import layout
from ...protocol.errors import Failure
from ..boot import sequence
from ..control_plane import nodes, static_pods
from ..etcd import backups, etcdctl
from ..etcd.member import LocalMember, local_members
from ..machine import Machine
from ..system import STATE, attempt, run, wait_for, write
from ..trust import issuing
from . import duties

POLL_SECONDS = 2
BRISK_POLL_SECONDS, BRISK_SECONDS = 0.5, 30  # requests follow a boot, and each other
RESUME_SECONDS = 900  # a halted machine that nobody terminated goes back to work
LAST_REQUEST = STATE / "last-request"

log = logging.getLogger(__name__)


def inspect(machine: Machine) -> dict[str, Any]:
    """How this machine's etcd members and API server are, right now."""
    found: dict[str, Any] = {"etcd": {m.cluster: _inspect_member(m) for m in local_members(machine)}}
    if machine.settings.runs_api_server:
        try:
            static_pods.check_api_server()
            found["apiNames"] = static_pods.served_names()
        except (Failure, OSError) as error:
            found["apiProblem"] = str(error)
    return found


def synchronise(machine: Machine) -> None:
    """Does now what upkeep would do within a minute."""
    duties.refresh(machine)
    issuing.renew(machine)


def label_nodes(machine: Machine) -> None:
    wait_for("the Nodes to take their labels and taints", lambda: nodes.reconcile(machine))


def resolve(machine: Machine, name: str, server: str) -> str:
    return run("host", "-W", "2", "-R", "1", "-t", "A", name, server).strip().splitlines()[-1]


def remove_member(machine: Machine, cluster: str, member_id: str) -> None:
    client = etcdctl.Client(cluster)

    def removed() -> None:
        if any(member.id == member_id for member in client.members()):
            client.call("member", "remove", member_id)

    wait_for(f"etcd {cluster} to remove {member_id}", removed, 30)


def stop_api(machine: Machine) -> None:
    sequence.halt()
    threading.Timer(RESUME_SECONDS, _exit).start()
    machine.report_status(phase="halted")
    if machine.settings.runs_api_server:
        static_pods.stop()


def stop_etcd(machine: Machine) -> None:
    for member in local_members(machine):
        member.stop()
    os.sync()


def restart(machine: Machine) -> None:
    """Boots again once the answer is sent. The kubelet stops too, since a restore may take its Node."""
    attempt("systemctl", "stop", "kubelet")
    machine.report_status(phase="booting")


ACTIONS: dict[str, Callable[..., object]] = {
    "inspect": inspect,
    "synchronise": synchronise,
    "label-nodes": label_nodes,
    "resolve": resolve,
    "back-up": backups.take,
    "remove-member": remove_member,
    "stop-api": stop_api,
    "stop-etcd": stop_etcd,
    "restart": restart,
}


def serve(machine: Machine) -> None:
    last_active = time.monotonic()
    while True:
        if not machine.is_ready:
            last_active = time.monotonic()
        is_brisk = machine.is_ready and time.monotonic() - last_active < BRISK_SECONDS
        time.sleep(BRISK_POLL_SECONDS if is_brisk else POLL_SECONDS)
        try:
            request = machine.bucket.read(layout.request(machine.identity.instance_id))
            # Noted on disk first: a restart or a reboot must not carry it out again.
            if request and machine.group and write(LAST_REQUEST, request["id"]):
                machine.report("answer", {"id": request["id"], **_carry_out(machine, request)})
                last_active = time.monotonic()
                if request["action"] == "restart":
                    _exit()
        except Exception as error:
            log.warning("could not serve a request: %s", error)


def _carry_out(machine: Machine, request: dict[str, Any]) -> dict[str, object]:
    try:
        return {"result": ACTIONS[request["action"]](machine, **request["arguments"])}
    except Exception as error:
        log.warning("request %s failed: %s", request["action"], error)
        return {"error": str(error)}


def _inspect_member(member: LocalMember) -> dict[str, Any]:
    try:
        member.client.check_quorum()
        members = [{"id": m.id, "name": m.name, "learner": m.is_learner} for m in member.client.members()]
        return {"healthy": True, "leader": member.client.is_leader(), "members": members}
    except (Failure, OSError):
        return {"healthy": False, "leader": False, "members": []}


def _exit() -> None:
    """systemd starts the agent again, from its first step."""
    os._exit(0)
