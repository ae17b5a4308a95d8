"""Lists and runs the steps of the boot. Each can be run again, after a failure, a reboot or a change."""

import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from ...protocol.ecr import region_of
from ...protocol.errors import Failure, PermanentFailure
from ...protocol.settings import Settings
from ...protocol.status import Phase, StepFailure
from ..change import steps as change
from ..control_plane import nodes, static_pods
from ..etcd import etcdctl
from ..etcd.member import LocalMember, local_members
from ..machine import Machine
from ..software import install
from ..system import journal, run
from ..trust import issuing, join_token, joining, keys, secrets
from . import api_proxy, containerd, disks, ecr, host, kubelet, pod_network

T = TypeVar("T")
Step = tuple[str, Callable[[Machine], None]]

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 2

log = logging.getLogger(__name__)
_halted = threading.Event()
_step_locks: list[threading.Lock] = []  # one for each lane, held while it is in a step


def lanes(settings: Settings) -> list[list[Step]]:
    """Return the first steps of the boot, as lists ("lanes") that are independent and run in parallel."""
    member, node = bool(settings.etcd_members), settings.node is not None
    private_pause = bool(
        settings.node and settings.node.pulls_from_ecr and region_of(settings.node.pause_image)
    )
    own_containerd = bool(settings.node and settings.node.containerd_version)
    found = [
        _applicable(
            (True, "stop automatic upgrades", host.stop_automatic_upgrades),
            (settings.etcd_version is not None, "download etcd", install.etcd),
            (member, "issue etcd's certificates", issuing.ensure_for_etcd),
            (member, "mount etcd's volumes", _mount_volumes),
            (member, "start etcd", _start_members),
        ),
        _applicable(
            (node, "install packages", install.packages),
            (node, "raise the kernel's limits", host.raise_limits),
            (node, "configure the pod network", pod_network.configure),
            (own_containerd, "download containerd", install.containerd),
            (node, "start containerd", containerd.start),
            (node, "load the kept images", install.kept_images),
            (private_pause, "pull the pause image", ecr.pull_pause_image),
            (node, "start the API proxy", api_proxy.configure),
        ),
        _applicable(
            (node, "download Kubernetes", install.kubernetes),
            (settings.runs_api_server, "render the static pods", static_pods.render),
        ),
    ]
    return list(filter(None, found))


def steps(settings: Settings) -> list[Step]:
    """Return the steps that run one after another once every lane has ended."""
    node, api, master = settings.node is not None, settings.runs_api_server, settings.is_master
    return _applicable(
        (node and not master, "reach the API", joining.wait_for_api_servers),
        (node, "get the kubelet's certificate", joining.obtain_certificate),
        (api, "get the API server's certificates", issuing.ensure_for_api),
        (api, "reach etcd", etcdctl.wait_for_endpoints),
        (api, "replace the static pods that run", static_pods.place_if_running),
        (node, "start the kubelet", kubelet.start),  # first, since only it can stop an outdated static pod
        (api, "place the static pods", static_pods.place),
        (api, "start the control plane", static_pods.wait_until_serving),
        (master, "publish the join token", join_token.rotate),
        (master, "take over the Node's name", _take_over_name),
        (node, "register the Node", kubelet.ensure_registered),
        (node, "get the kubelet's serving certificate", kubelet.wait_for_serving_certificate),
        (node, "see the kubelet use its new keys", change.await_kubelet_with_new_keys),
        (settings.changes_in_place, "judge the change", change.judge),
        (settings.changes_in_place, "conclude the change", change.conclude),
    )


def boot(machine: Machine) -> None:
    """Run the boot, repeating each step until it succeeds. Failures go to the bucket, for `pulumi up`."""
    progress, settings = _Progress(machine), machine.settings
    first = _applicable(
        (settings.changes_in_place, "reboot for the change", change.reboot_if_due),
        (settings.changes_in_place, "catch up", change.catch_up),
        (True, "find out which keys to use", keys.take_at_boot),
        (bool(settings.volumes), "mount the volumes", disks.mount_all),
        (
            bool(settings.secret_files) or settings.changes_in_place,
            "write the secret files",
            secrets.write_files,
        ),
    )
    last = [*steps(settings), ("report", _report_ready)]
    stages = ([first], lanes(settings), [last])
    if all(all(_in_parallel(progress.run_steps, stage)) for stage in stages):
        log.info("ready")


def halt() -> None:
    """Stop the boot, and wait for the steps that are running to end."""
    _halted.set()
    for lane in _step_locks:
        with lane:
            pass


class _Progress:
    """Runs steps, and reports one in the status: the one that fails worst, or else the longest running."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._failures: dict[str, StepFailure | None] = {}
        self._changing = threading.Lock()

    def run_steps(self, lane: list[Step]) -> bool:
        """Run the steps in order. Return False if the boot was halted, or the machine is being terminated."""
        step_lock = threading.Lock()
        _step_locks.append(step_lock)
        for name, step in lane:
            log.info("step: %s", name)
            pause = FIRST_PAUSE
            while True:
                with step_lock:
                    if _halted.is_set() or self.machine.is_leaving:
                        return False
                    if self._attempt(name, step):
                        break
                _halted.wait(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
        with self._changing:
            self._publish()  # the other lanes may not report again for a long time
        return True

    def _attempt(self, name: str, step: Callable[[Machine], None]) -> bool:
        try:
            with self._changing:
                if not self.machine.group or self._failures.get(name):
                    self.machine.refresh()
                self._failures.setdefault(name, None)
                self._publish()
            step(self.machine)
        except Exception as error:
            log.error(
                "step %r failed: %s",
                name,
                secrets.scrubbed(str(error)),
                exc_info=not isinstance(error, Failure),
            )
            with self._changing:
                self._failures[name] = failure = _step_failure(error)
                self._publish()
                with suppress(Failure, OSError):  # the watchdog has its deadline
                    change.note_failure(self.machine, name, failure)
            return False
        with self._changing:
            del self._failures[name]
        return True

    def _publish(self) -> None:
        def severity(name: str) -> int:
            failure = self._failures[name]
            return 1 + failure.is_permanent if failure else 0

        if self._failures and not self.machine.is_leaving:
            name = max(self._failures, key=severity)
            status, failure = self.machine.status, self._failures[name]
            if self.machine.has_unsent_status or (status.step, status.failure) != (name, failure):
                self.machine.try_to_report(step=name, failure=failure)


def _applicable(*table: tuple[bool, str, Callable[[Machine], None]]) -> list[Step]:
    return [(name, step) for applies, name, step in table if applies]


def _in_parallel(work: Callable[[T], object], items: Iterable[T]) -> list[object]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(work, items))


def _step_failure(error: Exception) -> StepFailure:
    unit = error.unit if isinstance(error, Failure) else None
    return StepFailure(
        message=secrets.scrubbed(
            str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
        ),
        log=list(map(secrets.scrubbed, journal(unit or "keelson-agent"))),
        is_permanent=isinstance(error, PermanentFailure),
    )


def _report_ready(machine: Machine) -> None:
    machine.report_status(
        phase=Phase.READY,
        step=None,
        failure=None,
        expires=issuing.earliest_expiry(),
        is_changing=False,
        trust=issuing.trust_in_effect(machine),
        first_software=change.first_software(),
    )


def _mount_volumes(machine: Machine) -> None:
    _in_parallel(LocalMember.mount, local_members(machine))


def _start_members(machine: Machine) -> None:
    stop_its_client = partial(static_pods.stop_if_running, machine)
    _in_parallel(lambda member: member.start(stop_its_client), local_members(machine))


def _take_over_name(machine: Machine) -> None:
    """Delete the Node of this master's predecessor, which the kubelet may have adopted during the boot."""
    if nodes.free_name(machine.node_name, machine.identity.instance_id):
        run("systemctl", "restart", "kubelet")  # it registers only when it starts
