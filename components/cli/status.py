"""`keelson status`: the cluster as its machines report it."""

import json
import sys

import click

from ..operations.connection import ClusterConnection
from ..operations.health import Health, observe
from ..protocol import machine_files, revisions
from ..protocol.instances import Instance
from ..protocol.status import Status
from ..spec.models.cluster import ClusterSpec
from .live import with_stack
from .table import table

COLUMNS = ("group", "instance", "address", "zone", "revision", "state")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@with_stack
def status(spec: ClusterSpec, connection: ClusterConnection, as_json: bool) -> None:
    """Show machines, etcd members, the last backup and the earliest expiry. Exit with 1 if health is bad."""
    health = observe(connection, spec)
    click.echo(json.dumps(_document(health), indent=2) if as_json else _text(health))
    if health.is_bad:
        sys.exit(1)


def _machines(health: Health) -> list[tuple[str, ...]]:
    return [
        (m.group, m.id, m.address, m.zone, _revision(m, health.statuses[m]), found.text)
        for m, found in health.machines.items()
    ]


def _text(health: Health) -> str:
    members = [(*member, found.text) for member, found in health.members.items()]
    lines = [
        table(tuple(map(str.upper, COLUMNS)), _machines(health)),
        "\n" + table(("ETCD", "MEMBER", "STATE"), members),
        f"\nLast backup: {health.last_backup.name if health.last_backup else 'none'}",
        f"Earliest expiry: {' on '.join(health.expiry) if health.expiry else 'not reported'}",
    ]
    return "\n".join([*lines, *(found.text for found in health.others)])


def _document(health: Health) -> dict[str, object]:
    backup, rows = health.last_backup, zip(_machines(health), health.machines.values(), strict=True)
    return {
        "healthy": not health.is_bad,
        "machines": [
            {**dict(zip(COLUMNS, row, strict=True)), "healthy": not found.is_bad} for row, found in rows
        ],
        "etcd": [
            {"cluster": cluster, "member": member, "state": found.text, "healthy": not found.is_bad}
            for (cluster, member), found in health.members.items()
        ],
        "lastBackup": backup
        and {"name": backup.name, "taken": backup.taken.isoformat(), "bytes": backup.size},
        "earliestExpiry": health.expiry and {"time": health.expiry[0], "on": health.expiry[1]},
        "findings": [{"text": found.text, "healthy": not found.is_bad} for found in health.others],
    }


def _revision(machine: Instance, report: Status | None) -> str:
    """Return what the machine runs now, which a change in place has made other than its tag."""
    if report and report.files and revisions.files_part(machine.revision):
        return revisions.joined(revisions.launch_part(machine.revision), machine_files.digest(report.files))
    return machine.revision
