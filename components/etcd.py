"""One etcd cluster: a volume for each member and, if it is dedicated, the machines that hold them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi
import pulumi_aws as aws

from .cluster_base import ClusterBase
from .operations.resources import VolumeGuard
from .parts.control_plane_pool import ControlPlanePool
from .parts.outputs import as_input, checked_by
from .parts.shared import FixedAddress, SharedResources
from .protocol import layout
from .spec.findings import listed
from .spec.topology import Group, Role, etcd_clusters, etcd_hosts

GP3_DEFAULTS = (3000, 125)


@dataclass(frozen=True)
class EtcdClusterArgs:
    base: ClusterBase | SharedResources
    cluster: str = "main"  # or events
    masters: Mapping[str, FixedAddress] = field(default_factory=dict)  # needed with version 1's `base` alone


class EtcdCluster(ControlPlanePool):
    """Builds `etcd.main` or `etcd.events`. Pass it to `Masters`, which may be where its members run."""

    def __init__(self, name: str, args: EtcdClusterArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        if args.cluster not in (enabled := etcd_clusters(args.base.spec)):
            raise pulumi.RunError(
                f"EtcdCluster {name}: cluster must be {listed(enabled)} with this spec, not {args.cluster}"
            )
        if isinstance(args.base, ClusterBase):
            shared, opts = args.base.shared, args.base.lend_options(opts)
        else:  # version 1's way, which needs a `launch` later
            shared = args.base
        super().__init__("EtcdCluster", name, shared, Role(f"etcd-{args.cluster}"), opts)
        self.cluster = args.cluster
        self.volumes = {host.name: self._volume(host) for host in etcd_hosts(self.shared.spec, self.cluster)}
        self._guard: VolumeGuard | None = None
        if isinstance(args.base, ClusterBase):
            ids = {host: volume.id for host, volume in self.volumes.items()}
            inputs = {**args.base.aws_inputs, "etcd": self.cluster, "volumes": ids}
            self._guard = VolumeGuard(name, inputs, self.child(protect=False))
        self.members: list[pulumi.Resource] = []  # each member's entry in the cluster's bucket
        self.assign_volumes({**args.masters, **self.addresses})
        if isinstance(args.base, ClusterBase):
            self._pin_and_launch(args.base.aws_inputs, self.members)

    def assign_volumes(self, addresses: Mapping[str, FixedAddress]) -> None:
        """Publish the address and the volume of each of these machines that holds a member."""
        self.members += [
            self.shared.store.put_json(
                self,
                f"{layout.etcd_members(self.cluster)}{host}.json",
                {"address": addresses[host].private_ip, "volumeId": checked_by(self._guard, volume.id)},
            )
            for host, volume in self.volumes.items()
            if host in addresses
        ]

    def _volume(self, host: Group) -> aws.ebs.Volume:
        spec, cluster = self.shared.spec, self.cluster
        assert host.zone is not None
        settings = etcd_clusters(spec)[cluster]
        # The provider keeps what is left out, so a stack that names gp3 gets its defaults back.
        is_reset = settings.volume_type == "gp3" and "volume_type" in settings.model_fields_set
        iops, throughput = GP3_DEFAULTS if is_reset else (None, None)
        return aws.ebs.Volume(
            f"{self.part_name}-{host.name}",
            availability_zone=self.shared.network.node_subnets[host.zone].zone,
            size=settings.volume_size,
            type=settings.volume_type,
            iops=settings.volume_iops or iops,
            throughput=settings.volume_throughput or throughput,
            encrypted=True,
            kms_key_id=as_input(spec.security.kms_key_arn),
            final_snapshot=cluster == "main" and spec.backups.keep_after_destroy,
            tags=host.machine.tags
            | self.shared.names.tagged(f"{host.name}-etcd-{cluster}")
            | {layout.ETCD_TAG: cluster},
            opts=self.child(protect=spec.deletion_protection),
        )
