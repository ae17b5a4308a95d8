"""Deletes earlier releases' agents from the bucket, once no machine runs one and no group can launch it."""

from ..protocol import layout, machine_files
from .batches import in_parallel
from .connection import ClusterConnection


def delete_unused_agents(connection: ClusterConnection) -> None:
    fleet, bucket = connection.fleet, connection.bucket
    unused = {name for name in bucket.names(layout.AGENT) if name.endswith(".pyz")}
    if len(unused) < 2:
        return
    launched = in_parallel(lambda version: fleet.launched_by(*version)[1], fleet.versions_in_use())
    unused -= {f"{machine_files.agent(files)}.pyz" for files in launched if files}
    statuses = in_parallel(connection.agents.status, fleet.machines() if unused else [])
    # A machine that hasn't said what it runs, or may yet undo a change, could need any of them.
    if not all(status and status.files and not status.is_changing for status in statuses):
        return
    unused -= {f"{machine_files.agent(status.files)}.pyz" for status in statuses if status}
    for name in unused:
        bucket.delete(layout.AGENT + name)
