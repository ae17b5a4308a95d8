"""Imports the etcd clusters and their backup settings."""

from ..spec.models.etcd import EtcdClusterSpec
from ..spec.models.upkeep import BackupsSpec
from ..spec.readers import units
from .draft import Draft
from .groups import carry_kms_key, carry_machines, merge_pool, quorum_size
from .ledger import Field, Kind
from .manifest import InstanceGroup, Manifest
from .network import Layout

_OPTIONS = {
    f"ETCD_{option.upper().replace('-', '_')}": option
    for option in (
        *("election-timeout", "heartbeat-interval", "log-level", "max-request-bytes"),
        *("max-txn-ops", "metrics", "quota-backend-bytes", "snapshot-count"),
    )
}


def _carry_placement(
    manifest: Manifest, layout: Layout, cluster: Field, name: str, draft: Draft
) -> list[InstanceGroup]:
    """Import where an etcd cluster's members run, and return its groups of dedicated hosts, if any."""
    members = cluster["etcdMembers"]
    homes = [member["instanceGroup"] for member in members.each()]
    for home in homes:
        if home.text() in [group.name for group in manifest.with_role("Master", "Etcd")]:
            home.use()
        else:
            home.omit("names no group of masters or etcd hosts in this file")
    hosts = [group for group in manifest.with_role("Etcd") if group.name in [home.text() for home in homes]]
    count = quorum_size(len(homes), 7) if hosts else draft.get("masters.count")
    if count != len(homes):
        why = "a quorum takes 1, 3, 5 or 7" if hosts else "each master holds one"
        members.note(f"there are {count} members, not {len(homes)}: {why}")
    if hosts:
        draft.put(("etcd", name, "placement"), "dedicated")
        draft.put(("etcd", name, "members"), count, members)
        merge_pool(hosts, layout, count, "etcd's hosts")
        if name == "events":
            members.note("dedicated hosts serve one etcd cluster, so events has machines of its own")
        for group in hosts:
            carry_machines(manifest, layout, group, ("etcd", name), draft)
    return hosts


def _carry_volumes(members: list[Field], name: str, draft: Draft) -> None:
    default = EtcdClusterSpec().volume_size
    sizes = [member["volumeSize"] for member in members]
    if any(sizes):
        largest = max(size.integer(default) for size in sizes)
        draft.put(("etcd", name, "volumeSize"), largest, *sizes)
        for size in sizes:
            if size.integer(default) != largest:
                size.note(f"members have one size, which is the largest: {largest} GiB")
    for member in members:
        if member["encryptedVolume"].boolean():
            member["encryptedVolume"].needs_no_setting("volumes are always encrypted")
        carry_kms_key(member["kmsKeyId"], draft)
        for key in ("volumeType", "volumeIops", "volumeThroughput"):
            draft.copy(("etcd", name, key), member[key])


def _carry_options(cluster: Field, draft: Draft) -> None:
    for variable in cluster["manager"]["env"].each():
        if option := _OPTIONS.get(variable["name"].text()):
            draft.put(
                ("etcd", "options", option), variable["value"].text(), variable["name"], variable["value"]
            )
    if cluster["manager"]["listenMetricsURLs"].each():
        draft.put("etcd.metrics.enabled", True)
        cluster["manager"]["listenMetricsURLs"].omit(
            "main's are on port 2383, and events' on 2384", Kind.CHANGED
        )


def _carry_backups(manager: Field, draft: Draft) -> None:
    interval, days = manager["backupInterval"], manager["backupRetentionDays"]
    minutes = BackupsSpec().interval_minutes
    if interval.text():
        try:
            minutes = max(1, round(units.seconds(units.duration(interval.text())) / 60))
            draft.put("backups.intervalMinutes", minutes, interval)
        except ValueError as error:
            interval.refuse(str(error))
    if days:
        keep = max(1, days.integer(0) * 24 * 60 // minutes)
        draft.put("backups.keep", keep, days)
        days.note(f"backups are kept by number and not thinned, so this comes to {keep} of them")


def carry_etcd(manifest: Manifest, layout: Layout, draft: Draft) -> None:
    seen, hosts = set(), []
    for cluster in manifest.spec["etcdClusters"].each():
        name = cluster["name"].text()
        if name in seen or name not in ("main", "events"):
            cluster.omit("Keelson runs one etcd cluster for Kubernetes' state, and one for events")
            continue
        seen.add(name)
        cluster["name"].use()
        if name == "events":
            draft.put("etcd.events.enabled", True, cluster["name"])
        else:
            _carry_backups(cluster["manager"], draft)
        _carry_options(cluster, draft)
        hosts += _carry_placement(manifest, layout, cluster, name, draft)
        _carry_volumes(cluster["etcdMembers"].each(), name, draft)
    for group in manifest.with_role("Etcd"):
        if group not in hosts:
            group.document.omit("holds no member of the main or the events etcd cluster")
