"""Sends requests to the running daemon: for its status, for logs, and to inject faults.

An instance is named by its id, its Name tag or one of its addresses.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Client
from typing import Any, cast

from . import daemon_files
from .errors import SandboxError
from .paths import state_dir
from .world import World

FAULTS = ("kill", "reboot", "interrupt", "wipe-volume", "cut-zone", "impair-zone", "heal-zone")
ANSWER_SECONDS = 120


def status() -> dict[str, Any]:
    """Return the instances, the inventory, and a list for each key of `operator.report.SECTIONS`."""
    return cast(dict[str, Any], _ask("status"))


def world() -> World:
    return cast(World, _ask("world"))


def logs(instance: str) -> str:
    """Return the machine's journal, even if the machine has been terminated."""
    return cast(str, _ask("logs", instance))


def exec_argv(instance: str) -> list[str]:
    """Return an argv prefix that runs a command as root on the machine, with a terminal if we have one."""
    runc_exec = cast(list[str], _ask("exec_argv", instance, os.isatty(0) and os.isatty(1)))
    namespaces = f"/proc/{daemon_files.daemon_pid()}/ns"
    return ["nsenter", f"--mount={namespaces}/mnt", f"--pid={namespaces}/pid_for_children", *runc_exec]


def fault(kind: str, target: str) -> None:
    """Inject a fault. `target` is an instance, a volume's id or a zone, depending on `kind`."""
    if kind not in FAULTS:
        raise SandboxError(f"There is no fault {kind!r}. Choose from {', '.join(FAULTS)}.")
    _ask(kind.replace("-", "_"), target)


def set_account(kind: str) -> None:
    _ask("set_account", kind)


def set_operator_policy(policy: object) -> None:
    _ask("set_operator_policy", policy)


def set_download_sites(state: str) -> None:
    _ask("set_download_sites", state)


def power_off_all() -> None:
    """Have the daemon power off every machine and unmount its disks. It boots none after this."""
    _ask("power_off_all")


@contextmanager
def socket_path() -> Iterator[str]:
    """Yield a short path to the daemon's socket, since a socket's path may have only about 100 bytes."""
    folder = os.open(state_dir(), os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/control" if sys.platform == "linux" else str(state_dir() / "control")
    finally:
        os.close(folder)


def _ask(request: str, *arguments: object) -> object:
    if daemon_files.running() is None:
        raise SandboxError("The sandbox is not running. Start it with `keelson-sandbox start`.")
    see_log = f"See {state_dir() / daemon_files.LOG_FILE}."
    try:
        with socket_path() as path, Client(path, "AF_UNIX") as daemon:
            daemon.send((request, arguments))
            if not daemon.poll(ANSWER_SECONDS):
                raise SandboxError(f"The sandbox did not answer within {ANSWER_SECONDS} s. {see_log}")
            answer = daemon.recv()
    except (EOFError, OSError) as error:
        raise SandboxError(f"The sandbox stopped answering. {see_log}") from error
    if isinstance(answer, SandboxError):
        raise answer
    return answer
