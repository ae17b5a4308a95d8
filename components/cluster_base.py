"""What a cluster needs before its first machine: keys, network, firewall, buckets and roles."""

from dataclasses import asdict

import pulumi
import pulumi_aws as aws

from .network import Network, NetworkArgs
from .operations.account.needs import needs_of
from .operations.resources import BucketPreparation, Guard, Inputs, Leftovers
from .parts.component import Component
from .parts.firewall import Firewall, FirewallArgs
from .parts.images import Images
from .parts.outputs import as_input
from .parts.pki import Pki
from .parts.preflight import check_cluster, outputs_checked
from .parts.roles import Roles, RolesArgs
from .parts.rolls import Rolls
from .parts.shared import SharedResources
from .parts.stack import ClusterArgs
from .parts.store import Store, StoreArgs
from .parts.tagging import tagging
from .render.names import Names
from .spec import changes
from .spec.models.cluster import ClusterSpec
from .spec.topology import etcd_hosts


class ClusterBase(Component):
    """A cluster with no machines. `EtcdCluster`, `ApiServers`, `Masters` and `NodeGroup` add them."""

    def __init__(self, name: str, args: ClusterArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        check_cluster(args)
        super().__init__("Cluster", name, pulumi.ResourceOptions.merge(opts, tagging(args.spec.tags)))
        self.spec, self._access = args.spec, args.access
        if args.secrets.keys() != args.spec.secrets.keys():
            self.spec = args.spec.model_copy(update={"secrets": dict.fromkeys(args.secrets, "set")})
        self.names = Names(self.spec.cluster_name, self.spec.region, self._account())
        self.guard = self.new_guard(
            name, self.spec, self.child(depends_on=outputs_checked(self.spec, self.spec))
        )
        protected = self.guarded(protect=self.spec.deletion_protection)
        self.pki = Pki(f"{name}-pki", protected, self.aws_inputs, self.spec.rotation)
        self.network = Network(f"{name}-network", NetworkArgs(self.spec.network, self.names), protected)
        self.shared = self._shared_resources(args)
        # What a new node reads from the bucket as it boots. `Masters` publishes it.
        self.boot_config: list[pulumi.Resource] = []
        self.whole_spec = self.spec  # with the node groups that the program has added so far
        self.rolls: Rolls | None = None  # set once there is a control plane to roll

    @property
    def aws_inputs(self) -> Inputs:
        """The inputs that tell a dynamic resource where the cluster is, and how to sign in."""
        access = self._access.as_input()
        hidden = pulumi.Output.secret(access) if self._access.secret_key else access
        return {"location": asdict(self.names), "access": hidden}

    def new_guard(self, name: str, spec: ClusterSpec, opts: pulumi.ResourceOptions) -> Guard:
        """Make the resource that refuses, in the preview, a change to `spec` that can't be applied."""
        inputs = {"facts": as_input(changes.facts(spec)), "needs": needs_of(spec, self.names).as_input()}
        if spec is self.spec and spec.restore_from:
            inputs["recovery"] = self._recovery()
        return Guard(name, {**self.aws_inputs, **inputs}, opts)

    def prepare_bucket(self) -> list[pulumi.Resource]:
        """Make the resource that a rotation, a recovery or the backups' copy needs before machines boot."""
        spec, store = self.spec, self.shared.store
        if not (spec.rotation.generations or spec.restore_from or spec.backups.copy_to):
            return []
        inputs = {
            **self.aws_inputs,
            "rotation": spec.rotation.generations,
            "backupPlaces": store.backup_places,
        }
        if spec.restore_from:
            founder = etcd_hosts(spec, "main")[0].name
            inputs |= {"recovery": self._recovery(), "backupBucket": store.backups.id, "founder": founder}
        return [BucketPreparation(self.part_name, inputs, self.child(depends_on=store.keys))]

    def _recovery(self) -> dict[str, object]:
        """Return the fields of operations.recovery.Recovery."""
        spec, api = self.spec, self.spec.api
        record = {"publicName": api.public_name, "zone": api.zone, "isZonePrivate": api.dns == "private"}
        return {
            "url": spec.restore_from,
            "serviceCidr": str(spec.network.service_cidr),
            "minor": int(spec.kubernetes_version.split(".")[1]),
            **(record if api.dns != "none" else {}),
        }

    def guarded(self, *, protect: bool | None = None) -> pulumi.ResourceOptions:
        """Return the options of a child that must not change before the guard has agreed."""
        return self.child(depends_on=[self.guard], protect=protect)

    def lend_options(self, opts: pulumi.ResourceOptions | None) -> pulumi.ResourceOptions:
        """Have a component wait for the guard, and give it the cluster's AWS provider and tags."""
        opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=[self.guard]))
        if opts.parent is self:
            return opts
        provider = self.get_provider("aws:index:Provider")
        inherited = pulumi.ResourceOptions(providers=[provider] if provider else None)
        return pulumi.ResourceOptions.merge(inherited.merge(opts), tagging(self.spec.tags))

    def _account(self) -> str:
        try:
            return aws.get_caller_identity(opts=pulumi.InvokeOptions(parent=self)).account_id
        except Exception as error:  # the SDK raises nothing more specific
            raise pulumi.RunError(
                f"Could not sign in to AWS in {self.spec.region}. "
                f"Check aws:region and your credentials ({error})"
            ) from None

    def _shared_resources(self, args: ClusterArgs) -> SharedResources:
        name, spec, names, guarded = self.part_name, self.spec, self.names, self.guarded()
        network = self.network
        firewall = Firewall(f"{name}-firewall", FirewallArgs(spec, names, network.vpc_id), guarded)
        store = Store(
            f"{name}-store", StoreArgs(spec, names, self.pki, args.api_certificate_key, args.secrets), guarded
        )
        roles = Roles(f"{name}-roles", RolesArgs(spec, names, store.backups.id), guarded)
        images = Images(f"{name}-images", store, guarded, spec.machines.image_version)
        leftovers = Leftovers(
            name,
            {
                **self.aws_inputs,
                "vpcId": network.vpc_id,
                "shared": bool(spec.network.vpc_id),
                "seconds": spec.timeouts.destroy_seconds,
            },
            self.child(depends_on=[*network.routes, *firewall.groups.values()]),
        )
        return SharedResources(name, spec, names, network, firewall, roles, store, images, leftovers)
