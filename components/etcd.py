"""One etcd cluster: a volume for each member and, if it is dedicated, the machines that hold them."""

from collections.abc import Mapping
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from .masters import FixedMachines
from .parts.foundation import FixedAddress, Foundation
from .protocol import layout
from .spec.topology import Group, Role, etcd_clusters, etcd_hosts


@dataclass(frozen=True)
class EtcdClusterArgs:
    base: Foundation
    cluster: str  # main or events
    masters: Mapping[str, FixedAddress]


class EtcdCluster(FixedMachines):
    def __init__(self, name: str, args: EtcdClusterArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("EtcdCluster", name, args.base, Role(f"etcd-{args.cluster}"), opts)
        hosts = {**args.masters, **self.addresses}
        self.members = [
            self._member(args, host, hosts[host.name]) for host in etcd_hosts(args.base.spec, args.cluster)
        ]

    def _member(self, args: EtcdClusterArgs, group: Group, address: FixedAddress) -> pulumi.Resource:
        base, cluster, host = args.base, args.cluster, group.name
        volume = aws.ebs.Volume(
            f"{self.part_name}-{host}",
            availability_zone=address.subnet.zone,
            size=etcd_clusters(base.spec)[cluster].volume_size,
            type="gp3",
            encrypted=True,
            kms_key_id=base.spec.security.kms_key_arn,
            final_snapshot=cluster == "main" and base.spec.backups.keep_after_destroy,
            tags=group.machine.tags
            | base.names.tagged(f"{host}-etcd-{cluster}")
            | {layout.ETCD_TAG: cluster},
            opts=self.child(),
        )
        key = f"{layout.etcd_members(cluster)}{host}.json"
        return base.store.put_json(self, key, {"address": address.private_ip, "volumeId": volume.id})
