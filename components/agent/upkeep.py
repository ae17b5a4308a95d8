"""What the agent keeps doing, each duty at its own pace. A worker's need only the standard library."""

import logging
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ..protocol import layout
from ..protocol.settings import Settings
from . import api_proxy, kubelet, leaving, turns
from .machine import Machine

PAUSE_AFTER_FAILURE = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Duty:
    name: str
    seconds: float  # between the end of one run and the start of the next
    work: Callable[[Machine], None]
    needs_boot: bool = True
    lease: str | None = None  # by which masters take turns, if one of them is enough
    running: threading.Lock = field(default_factory=threading.Lock, compare=False)


def duties(settings: Settings) -> list[Duty]:
    found = [Duty("refresh settings", 30, refresh), Duty("report status", 3600, _report)]
    if settings.node:
        found.append(Duty("keep the Node registered", 60, kubelet.ensure_registered))
    if settings.role == "worker":
        return [*found, Duty("leave on notice", 5, leaving.leave_on_notice, needs_boot=False)]
    from . import control_plane  # it loads what a worker's upkeep must not

    return found + control_plane.duties(settings)


def repeat(machine: Machine, duty: Duty) -> None:
    while True:
        # Spread out, so that machines that booted together don't call AWS together.
        time.sleep(duty.seconds * random.uniform(0.8, 1.2))
        if (machine.is_ready or not duty.needs_boot) and not perform(machine, duty):
            time.sleep(max(0, PAUSE_AFTER_FAILURE - duty.seconds))


def perform(machine: Machine, duty: Duty) -> bool:
    """A failing duty is named in the machine's status until it works again."""
    key, problem = f"cannot {duty.name}", None
    with duty.running:
        try:
            if machine.status.get(key) or _has_turn(machine, duty):
                duty.work(machine)
        except Exception as error:
            log.warning("could not %s: %s", duty.name, error)
            problem = str(error)[:400] or type(error).__name__
        if bool(problem) != bool(machine.status.get(key)):
            machine.try_to_report(**{key: problem})
    return problem is None


def refresh(machine: Machine) -> None:
    if machine.settings.role == "worker" and not machine.has_news:
        # It needs its group's settings again only to register, or if a report was refused.
        machine.cluster = machine.require(layout.CLUSTER_CONFIG)
    else:
        machine.refresh()
    if machine.settings.node:
        api_proxy.configure(machine)
    if machine.has_news:
        machine.try_to_report()


def _has_turn(machine: Machine, duty: Duty) -> bool:
    return duty.lease is None or turns.take(duty.lease, machine.identity.instance_id, duty.seconds * 0.75)


def _report(machine: Machine) -> None:
    machine.report_status(expires=machine.earliest_expiry())
