"""Asks the running daemon about its machines, and has it break them.

An instance is named by its id, its Name tag or one of its addresses.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Client
from typing import Any, cast

from . import lifecycle
from .errors import SandboxError
from .paths import state_dir
from .world import World

FAULTS = ("kill", "reboot", "interrupt", "wipe-volume", "cut-zone", "heal-zone")
ANSWER_SECONDS = 120


def status() -> dict[str, Any]:
    """Has the keys instances and inventory, and those of `operator.report.SECTIONS`."""
    return cast(dict[str, Any], _ask("status"))


def world() -> World:
    return cast(World, _ask("world"))


def logs(instance: str) -> str:
    """The machine's journal, also after it is gone."""
    return cast(str, _ask("logs", instance))


def exec_argv(instance: str) -> list[str]:
    """A prefix that runs a command as root on the machine, on a terminal if the caller has one."""
    runc_exec = cast(list[str], _ask("exec_argv", instance, os.isatty(0) and os.isatty(1)))
    namespaces = f"/proc/{lifecycle.daemon_pid()}/ns"
    return ["nsenter", f"--mount={namespaces}/mnt", f"--pid={namespaces}/pid_for_children", *runc_exec]


def fault(kind: str, target: str) -> None:
    """The target is an instance for the first three, a volume's id for wipe-volume, or else a zone."""
    if kind not in FAULTS:
        raise SandboxError(f"There is no fault {kind!r}. Choose from {', '.join(FAULTS)}.")
    _ask(kind.replace("-", "_"), target)


@contextmanager
def socket_path() -> Iterator[str]:
    """Names the daemon's socket within the hundred or so bytes that a socket's path may have."""
    folder = os.open(state_dir(), os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/control" if sys.platform == "linux" else str(state_dir() / "control")
    finally:
        os.close(folder)


def _ask(request: str, *arguments: object) -> object:
    if lifecycle.running() is None:
        raise SandboxError("The sandbox is not running. Start it with `keelson-sandbox start`.")
    see_log = f"See {state_dir() / lifecycle.LOG_FILE}."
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
