"""The agent's entry point: it boots the machine, and runs upkeep and the operator's requests beside that."""

import json
import logging
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import replace

from ..protocol import machine_files
from . import metadata
from .boot import ecr, sequence
from .change import steps, trial
from .machine import Machine
from .metadata import Identity
from .trust import keys
from .upkeep import commands, duties, schedule, ssm


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="keelson: %(message)s")
    logging.getLogger("botocore").setLevel(logging.WARNING)
    if (files := trial.present_files()) and (proxy := machine_files.settings(files).proxy):
        os.environ.update(metadata.proxy_environment(proxy))
    metadata.exempt_from_proxies()
    if sys.argv[1:] == [ecr.COMMAND]:
        _print_ecr_credentials()
    elif sys.argv[1:]:
        sys.exit(f"The agent takes no arguments, or only {ecr.COMMAND}.")
    else:
        _run()


def _run() -> None:
    files = trial.present_files()
    settings = machine_files.settings(files)
    machine = Machine(settings, Identity.discover())
    machine.trust = keys.held() or machine.trust
    machine.status = replace(
        machine.status,
        files=files,
        trust=keys.held(),
        first_software=steps.first_software(),
        is_changing=steps.is_changing(),
        undone=trial.last_undone(),
    )
    for duty in duties.for_machine(settings):
        _in_background(schedule.repeat, machine, duty)
    if settings.ssm:
        _in_background(ssm.install_with_retries, machine)
    if settings.role != "worker":
        _in_background(commands.serve, machine)
    sequence.boot(machine)
    threading.Event().wait()


def _print_ecr_credentials() -> None:
    """Answer the kubelet, which runs the agent as its credential provider."""
    try:
        json.dump(ecr.answer(json.load(sys.stdin)), sys.stdout)
    except Exception as error:
        sys.exit(f"{ecr.COMMAND}: {error}")


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
