"""Begins a change, at the operator's request or to catch up, and has the boot's steps that judge it."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from ...plan.catching_up import should_catch_up
from ...protocol import eviction, layout, machine_files, nodes, requests
from ...protocol.errors import Failure, PermanentFailure
from ...protocol.settled import Settled
from ...protocol.status import StepFailure
from .. import kube, services
from ..control_plane import static_pods
from ..machine import Machine
from ..software import install
from ..system import RUNTIME, STATE, run, wait_for, write
from ..trust import keys, secrets
from . import trial
from .trial import Trial

HAS_LOOKED = RUNTIME / "looked-for-settled-files"
FIRST_SOFTWARE = STATE / "first-software"
SERVICES = ("containerd", "kubelet")
FIRST_SYNC_SECONDS, PROBE_SECONDS = 3, 30
CRASHES = 2  # a program that has exited so often since the change will not come up

log = logging.getLogger(__name__)


def apply(machine: Machine, order: requests.Apply) -> bool:
    """Put the ordered files on trial. Return False if the machine has them already."""
    if machine.status.is_changing or not machine.is_ready:
        raise Failure("it is not up")
    if order.files == machine.files:
        return False
    options = (order.seconds, order.reboots, order.renews_pods, order.needs_ready_node)
    _begin(machine, Trial(machine.files, order.files, time.time(), *options))
    return True


def catch_up(machine: Machine) -> None:
    """Take the group's settled files. This is only done after a launch or a reboot, when no pod runs."""
    if HAS_LOOKED.exists():
        return
    own, wanted = machine_files.digest(machine.files), machine.group.get("files")
    is_open = own != wanted and not trial.FOLDER.exists()
    document = machine.bucket.read(layout.settled(machine.settings.group)) if is_open else None
    write(HAS_LOOKED, "")
    settled = Settled.from_document(document) if document else None
    if settled and should_catch_up(own, wanted, settled, machine.status.undone):
        _begin(machine, Trial(machine.files, settled.files, time.time(), settled.seconds))
        _end_this_agent(trial.restart_agent)


def reboot_if_due(machine: Machine) -> None:
    if trial.MUST_REBOOT.exists():
        static_pods.stop_if_running(machine)
        _end_this_agent(lambda: run("systemctl", "reboot"))


def note_failure(machine: Machine, step: str, failure: StepFailure) -> None:
    if on_trial := trial.read(trial.ON_TRIAL):
        reason = "\n".join([f"{step}: {failure.message}", *failure.log])
        trial.note_failure(reason, failure.is_permanent or bool(_crashing(machine, on_trial)))


def judge(machine: Machine) -> None:
    """On trial, wait for proof that the kubelet runs with the new files: its Node outlasts it by a minute."""
    if not (on_trial := trial.read(trial.ON_TRIAL)):
        return
    if machine.files != on_trial.wanted:
        raise PermanentFailure("the machine went down while its files were being written")
    if machine.settings.node:
        wait_for("the kubelet to report", lambda: _check_trial(machine, on_trial), unit="kubelet")
        _await_pods(machine, on_trial.begun)
        if on_trial.renews_pods:
            _renew_pods(machine, on_trial.begun)


def await_kubelet_with_new_keys(machine: Machine) -> None:
    if keys.TAKEN.exists():
        wait_for("the kubelet to report", lambda: _check_kubelet(machine, False), unit="kubelet")
        _await_pods(machine, keys.TAKEN.stat().st_mtime)
        keys.TAKEN.unlink()


def _await_pods(machine: Machine, since: float) -> None:
    with suppress(Failure):  # a pod may be unready for reasons of its own
        wait_for("its pods to be ready again", lambda: _check_pods(machine, since), PROBE_SECONDS)


def conclude(machine: Machine) -> None:
    if trial.FOLDER.exists():
        trial.end(machine.files)
        install.remove_other_releases(machine)
        secrets.forget_unused(machine)
    if not FIRST_SOFTWARE.exists():
        write(FIRST_SOFTWARE, machine_files.software(machine.files))


def is_changing() -> bool:
    """True on trial, and on the way back from one. A first boot that goes back just goes on booting."""
    return trial.ON_TRIAL.exists() or (trial.FOLDER.exists() and FIRST_SOFTWARE.exists())


def first_software() -> str | None:
    return FIRST_SOFTWARE.read_text() if FIRST_SOFTWARE.exists() else None


def _begin(machine: Machine, new: Trial) -> None:
    log.info("trying the files %s", machine_files.digest(new.wanted))
    try:
        machine.report_status(is_changing=True)  # first, so that no operator counts on this machine
        trial.begin(new)
    except Exception as error:
        if trial.ON_TRIAL.exists():
            trial.note_failure(f"the change could not begin: {error}", is_final=True)
        trial.restart_agent()  # the next one finds out how far this got
        raise


def _end_this_agent(ending: Callable[[], object]) -> None:
    ending()
    threading.Event().wait(120)
    raise Failure("systemd has not stopped the agent within 120 s")


def _crashing(machine: Machine, on_trial: Trial) -> str | None:
    """Return the name of a program that has kept exiting since the change."""
    for name in SERVICES if machine.settings.node else ():
        began, restarts = services.last_start(name)
        if began >= int(on_trial.begun) and restarts >= CRASHES:
            return name
    return static_pods.crashing(machine, CRASHES, since=on_trial.begun)


def _check_trial(machine: Machine, on_trial: Trial) -> None:
    if name := _crashing(machine, on_trial):
        raise PermanentFailure(f"{name} keeps exiting", name if name in SERVICES else None)
    _check_kubelet(machine, on_trial.needs_ready_node)


def _check_kubelet(machine: Machine, needs_ready_node: bool) -> None:
    node = kube.as_kubelet().get(f"/api/v1/nodes/{machine.node_name}")
    began, _ = services.last_start("kubelet")
    ready = [found for found in node["status"].get("conditions", []) if found["type"] == "Ready"]
    if not (ready and services.is_active("kubelet") and _seconds(ready[0]["lastHeartbeatTime"]) >= began):
        raise Failure("it has not done so since it started")
    # A kubelet says Ready only once its managers of CPUs, memory and cgroups have started.
    if needs_ready_node and not nodes.is_ready(node):
        raise Failure(f"its Node is not Ready: {ready[0].get('message')}")


def _check_pods(machine: Machine, since: float) -> None:
    """A kubelet that starts reports pods unready until it has probed them, so the next node must wait."""
    if time.time() < services.last_start("kubelet")[0] + FIRST_SYNC_SECONDS:
        raise Failure("the kubelet has yet to report on them")
    for pod in _pods(machine):
        is_running = pod["status"].get("phase") == "Running" and "deletionTimestamp" not in pod["metadata"]
        for condition in pod["status"].get("conditions", []) if is_running else ():
            is_unready = (condition["type"], condition["status"]) == ("Ready", "False")
            if is_unready and _seconds(condition["lastTransitionTime"]) >= int(since):
                raise Failure(f"{pod['metadata']['name']} is not")


def _pods(machine: Machine) -> list[dict[str, Any]]:
    return list(kube.as_kubelet().get(f"/api/v1/pods?{eviction.pods_on(machine.node_name)}")["items"])


def _renew_pods(machine: Machine, before: float) -> None:
    """Delete the DaemonSets' pods from before the change. The drain has left them."""
    for pod in _pods(machine):
        metadata = pod["metadata"]
        owners = {owner["kind"] for owner in metadata.get("ownerReferences", [])}
        if "DaemonSet" in owners and _seconds(metadata["creationTimestamp"]) <= before:
            path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
            kube.as_kubelet().send("DELETE", path, tolerate=(404,))


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
