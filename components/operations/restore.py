"""Lists, takes and restores backups of the main etcd cluster. None of it needs the Kubernetes API."""

import secrets
from dataclasses import dataclass
from datetime import datetime

from ..protocol import layout, requests
from ..protocol.bucket import Bucket
from ..protocol.etcd import member_names
from ..protocol.instances import Instance
from . import records
from .batches import in_parallel
from .connection import ClusterConnection
from .errors import OperationFailed
from .quorum import Survey
from .waiting import Pending, wait_until

BACKUP_SECONDS = 1500
STOP_SECONDS = 400  # a step of its boot may have to end first


@dataclass(frozen=True)
class Backup:
    name: str
    taken: datetime
    size: int


def backups(connection: ClusterConnection) -> list[Backup]:
    """Return the backups, oldest first."""
    bucket = Bucket(
        connection.bucket.client, connection.bucket.read(layout.CLUSTER_CONFIG)["backups"]["bucket"]
    )
    found = [
        Backup(entry["Key"].removeprefix(layout.BACKUPS), entry["LastModified"], entry["Size"])
        for entry in bucket.entries(layout.BACKUPS)
    ]
    return sorted(found, key=lambda backup: backup.name)


def back_up(connection: ClusterConnection, survey: Survey, *, prune: bool = True) -> str:
    members = survey.etcd("main").healthy
    if not members:
        raise OperationFailed("No member of etcd main has a quorum, so no backup can be taken.")
    return connection.agents.ask(survey.machine(min(members)), requests.BackUp(prune), BACKUP_SECONDS)


def restore(connection: ClusterConnection, backup: Backup, seconds: float) -> None:
    """Stop the control plane, start a new etcd cluster from the backup on one member, and let the rest join.

    Events are not backed up, so their cluster begins again empty.
    """
    machines = connection.control_plane()
    survey = Survey(connection.agents.inspect(machines))
    reachable = list(survey.answers)
    founders = {cluster: _founder(connection, cluster, reachable) for cluster in layout.ETCD_CLIENT_PORTS}
    if founders["main"] is None:
        raise OperationFailed("No host of etcd main answers, and nothing was changed. See `keelson status`.")
    if survey.etcd("main").healthy:
        connection.say(f"The current data is backed up as {back_up(connection, survey, prune=False)}")
    # An API server that kept running would go on serving what it has cached.
    connection.say("Stopping the API servers")
    in_parallel(lambda machine: connection.agents.ask(machine, requests.StopApi(), STOP_SECONDS), reachable)
    connection.say("Stopping etcd")
    in_parallel(lambda machine: connection.agents.ask(machine, requests.StopEtcd(), STOP_SECONDS), reachable)
    for cluster, founder in founders.items():
        if founder:
            record = {"generation": secrets.token_hex(8), "founder": founder, "founded": False}
            source = {"snapshot": backup.name} if cluster == "main" else {}
            connection.bucket.write(layout.etcd_record(cluster), record | source)
    connection.bucket.delete(records.SECRETS)  # the backup may hold them in another form
    silent = set(connection.control_plane()) - set(reachable)
    for machine in silent:
        connection.say(f"{machine}: replacing it, since it may still run the old cluster")
        connection.fleet.terminate(machine)
    connection.say(f"Restoring {backup.name} on {founders['main']}")
    in_parallel(lambda machine: connection.agents.ask(machine, requests.Restart()), reachable)
    groups = {machine.group for machine in machines}
    wait_until(
        "the control plane to come back",
        lambda: _booting(connection, groups, silent),
        seconds,
        connection.say,
    )


def _founder(connection: ClusterConnection, cluster: str, reachable: list[Instance]) -> str | None:
    members = member_names(connection.bucket, cluster)
    answering = [name for name in members if name in {machine.group for machine in reachable}]
    return next(iter(answering if cluster == "main" else answering + members), None)


def _booting(connection: ClusterConnection, groups: set[str], replaced: set[Instance]) -> dict[str, Pending]:
    machines = [machine for machine in connection.control_plane() if machine not in replaced]
    absent = {group: Pending("launching") for group in groups - {machine.group for machine in machines}}
    return absent | connection.booting(machines)
