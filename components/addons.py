"""The objects in the cluster, applied as soon as its API answers. The node roll judges their health."""

from dataclasses import dataclass
from importlib import import_module

import pulumi
import pulumi_kubernetes as kubernetes
from pydantic.alias_generators import to_snake

from .manifests import catalog, coredns, plugins
from .manifests.addon import Addon, Site
from .manifests.cloud_controller import cloud_config
from .manifests.objects import NAMESPACE, Object
from .parts.component import Component
from .parts.outputs import as_input
from .protocol.downloads import mirrored
from .render.names import Names
from .service_accounts import Issuer, ServiceAccountRole, ServiceAccountRoleArgs
from .spec.models.cluster import ClusterSpec

NEEDED_BY_PODS = ("ConfigMap", "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")


@dataclass(frozen=True)
class AddonsArgs:
    spec: ClusterSpec
    kubeconfig: pulumi.Output[str]
    control_plane: pulumi.Resource
    names: Names
    issuer: Issuer | None  # needed if manifests.needs_issuer says so
    vpc_id: pulumi.Input[str]


class Addons(Component):
    def __init__(self, name: str, args: AddonsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Addons", name, opts)
        self._args, spec = args, args.spec
        self.provider = kubernetes.Provider(
            name,
            kubeconfig=args.kubeconfig,
            cluster_identifier=args.names.prefix,  # or a new address would count as a new cluster
            enable_patch_force=True,  # or a field that somebody has edited would stop its object's update
            upsert_existing_objects=True,  # a restore can bring back objects that the state has dropped
            opts=self.child(),
        )
        self._apply_all(catalog.cluster_objects(spec), [])
        self._install_plugin()
        config = pulumi.Output.from_input(args.vpc_id).apply(
            lambda vpc_id: as_input(cloud_config(spec, vpc_id))
        )
        for addon in catalog.addons(spec):
            self._apply_all(catalog.addon_objects(addon, Site(spec, args.names, config)), self._role(addon))
        self.register_outputs({})

    def _install_plugin(self) -> None:
        before: list[pulumi.Resource] = []
        for release in plugins.releases(self._args.spec):
            made = kubernetes.helm.v3.Release(
                f"{self.part_name}-{release.name}",
                name=release.name,
                namespace=release.namespace,
                create_namespace=release.namespace != NAMESPACE,
                chart=mirrored(self._args.spec.mirrors.files, release.chart),
                values=release.values,
                skip_await=bool(release.images),  # the next release needs definitions to be established
                opts=self._in_cluster(before),
            )
            before = [made]

    def _role(self, addon: Addon) -> list[pulumi.Resource]:
        if addon.statements is None:
            return []
        spec, issuer = self._args.spec, self._args.issuer
        if issuer is None:
            raise pulumi.RunError(f"{addon.account} needs an IAM role; pass an Issuer in AddonsArgs")
        role = ServiceAccountRoleArgs(
            issuer,
            NAMESPACE,
            addon.account,
            statements=addon.statements(spec, self._args.names),
            permissions_boundary=spec.iam.permissions_boundary,
        )
        return [ServiceAccountRole(f"{self.part_name}-{addon.account}", role, self.child())]

    def _apply_all(self, manifests: list[Object], roles: list[pulumi.Resource]) -> None:
        before = list(roles)
        for manifest in manifests:
            made = self._apply(manifest, before if manifest["apiVersion"] == "apps/v1" else [])
            if manifest["kind"] in NEEDED_BY_PODS:
                before.append(made)

    def _apply(self, manifest: Object, needs: list[pulumi.Resource]) -> pulumi.Resource:
        group, _, version = manifest["apiVersion"].rpartition("/")
        # These modules are slow to import, so a stack loads only those of its own kinds.
        module = import_module(f"pulumi_kubernetes.{group.split('.')[0] or 'core'}.{version}")
        body = {
            to_snake(key): value
            for key, value in as_input(manifest).items()
            if key not in ("apiVersion", "kind")
        }
        notes = manifest["metadata"].get("annotations", {}) | {"pulumi.com/skipAwait": "true"}
        body["metadata"] = manifest["metadata"] | {"annotations": notes}
        name = f"{self.part_name}-{manifest['metadata']['name'].replace(':', '-')}"
        opts = self._in_cluster(needs)
        is_dns = (manifest["kind"], manifest["metadata"]["name"]) == ("Deployment", coredns.NAME)
        if is_dns and not self._args.spec.core_dns.replicas:
            opts.ignore_changes = ["spec.replicas"]  # users and autoscalers scale it
        made: pulumi.Resource = getattr(module, manifest["kind"])(name, **body, opts=opts)
        return made

    def _in_cluster(self, needs: list[pulumi.Resource]) -> pulumi.ResourceOptions:
        """Return the options of an object that goes with the cluster, so a destroy needs no API server."""
        cluster = self._args.control_plane
        return self.child(provider=self.provider, depends_on=[cluster, *needs], deleted_with=cluster)
