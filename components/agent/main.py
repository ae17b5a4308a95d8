"""Boots the machine while upkeep and requests run beside it. Each command imports only what it needs."""

import json
import logging
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from ..protocol import layout
from ..protocol.settings import NodeSettings, Settings
from . import ecr, lean, shell, upkeep
from .machine import Machine
from .metadata import Identity


def read_settings(text: str) -> Settings:
    values = json.loads(text)
    return Settings(**values | {"node": values["node"] and NodeSettings(**values["node"])})


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="keelson: %(message)s")
    logging.getLogger("botocore").setLevel(logging.WARNING)
    if not sys.argv[1:]:
        _boot()
    elif sys.argv[1] == lean.COMMAND:
        _start_upkeep(lean.LeanMachine(_settings()), is_lean=True)
    else:
        _run_errand(sys.argv[1])
        return
    threading.Event().wait()


def _boot() -> None:
    from . import boot, commands

    machine = Machine(_settings(), Identity.discover())
    duties = _start_upkeep(machine, is_lean=False)
    if machine.settings.role != "worker":
        _in_background(commands.serve, machine)
    boot.boot(machine)
    if machine.settings.role == "worker" and machine.is_ready:
        lean.hand_over(machine, duties)


def _start_upkeep(machine: Machine, is_lean: bool) -> list[upkeep.Duty]:
    duties = upkeep.duties(machine.settings)
    for duty in duties:
        _in_background(upkeep.repeat, machine, duty)
    if machine.settings.ssm:
        duties.append(shell.duty(in_child=is_lean))
        _in_background(shell.keep_trying, machine, duties[-1])
    return duties


def _run_errand(command: str) -> None:
    """For the kubelet or a worker's upkeep, which log the one line that a failure leaves."""
    errands: dict[str, Callable[[], object]] = {
        ecr.COMMAND: lambda: ecr.answer(json.load(sys.stdin)),
        lean.EXPIRY_COMMAND: _earliest_expiry,
        shell.COMMAND: lambda: shell.install(_settings()),
    }
    try:
        json.dump(errands[command](), sys.stdout)
    except Exception as error:
        sys.exit(f"{command}: {error}")


def _earliest_expiry() -> str | None:
    from . import issuing

    return issuing.earliest_expiry()


def _settings() -> Settings:
    return read_settings(Path(layout.SETTINGS_FILE).read_text())


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
