"""The machines that serve the API: masters, and API-server nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi

from .cluster_base import ClusterBase
from .etcd import EtcdCluster
from .parts.control_plane_pool import ControlPlanePool
from .parts.shared import SharedResources
from .protocol import layout
from .render.bucket_config import api_names
from .spec.findings import listed
from .spec.topology import Role, etcd_clusters

FixedMachines = ControlPlanePool  # its name in version 1


@dataclass(frozen=True)
class ApiServersArgs:
    cluster: ClusterBase
    etcd: Sequence[EtcdCluster]


class ApiServers(ControlPlanePool):
    """Builds the machines that run an API server, with no controller manager, scheduler or CA key."""

    def __init__(
        self, name: str, base: ApiServersArgs | SharedResources, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        if isinstance(base, SharedResources):  # version 1's way, which needs a `launch` later
            super().__init__("ApiServers", name, base, Role.API_SERVER, opts)
            return
        cluster = base.cluster
        super().__init__("ApiServers", name, cluster.shared, Role.API_SERVER, cluster.lend_options(opts))
        self._pin_and_launch(cluster.aws_inputs, _members(base.etcd))


@dataclass(frozen=True)
class MastersArgs:
    cluster: ClusterBase
    etcd: Sequence[EtcdCluster]  # each one that the spec has
    api_servers: ApiServers | None = None  # if the spec has any


class Masters(ControlPlanePool):
    """Builds the masters, and publishes what every machine reads as it boots."""

    def __init__(
        self, name: str, base: MastersArgs | SharedResources, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        if isinstance(base, SharedResources):  # version 1's way, which needs a `launch` later
            super().__init__("Masters", name, base, Role.MASTER, opts)
            return
        _refuse_missing_parts(name, base)
        cluster = base.cluster
        super().__init__("Masters", name, cluster.shared, Role.MASTER, cluster.lend_options(opts))
        # Every machine that serves the API.
        self.api_addresses = self.addresses | (base.api_servers.addresses if base.api_servers else {})
        for etcd in base.etcd:
            etcd.assign_volumes(self.addresses)
        cluster.boot_config.append(self._publish_config(cluster))
        # Each name is an object of its own, so that one which a change drops is served until the roll ends.
        names = [
            self.shared.store.put(cluster, layout.API_NAMES + host, host)
            for host in api_names(cluster.spec, cluster.names)
        ]
        formerly = [pulumi.Alias(name=cluster.part_name, parent=cluster)]
        self._pin_and_launch(
            cluster.aws_inputs, [*cluster.boot_config, *names, *_members(base.etcd)], formerly
        )

    def _publish_config(self, cluster: ClusterBase) -> pulumi.Resource:
        spec, backups, store = cluster.spec, cluster.spec.backups, self.shared.store
        document: dict[str, object] = {
            "apiServers": {name: {"address": fixed.private_ip} for name, fixed in self.api_addresses.items()},
            "authorities": {name: pair.certificate for name, pair in cluster.pki.generations[0].items()},
            "backups": {
                "bucket": store.backups.id,
                "intervalMinutes": backups.interval_minutes,
                "keep": backups.keep,
                **({"copyTo": backups.copy_to} if backups.copy_to else {}),
            },
        }
        if (repair := cluster.spec.repair).enabled:
            boot_seconds = cluster.spec.timeouts.boot_seconds
            document["repair"] = {"afterMinutes": repair.after_minutes, "bootSeconds": boot_seconds}
        optional = {
            "additionalCidrs": sorted(map(str, spec.network.additional_cidrs)),
            "rotation": spec.rotation.generations,
            "isRecovered": bool(spec.restore_from),
            "publishesToCloudWatch": spec.monitoring.cloud_watch,
            "keepsAuditLog": spec.security.audit_log.enabled and spec.security.audit_log.keep_in_bucket,
        }
        document |= {key: value for key, value in optional.items() if value}
        return store.put_json(cluster, layout.CLUSTER_CONFIG, document, after=cluster.prepare_bucket())


def _members(etcd: Sequence[EtcdCluster]) -> list[pulumi.Resource]:
    return [member for cluster in etcd for member in cluster.members]


def _refuse_missing_parts(name: str, args: MastersArgs) -> None:
    spec, given = args.cluster.spec, {etcd.cluster for etcd in args.etcd}
    missing = [
        f"an EtcdCluster for etcd.{cluster}" for cluster in etcd_clusters(spec) if cluster not in given
    ]
    if spec.api_servers.count and not args.api_servers:
        missing.append("the ApiServers for apiServers.count")
    if missing:
        raise pulumi.RunError(
            f"Masters {name}: the spec needs {listed(missing, 'and')}; pass that in MastersArgs"
        )
