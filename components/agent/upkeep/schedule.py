"""Runs the agent's periodic duties, each at its own interval."""

import logging
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..control_plane import leases
from ..machine import Machine
from ..trust import secrets

PAUSE_AFTER_FAILURE = 2
# An error's text may differ each time, so a more frequent duty reports only its first.
LEAST_SECONDS_BETWEEN_REPORTS = 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Duty:
    name: str
    seconds: float  # between the end of one run and the start of the next
    work: Callable[[Machine], None]
    needs_boot: bool = True
    lease: str | None = None  # set if one master is enough: they then take turns by the Lease of this name


def repeat(machine: Machine, duty: Duty) -> None:
    while True:
        # Spread out, so that machines that booted together don't call AWS together.
        time.sleep(duty.seconds * random.uniform(0.8, 1.2))
        if (machine.is_ready or not duty.needs_boot) and not perform(machine, duty):
            time.sleep(max(0, PAUSE_AFTER_FAILURE - duty.seconds))


def perform(machine: Machine, duty: Duty) -> bool:
    """Run a duty once, and return False if it failed. The status names a failing duty until it works."""
    reported, problem = machine.status.problems.get(duty.name), None
    try:
        if reported or _may_run(machine, duty):
            duty.work(machine)
    except Exception as error:
        cause = secrets.scrubbed(str(error))
        log.warning("could not %s: %s", duty.name, cause)
        problem = cause[:400] or type(error).__name__
    is_reworded = problem != reported and duty.seconds >= LEAST_SECONDS_BETWEEN_REPORTS
    if bool(problem) != bool(reported) or is_reworded:
        machine.report_problem(duty.name, problem)
    return problem is None


def _may_run(machine: Machine, duty: Duty) -> bool:
    return duty.lease is None or leases.try_acquire(
        duty.lease, machine.identity.instance_id, duty.seconds * 0.75
    )
