"""Installs the SSM agent beside the boot, so that a machine whose boot fails still offers a shell."""

import time

from ...protocol.systemd import environment, unit_file
from ..machine import Machine
from ..metadata import proxy_environment
from ..software import install
from ..system import STATE, UNITS, write
from .schedule import Duty, perform

INSTALLED = STATE / "ssm-installed"
PROXY = UNITS / "amazon-ssm-agent.service.d/10-keelson.conf"
FIRST_PAUSE, LONGEST_PAUSE = 2, 600


def install_with_retries(machine: Machine) -> None:
    duty, pause = Duty("install the SSM agent", FIRST_PAUSE, _install), FIRST_PAUSE
    while not perform(machine, duty):
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)


def _install(machine: Machine) -> None:
    if not INSTALLED.exists():
        if proxy := machine.settings.proxy:
            write(
                PROXY, unit_file({"Service": {"Environment": environment(proxy_environment(proxy))}}), 0o644
            )
        install.ssm(machine)
        write(INSTALLED, "")
