"""Fetches a machine's recent logs through the bucket, with no shell and no login to the API."""

from contextlib import suppress

from ..protocol import requests
from ..protocol.instances import Instance
from ..protocol.redaction import redacted
from ..protocol.version import ROTATING_VERSION
from ..spec.topology import Role
from .connection import ClusterConnection
from .errors import OperationFailed, Unanswered
from .waiting import list_briefly

ANSWER_SECONDS, RING_SECONDS = 45, 10


def find_machine(connection: ClusterConnection, name: str) -> Instance:
    machines = connection.fleet.machines()
    found = [machine for machine in machines if name in (*machine.names, machine.group)]
    if len(found) == 1:
        return found[0]
    if found:
        raise OperationFailed(
            f"{name} has several machines. Name one: {list_briefly([m.id for m in found], 8)}."
        )
    raise OperationFailed(f"The cluster has no machine {name}. `keelson status` lists them.")


def recent(
    connection: ClusterConnection, machine: Instance, lines: int, program: str
) -> dict[str, list[str]]:
    """Return each program's last lines or, if the agent can't tell them, the machine's console."""
    status = connection.agents.status(machine)
    if status is None or status.protocol < ROTATING_VERSION:
        problem = f"The agent of {machine} {'is too old to send logs' if status else 'has not reported'}."
    else:
        ring = (lambda: _ring(connection, machine)) if machine.role == Role.WORKER else None
        connection.say(f"Asking {machine}, for up to {ANSWER_SECONDS} s")
        try:
            return connection.agents.ask(machine, requests.ReadLogs(lines, program), ANSWER_SECONDS, ring)
        except Unanswered as failure:
            problem = str(failure)
    connection.say(f"{problem} Here is its console.")
    return {"console": redacted(connection.fleet.console(machine, lines))}


def _ring(connection: ClusterConnection, worker: Instance) -> None:
    """Have a master ring. If none can, the worker's watch fails too, and it then looks by itself."""
    for master in connection.control_plane():
        if master.role == Role.MASTER:
            with suppress(OperationFailed):
                connection.agents.ask(master, requests.Ring(worker.id), RING_SECONDS)
                return
