"""Installs the SSM agent beside the boot: a shell matters most when that fails, and no node waits for it."""

import sys
import time

from ..protocol.settings import Settings
from .machine import Machine
from .system import ARCHIVE, STATE, run, write
from .upkeep import Duty, perform

COMMAND = "install-ssm"
INSTALLED = STATE / "ssm-installed"
LONGEST_PAUSE = 600


def install(settings: Settings) -> None:
    from . import software  # it loads what a worker's upkeep must not

    software.install_ssm(settings)


def duty(in_child: bool) -> Duty:
    def work(machine: Machine) -> None:
        if INSTALLED.exists():
            return
        if in_child:
            run(sys.executable, ARCHIVE, COMMAND, timeout=900)
        else:
            install(machine.settings)
        write(INSTALLED, "")

    return Duty("install the SSM agent", 60 if in_child else 2, work)


def keep_trying(machine: Machine, installing: Duty) -> None:
    pause = installing.seconds
    while not perform(machine, installing):
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)
