"""Publishes the cluster's health to CloudWatch. It needs the API, so an alarm on silence covers that."""

from datetime import UTC, datetime

from ...protocol import instances, layout, signals
from ...protocol.etcd import member_names
from ...protocol.status import Status
from ..etcd import backups, etcdctl
from ..machine import Machine
from . import leases, nodes

TURN_SECONDS = 45


def publish(machine: Machine) -> None:
    if not machine.cluster.get("publishesToCloudWatch"):
        return
    if leases.try_acquire("keelson-signals", machine.identity.instance_id, TURN_SECONDS):
        dimensions = [{"Name": signals.DIMENSION, "Value": machine.settings.cluster}]
        data = [{"MetricName": n, "Value": v, "Dimensions": dimensions} for n, v in figures(machine).items()]
        machine.cloudwatch.put_metric_data(Namespace=signals.NAMESPACE, MetricData=data)


def figures(machine: Machine) -> dict[str, float]:
    now, members = datetime.now(UTC), _members(machine)
    healthy = [member for member in members if member]
    # Before the first backup, the time counts from when the cluster was given its agent.
    taken = backups.backup_bucket(machine).entries(layout.BACKUPS) or machine.bucket.entries(layout.AGENT)[:1]
    found: dict[str, float] = {
        signals.MEMBERS_DOWN: len(members) - len(healthy),
        signals.ETCD_ALARMS: sum(
            any("alarm:" in e for e in one.status().get("errors", [])) for one in healthy
        ),
        signals.NODES_NOT_READY: list(nodes.readiness().values()).count(False),
        signals.BACKUP_AGE: (now - max(entry["LastModified"] for entry in taken)).total_seconds() // 60,
    }
    if expiries := _expiries(machine):
        found[signals.DAYS_TO_EXPIRY] = (min(expiries) - now).days
    return found


def _members(machine: Machine) -> list[etcdctl.Client | None]:
    """Return a client of each member of each etcd cluster, or None for one that is down."""
    return [
        etcdctl.with_quorum(cluster, [etcdctl.member_config(machine, cluster, name)["address"]])
        for cluster in layout.ETCD_CLIENT_PORTS
        for name in member_names(machine.bucket, cluster)
    ]


def _expiries(machine: Machine) -> list[datetime]:
    """Return when the first certificate of each control-plane machine expires."""
    found = []
    for one in instances.alive(machine.ec2, machine.settings.cluster):
        group = machine.bucket.read(layout.group_config(one.group)) if one.role != "worker" else None
        document = group and machine.bucket.read(layout.report(group["roleId"], one.id, "status"))
        if document and (expires := Status.from_document(document).expires):
            found.append(datetime.fromisoformat(expires))
    return found
