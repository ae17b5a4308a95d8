"""A whole cluster. This file is the order in which its parts depend on each other."""

from dataclasses import asdict

import pulumi
import pulumi_aws as aws

from .addons import Addons, AddonsArgs
from .api_endpoint import ApiEndpoint, ApiEndpointArgs
from .etcd import EtcdCluster, EtcdClusterArgs
from .manifests.identity import needs_issuer
from .masters import ApiServers, FixedMachines, Masters
from .network import Network, NetworkArgs
from .node_group import NodeGroup, NodeGroupArgs
from .operations.resources import ControlPlaneRoll, FirstVersions, Guard, Inputs, Leftovers, NodeRoll
from .parts.firewall import Firewall, FirewallArgs
from .parts.foundation import FixedAddress, Foundation
from .parts.images import Images
from .parts.machines import Machines
from .parts.part import Part
from .parts.pki import KeyPair, Pki
from .parts.roles import Roles, RolesArgs
from .parts.stack import ClusterArgs
from .parts.store import Store, StoreArgs
from .parts.tagging import tagging
from .protocol import layout
from .render.bucket_config import api_names
from .render.kubeconfig import ENDPOINT_RECORD, certificate_user, kubeconfig, oidc_user
from .render.limits import user_data_errors
from .render.names import Names
from .render.revision import machine_settings
from .service_accounts import Issuer, IssuerArgs, ServiceAccountRoles, ServiceAccountRolesArgs
from .spec import changes
from .spec.addresses import cluster_dns
from .spec.checks.cluster import check
from .spec.findings import ConfigError, Finding
from .spec.topology import etcd_clusters, node_groups

# Pulumi's SDK walks all that lies behind each dependency, so one resource for every group would be quadratic.
GROUPS_PINNED_TOGETHER = 50


class Cluster(Part):
    """`outputs` holds kubeconfig, apiEndpoint and the rest. They resolve when the cluster is healthy."""

    def __init__(self, name: str, args: ClusterArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        _refuse_faults(args)
        super().__init__("Cluster", name, pulumi.ResourceOptions.merge(opts, tagging(args.spec.tags)))
        self._args, spec = args, args.spec
        self._names = Names(spec.cluster_name, spec.region, self._account())
        self._protect = spec.deletion_protection
        self._guard = Guard(name, {**self._whereabouts(), "facts": changes.facts(spec)}, self.child())
        self.pki = Pki(f"{name}-pki", self.child(depends_on=[self._guard], protect=self._protect))
        base = self._foundation()
        fixed, workers, servers = self._machines(base)
        guarded = self.child(depends_on=[self._guard])
        self.endpoint = ApiEndpoint(f"{name}-api", ApiEndpointArgs(base, servers), guarded)

        self.issuer, accounts = self._service_accounts()

        # In-cluster objects come between the two rolls: they need an API, and the nodes need them.
        singles = [machines for part in fixed for machines in part.machines]
        control_plane = ControlPlaneRoll(
            name, self._plan(singles, shown=singles), self.child(depends_on=[*fixed, *self.endpoint.paths])
        )
        record = self.endpoint.publish(after=control_plane)
        operator = self._kubeconfig(
            self.endpoint.direct_urls[0], layout.API_NAME, self.pki.operator, control_plane
        )
        addons = Addons(
            f"{name}-addons",
            AddonsArgs(
                spec=spec,
                kubeconfig=operator,
                control_plane=control_plane,
                names=self._names,
                issuer=self.issuer,
                vpc_id=base.network.vpc_id,
            ),
            self.child(),
        )
        # With a certificate of the user's own for the public name, people ask for the cluster's instead.
        server_name = layout.API_NAME if spec.api.certificate else None
        published = self._publish_endpoint(base, server_name, after=control_plane)
        nodes = self._roll_nodes(singles, workers, after=[control_plane, addons])
        # It is the first to be deleted, so protecting it stops a destroy before anything else goes. The
        # nodes' roll can't be, or it would have to wait for the DNS record.
        parts = [nodes, self.endpoint, published, self.pki, base.store, base.network, self.issuer, accounts]
        self.ready = base.store.put(
            self, "state/built", "built", after=filter(None, parts), protect=self._protect
        )

        self.kubeconfig = self._kubeconfig(self.endpoint.admin_url, server_name, self.pki.admin, self.ready)
        self.outputs: dict[str, pulumi.Input[object]] = {
            "kubeconfig": self.kubeconfig,
            "apiEndpoint": _after(control_plane, self.endpoint.url),
            "certificateAuthority": self.pki.cluster_authority,
            "bucket": base.store.bucket.id,
            "backupBucket": base.store.backups.id,
            "vpcId": base.network.vpc_id,
            "serviceAccountIssuer": self._names.issuer,
            **({"serviceAccountProviderArn": self.issuer.provider.arn} if self.issuer else {}),
            **({"serviceAccountRoles": accounts.arns} if accounts else {}),
            **({"apiRecord": record} if record else {}),
        }
        self.register_outputs(self.outputs)

    def _account(self) -> str:
        try:
            return aws.get_caller_identity(opts=pulumi.InvokeOptions(parent=self)).account_id
        except Exception as error:  # the SDK raises nothing more specific
            raise pulumi.RunError(
                f"Could not sign in to AWS in {self._args.spec.region}. "
                f"Check aws:region and your credentials ({error})"
            ) from None

    def _service_accounts(self) -> tuple[Issuer | None, ServiceAccountRoles | None]:
        name, spec = self.part_name, self._args.spec
        if not needs_issuer(spec):
            return None, None
        key = self.pki.service_account_public_key
        issuer = Issuer(f"{name}-issuer", IssuerArgs(self._names, key), self.child(depends_on=[self._guard]))
        if not spec.iam.service_accounts:
            return issuer, None
        roles = ServiceAccountRolesArgs(spec, self._names, issuer)
        return issuer, ServiceAccountRoles(f"{name}-service-accounts", roles, self.child())

    def _roll_nodes(
        self, singles: list[Machines], workers: list[NodeGroup], after: list[pulumi.Resource]
    ) -> NodeRoll:
        spec, groups = self._args.spec, [part.machines for part in workers]
        inputs = {**self._plan(singles + groups, shown=groups), "facts": changes.facts(spec)}
        return NodeRoll(self.part_name, inputs, self.child(depends_on=[*after, *workers]))

    def _publish_endpoint(
        self, base: Foundation, server_name: str | None, after: pulumi.CustomResource
    ) -> pulumi.Resource:
        document = {
            "url": _after(after, self.endpoint.admin_url),
            "serverName": server_name,
            "authority": self.pki.cluster_authority,
            "oidcUser": oidc_user(base.spec.access.oidc),
        }
        return base.store.put_json(self, ENDPOINT_RECORD, document)

    def _machines(
        self, base: Foundation
    ) -> tuple[list[FixedMachines], list[NodeGroup], dict[str, FixedAddress]]:
        """The control plane, the node groups and the API servers' addresses. They all boot together."""
        name, spec = self.part_name, base.spec
        masters = Masters(f"{name}-masters", base, self.child())
        fixed: list[FixedMachines] = [masters]
        if spec.api_servers.count:
            fixed.append(ApiServers(f"{name}-api-servers", base, self.child()))
        servers = {server: address for part in fixed for server, address in part.addresses.items()}
        members: list[pulumi.Resource] = []
        for cluster in etcd_clusters(spec):
            etcd = EtcdCluster(
                f"{name}-etcd-{cluster}", EtcdClusterArgs(base, cluster, masters.addresses), self.child()
            )
            fixed.append(etcd)
            members += etcd.members
        workers = [
            NodeGroup(f"{name}-{group.name}", NodeGroupArgs(base, group), self.child())
            for group in node_groups(spec)
        ]
        config, served = self._publish_config(base, servers)
        versions = self._first_versions(name, [machines for part in fixed for machines in part.machines])
        for part in fixed:
            part.launch([versions, config, *served, *members])
        for start in range(0, len(workers), GROUPS_PINNED_TOGETHER):
            batch = workers[start : start + GROUPS_PINNED_TOGETHER]
            versions = self._first_versions(f"{name}-nodes-{start}", [part.machines for part in batch])
            for group in batch:
                group.launch([versions, config])
        return fixed, workers, servers

    def _first_versions(self, name: str, groups: list[Machines]) -> FirstVersions:
        templates = {
            m.group.name: {"id": m.template.id, "version": m.template.latest_version} for m in groups
        }
        return FirstVersions(name, {**self._whereabouts(), "templates": templates}, self.child())

    def _foundation(self) -> Foundation:
        name, args, names = self.part_name, self._args, self._names
        guarded = self.child(depends_on=[self._guard])
        network = Network(f"{name}-network", NetworkArgs(args.spec.network, names), guarded)
        firewall = Firewall(f"{name}-firewall", FirewallArgs(args.spec, names, network.vpc_id), guarded)
        store = Store(
            f"{name}-store", StoreArgs(args.spec, names, self.pki, args.api_certificate_key), guarded
        )
        roles = Roles(f"{name}-roles", RolesArgs(args.spec, names, store.backups.id), guarded)
        images = Images(f"{name}-images", store, guarded)
        leftovers = Leftovers(
            name,
            {
                **self._whereabouts(),
                "vpcId": network.vpc_id,
                "shared": bool(args.spec.network.vpc_id),
                "seconds": args.spec.timeouts.destroy_seconds,
            },
            self.child(depends_on=[*network.routes, *firewall.groups.values()]),
        )
        return Foundation(name, args.spec, names, network, firewall, roles, store, images, leftovers)

    def _publish_config(
        self, base: Foundation, servers: dict[str, FixedAddress]
    ) -> tuple[pulumi.Resource, list[pulumi.Resource]]:
        spec, store = base.spec, base.store
        document = {
            "apiServers": {server: {"address": address.private_ip} for server, address in servers.items()},
            "authorities": {name: pair.certificate for name, pair in self.pki.authorities.items()},
            "backups": {
                "bucket": store.backups.id,
                "intervalMinutes": spec.backups.interval_minutes,
                "keep": spec.backups.keep,
            },
        }
        served: list[pulumi.Resource] = [
            store.put(self, layout.API_NAMES + host, host) for host in api_names(spec, self._names)
        ]
        return store.put_json(self, layout.CLUSTER_CONFIG, document), served

    def _whereabouts(self) -> Inputs:
        access = self._args.access
        hidden = pulumi.Output.secret(access.as_input()) if access.secret_key else access.as_input()
        return {"location": asdict(self._names), "access": hidden}

    def _plan(self, launched: list[Machines], shown: list[Machines]) -> Inputs:
        """The inputs of a roll: operations.plan.Plan, and the settings that a preview should show."""
        spec, operator = self._args.spec, self.pki.operator
        first = {item.group.pool: item.group for item in reversed(shown)}
        credentials = {
            "authority": self.pki.cluster_authority,
            "certificate": operator.certificate,
            "key": operator.key,
        }
        return {
            **self._whereabouts(),
            "credentials": pulumi.Output.secret(credentials),
            "settings": {pool: machine_settings(spec, group, self._names) for pool, group in first.items()},
            "groups": {item.group.name: item.plan for item in launched},
            "apiUrls": self.endpoint.direct_urls,
            "apiNames": api_names(spec, self._names),
            "clusterDns": str(cluster_dns(spec.network)),
            "clusterDomain": spec.network.cluster_domain,
            "hasPodNetwork": spec.network.plugin != "none",
            "bootSeconds": spec.timeouts.boot_seconds,
            "drainSeconds": spec.timeouts.drain_seconds,
            "replace": spec.replace,
            "encryptsSecrets": spec.security.encrypt_secrets,
        }

    def _kubeconfig(
        self, url: pulumi.Output[str], server_name: str | None, user: KeyPair, after: pulumi.CustomResource
    ) -> pulumi.Output[str]:
        def render(got: list[str]) -> str:
            return kubeconfig(self._names.cluster, got[0], server_name, got[1], certificate_user(*got[2:]))

        parts = pulumi.Output.all(_after(after, url), self.pki.cluster_authority, user.certificate, user.key)
        return pulumi.Output.secret(parts.apply(render))


def _refuse_faults(args: ClusterArgs) -> None:
    errors: list[Finding] = []
    if args.spec is not args.checked:
        errors, warnings = check(args.spec)
        for warning in warnings:
            pulumi.warn(f"{args.spec.cluster_name}: {warning}")
    errors = errors or user_data_errors(args.spec)
    if args.spec.api.certificate and args.api_certificate_key is None:
        errors.append(Finding("api.certificate", "needs its private key; pass api_certificate_key"))
    if errors:
        raise pulumi.RunError(str(ConfigError(errors)))


def _after(resource: pulumi.CustomResource, value: pulumi.Output[str]) -> pulumi.Output[str]:
    """By its id, which stays known in the preview of an update."""
    return pulumi.Output.all(resource.id, value).apply(lambda got: str(got[1]))
