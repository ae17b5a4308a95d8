"""Installs the SSM agent beside the boot, so that a machine whose boot fails still offers a shell."""

import time

from ..machine import Machine
from ..software import install
from ..system import STATE, write
from .schedule import Duty, perform

INSTALLED = STATE / "ssm-installed"
FIRST_PAUSE, LONGEST_PAUSE = 2, 600


def install_with_retries(machine: Machine) -> None:
    duty, pause = Duty("install the SSM agent", FIRST_PAUSE, _install), FIRST_PAUSE
    while not perform(machine, duty):
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)


def _install(machine: Machine) -> None:
    if not INSTALLED.exists():
        install.ssm(machine)
        write(INSTALLED, "")
