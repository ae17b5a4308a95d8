"""Carries out the operator's requests, which reach machines through the bucket."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from ...protocol import layout, requests
from ...protocol.documents import required
from ...protocol.errors import Failure
from ...protocol.inspection import Inspection, ListedMember, MemberHealth
from ...protocol.status import Phase
from .. import kube
from ..boot import sequence
from ..change import steps as change
from ..change import trial
from ..control_plane import audit_log, nodes, retiring, signals, static_pods
from ..etcd import backups, etcdctl
from ..etcd.member import LocalMember, local_members
from ..machine import Machine
from ..system import STATE, attempt, end_agent, run, wait_for, write
from ..trust import issuing, keys
from . import logs, refreshing
from .inbox import Inbox, Letter

POLL_SECONDS = 2
FAST_POLL_SECONDS, FAST_SECONDS = 0.5, 30  # after a boot or a request, another is likely
RESUME_SECONDS = 900  # a halted machine that nobody terminated goes back to work
LAST_REQUEST = STATE / "last-request"
# These must not wait behind a backup.
LOOKS = [
    kind.action
    for kind in (
        requests.Inspect,
        requests.InspectNodes,
        requests.CountPolicies,
        requests.Ring,
        requests.ReadLogs,
    )
]

log = logging.getLogger(__name__)
_acting = threading.Lock()  # held for every request but those in LOOKS


def inspect(machine: Machine) -> Inspection:
    etcd = {member.cluster: _inspect_member(member) for member in local_members(machine)}
    if not machine.settings.runs_api_server:
        return Inspection(etcd)
    try:
        static_pods.check_api_server()
        return Inspection(etcd, api_names=static_pods.served_names())
    except (Failure, OSError) as error:
        return Inspection(etcd, api_problem=str(error))


def synchronise(machine: Machine) -> None:
    """Reread the settings and renew certificates now, without waiting for the periodic duties."""
    refreshing.refresh(machine)
    issuing.renew(machine)
    if machine.settings.is_master:
        with suppress(Exception):  # so that a new alarm on silence finds a figure. The duty reports a failure
            signals.publish(machine)


def label_nodes(machine: Machine) -> None:
    wait_for("the Nodes to take their labels and taints", lambda: nodes.reconcile(machine))


def resolve(name: str, server: str) -> str:
    return run("host", "-W", "2", "-R", "1", "-t", "A", name, server).strip().splitlines()[-1]


def remove_member(cluster: str, member_id: str) -> None:
    client = etcdctl.Client(cluster)

    def removed() -> None:
        if any(member.id == member_id for member in client.members()):
            client.call("member", "remove", member_id)

    wait_for(f"etcd {cluster} to remove {member_id}", removed, 30)


def stop_api(machine: Machine) -> None:
    sequence.halt()
    threading.Timer(RESUME_SECONDS, end_agent).start()
    machine.report_status(phase=Phase.HALTED)
    if machine.settings.runs_api_server:
        static_pods.stop()
        try:
            audit_log.upload(machine)
        except Exception as error:  # a machine must stay replaceable
            log.warning("could not upload the end of the audit log: %s", error)


def stop_etcd(machine: Machine) -> None:
    for member in local_members(machine):
        member.stop()
    os.sync()


def restart(machine: Machine) -> None:
    """Prepare to run the boot again. The kubelet is stopped too, since a restore may remove its Node."""
    attempt("systemctl", "stop", "kubelet")
    machine.report_status(phase=Phase.BOOTING)


def carry_out(machine: Machine, request: requests.Request[Any]) -> object:
    """Do what the request asks, and return its result as JSON data."""
    match request:
        case requests.Inspect():
            return inspect(machine).to_document()
        case requests.InspectNodes():
            return nodes.readiness()
        case requests.CountPolicies():
            return len(
                kube.as_master().get("/apis/networking.k8s.io/v1/networkpolicies?resourceVersion=0")["items"]
            )
        case requests.Resolve(name, server):
            return resolve(name, server)
        case requests.BackUp(prune):
            return backups.take(machine, prune)
        case requests.Synchronise():
            synchronise(machine)
        case requests.LabelNodes():
            label_nodes(machine)
        case requests.RemoveMember(cluster, member_id):
            remove_member(cluster, member_id)
        case requests.StopApi():
            stop_api(machine)
        case requests.StopEtcd():
            stop_etcd(machine)
        case requests.Restart():
            restart(machine)
        case requests.Apply():
            return change.apply(machine, request)
        case requests.TakeKeys():
            keys.take_on_request(machine)
        case requests.ForgetRetiredKeys(is_restored):
            return retiring.forget_all(machine, is_restored)
        case requests.Ring(instance_id):
            return nodes.ring(instance_id)
        case requests.ReadLogs(lines, program):
            return logs.recent(machine, lines, program)
        case _:
            raise NotImplementedError(request.action)
    return None


def serve(machine: Machine) -> None:
    inbox, last_active = Inbox(machine), time.monotonic()
    while True:
        if not machine.is_ready:
            last_active = time.monotonic()
        is_busy = machine.is_ready and time.monotonic() - last_active < FAST_SECONDS
        time.sleep(FAST_POLL_SECONDS if is_busy else POLL_SECONDS)
        try:
            letters = inbox.collect() if machine.group else []
            for letter in letters:
                threading.Thread(target=answer_letter, args=(machine, inbox, letter), daemon=True).start()
            if answer_slot(machine) or letters:
                last_active = time.monotonic()
        except Exception as error:
            log.warning("could not serve a request: %s", error)


def answer_letter(machine: Machine, inbox: Inbox, letter: Letter) -> None:
    """Carry out and answer a request from the inbox, unless it ran out or was withdrawn while it waited."""
    key = layout.answer(machine.group["roleId"], machine.identity.instance_id, letter.id)
    try:
        is_a_look = (inbox.open(letter) or {}).get("action") in LOOKS
        with nullcontext() if is_a_look else _acting:
            if document := inbox.open(letter):
                _answer(machine, document, partial(machine.bucket.write, key))
    except Exception as error:
        log.warning("could not serve a request: %s", error)


def answer_slot(machine: Machine) -> bool:
    """Carry out and answer the request in version 1's single slot. Return False if there is no new one."""
    document = machine.bucket.read(layout.request(machine.identity.instance_id))
    # The id is noted on disk first, so that no restart or reboot carries the request out again.
    if not (document and machine.group and write(LAST_REQUEST, required(document, "id", str))):
        return False
    _answer(machine, document, partial(machine.report, "answer"))
    return True


def _answer(machine: Machine, document: dict[str, Any], reply: Callable[[object], None]) -> None:
    request_id, request = required(document, "id", str), None
    try:
        request = requests.read_request(document)
        answer = requests.Answer(request_id, carry_out(machine, request))
    except Exception as error:
        log.warning("request %s failed: %s", document.get("action"), error)
        answer = requests.Answer(request_id, error=str(error))
    try:
        reply(answer.to_document())
    finally:
        if isinstance(request, requests.Restart):  # its kubelet is stopped, and only the boot starts that
            end_agent()
        if isinstance(request, requests.TakeKeys) and answer.error is None:
            end_agent()
        if isinstance(request, requests.Apply) and answer.result:
            trial.restart_agent()


def _inspect_member(member: LocalMember) -> MemberHealth:
    try:
        member.client.check_quorum()
        members = [ListedMember(m.id, m.name, m.is_learner) for m in member.client.members()]
        return MemberHealth(is_healthy=True, is_leader=member.client.is_leader(), members=members)
    except (Failure, OSError):
        return MemberHealth(is_healthy=False)
