"""A whole cluster. This file is the order in which its components depend on each other."""

import pulumi

from .addons import Addons, AddonsArgs
from .api_endpoint import ApiEndpoint, ApiEndpointArgs
from .cluster_base import ClusterBase
from .etcd import EtcdCluster, EtcdClusterArgs
from .manifests.identity import needs_issuer
from .masters import ApiServers, ApiServersArgs, Masters, MastersArgs
from .node_group import NodeGroup, NodeGroupArgs
from .parts.alarms import Alarms
from .parts.control_plane_pool import ControlPlanePool
from .parts.history import keep_history
from .parts.kubeconfigs import admin_kubeconfig, once_made, operator_kubeconfig, publish_endpoint
from .parts.rolls import Rolls
from .parts.stack import ClusterArgs
from .service_accounts import Issuer, IssuerArgs, ServiceAccountRoles, ServiceAccountRolesArgs
from .spec.topology import etcd_clusters, node_groups


class Cluster(ClusterBase):
    """Builds and operates a cluster. `kubeconfig` resolves once it is healthy; `outputs` has the rest."""

    def __init__(self, name: str, args: ClusterArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(name, args, opts)
        spec, shared = self.spec, self.shared
        masters, pools = self._control_plane()
        self.node_groups = {
            group.pool: NodeGroup(
                f"{name}-{group.name}", NodeGroupArgs(cluster=self, key=group.pool), self.child()
            )
            for group in node_groups(spec)
        }
        self.endpoint = ApiEndpoint(
            f"{name}-api", ApiEndpointArgs(shared, masters.api_addresses), self.guarded()
        )
        self.issuer, accounts = self._service_accounts()

        # In-cluster objects come between the two rolls: they need an API, and the nodes need them.
        hosts = [machines for pool in pools for machines in pool.machines]
        self.rolls = Rolls(self, shared, self.pki, self.aws_inputs, hosts, self.endpoint.direct_urls)
        api = self.rolls.roll_control_plane(after=[*pools, *self.endpoint.paths])
        record = self.endpoint.publish(after=api)
        trusting = self._after_new_keys(api)
        addons = self._addons(api, trusting)
        published = publish_endpoint(self, shared, self.pki, once_made(trusting, self.endpoint.admin_url))
        workers = self.node_groups.values()
        nodes = self.rolls.roll_nodes(
            [group.machines for group in workers], after=[api, trusting, addons, *workers]
        )
        deletions = self.rolls.guard_deletions([*pools, *workers], first=self.guard)

        # This object is the first to be deleted, so protecting it stops a destroy before anything else goes.
        # The nodes' roll can't take that part, or it would have to wait for the DNS record.
        built = [
            nodes,
            self.endpoint,
            published,
            self.pki,
            shared.store,
            self.network,
            self.issuer,
            accounts,
            deletions,
            *keep_history(self, spec, shared.store, after=[nodes]),
            Alarms(f"{name}-alarms", spec, self.names, self.child(depends_on=[nodes]))
            if spec.monitoring.cloud_watch
            else None,
        ]
        self.ready = shared.store.put(
            self, "state/built", "built", after=filter(None, built), protect=spec.deletion_protection
        )
        self.kubeconfig = admin_kubeconfig(shared, self.pki, once_made(self.ready, self.endpoint.admin_url))
        self.subnet_ids = self.network.subnet_ids
        self.edge_subnet_ids = self.network.edge_subnet_ids
        self.route_table_ids = self.network.route_table_ids
        self.security_group_ids = shared.firewall.ids
        self.outputs: dict[str, pulumi.Input[object]] = {
            "kubeconfig": self.kubeconfig,
            "apiEndpoint": once_made(api, self.endpoint.url),
            "certificateAuthority": self.pki.cluster_authority,
            "bucket": shared.store.bucket.id,
            "backupBucket": shared.store.backups.id,
            "vpcId": self.network.vpc_id,
            "subnetIds": self.subnet_ids,
            **({"edgeSubnetIds": self.edge_subnet_ids} if spec.network.topology == "private" else {}),
            "routeTableIds": self.route_table_ids,
            "securityGroupIds": dict(self.security_group_ids),
            "nodeGroups": {key: group.outputs for key, group in self.node_groups.items()},
            "serviceAccountIssuer": self.names.issuer,
            **({"serviceAccountProviderArn": self.issuer.provider.arn} if self.issuer else {}),
            **({"serviceAccountRoles": accounts.arns} if accounts else {}),
            **({"apiRecord": record} if record else {}),
        }
        self.register_outputs(self.outputs)

    def _control_plane(self) -> tuple[Masters, list[ControlPlanePool]]:
        """Return the masters, and every pool of control-plane machines. They all boot together."""
        name = self.part_name
        etcd = [
            EtcdCluster(f"{name}-etcd-{cluster}", EtcdClusterArgs(self, cluster), self.child())
            for cluster in etcd_clusters(self.spec)
        ]
        api_servers = None
        if self.spec.api_servers.count:
            api_servers = ApiServers(f"{name}-api-servers", ApiServersArgs(self, etcd), self.child())
        masters = Masters(f"{name}-masters", MastersArgs(self, etcd, api_servers), self.child())
        return masters, [masters, *([api_servers] if api_servers else []), *etcd]

    def _service_accounts(self) -> tuple[Issuer | None, ServiceAccountRoles | None]:
        name, spec = self.part_name, self.spec
        if not needs_issuer(spec):
            return None, None
        key = self.pki.service_account_public_key
        issuer = Issuer(
            f"{name}-issuer",
            IssuerArgs(self.names, key, self.aws_inputs),
            self.guarded(protect=spec.deletion_protection),
        )
        if not spec.iam.service_accounts:
            return issuer, None
        roles = ServiceAccountRolesArgs(spec, self.names, issuer)
        return issuer, ServiceAccountRoles(f"{name}-service-accounts", roles, self.child())

    def _after_new_keys(self, api: pulumi.CustomResource) -> pulumi.CustomResource:
        """Return the resource after which the API is this cluster's own, and takes the wanted CA's logins."""
        assert self.rolls
        last = self.rolls.take_over(api) if self.spec.restore_from else api
        if self.spec.rotation.generations:
            return self.rolls.rotate_keys(after=[last, *filter(None, [self.issuer])])
        return last

    def _addons(self, api: pulumi.CustomResource, trusting: pulumi.CustomResource) -> Addons:
        args = AddonsArgs(
            spec=self.spec,
            kubeconfig=operator_kubeconfig(
                self.shared, self.pki, once_made(trusting, self.endpoint.direct_urls[0])
            ),
            control_plane=api,
            names=self.names,
            issuer=self.issuer,
            vpc_id=self.network.vpc_id,
        )
        return Addons(f"{self.part_name}-addons", args, self.child())
