"""The settings of a cluster, as a stack file holds them. Checks that span settings are in checks/."""

from typing import Annotated, Self

from pydantic import BeforeValidator, ValidationInfo, field_validator, model_validator

from ..readers import names, values
from . import aws_fields, fields
from .components import KUBE_PROXY_UPDATED, ComponentSpec, CoreDnsSpec, KubeProxySpec
from .effects import (
    Action,
    Baseline,
    Scope,
    in_place,
    nothing,
    refused,
    refused_if,
    replaces,
    restarts,
    section,
    setting,
)
from .etcd import EtcdSpec
from .fields import NodeName, Settings
from .inheritance import with_defaults
from .machines import (
    BY_FIELD,
    UPDATES_TAGS,
    ApiServersSpec,
    MachineDefaultsSpec,
    MastersSpec,
    NodeGroupSpec,
)
from .network import ApiSpec, EgressProxySpec, NetworkSpec
from .software import AddonsSpec, MirrorsSpec
from .trust import AccessSpec, IamSpec, SecuritySpec
from .updates import UpdatesSpec
from .upkeep import BackupsSpec, MonitoringSpec, RepairSpec, RotationSpec
from .workflow import WorkflowSpec

DAY = 24 * 3600

_IS_A_PATCH = "only the patch version changes"
_SETS_TIMEOUT = nothing("Sets how long Keelson waits.")


def _version_objection(before: str, after: str) -> str | None:
    old, new = (int(version.split(".")[1]) for version in (before, after))
    if new < old:
        return f"can't go back from {before} to {after}: Kubernetes has no downgrade. Stay on 1.{old}"
    if new > old + 1:
        return f"can't skip a minor version, from {before} to {after}. Upgrade to 1.{old + 1} first"
    return None


class TimeoutsSpec(Settings):
    boot_seconds: fields.Whole = setting(
        "How long a machine may take to be healthy.", _SETS_TIMEOUT, default=900, ge=1, le=DAY
    )
    drain_seconds: fields.Whole = setting(
        "How long a node may take to drain.", _SETS_TIMEOUT, default=900, ge=1, le=DAY
    )
    destroy_seconds: fields.Whole = setting(
        "How long a destroy waits for the VPC to be empty.", _SETS_TIMEOUT, default=600, ge=1, le=DAY
    )


class ClusterSpec(Settings):
    region: fields.Region = setting(
        "The AWS region; aws:region in a stack's config.",
        refused("the cluster's machines, volumes and keys would all be replaced", Baseline.IDENTITY),
    )
    cluster_name: fields.ClusterName = setting(
        "The name on the cluster's resources and in their tags. Unset: the stack's name.",
        refused(
            "the cluster's bucket, volumes and keys are named after it, and would be replaced",
            Baseline.IDENTITY,
        ),
    )
    kubernetes_version: fields.Version = setting(
        "The full version, such as 1.34.10.",
        restarts(
            Scope.NODES,
            only_if=_IS_A_PATCH,
            but=refused_if(
                "it skips a minor version or goes back one", _version_objection, Baseline.COMPLETED
            ),
        ),
    )
    containerd_version: fields.ContainerdVersion = setting(
        "A release of containerd, from 2.1.0 on. Unset: Debian's package, which is 1.7.",
        restarts(Scope.NODES, least=Action.DRAIN_AND_RESTART, only_if=_IS_A_PATCH),
        default=None,
    )
    feature_gates: fields.Gates = setting(
        "Feature gates for every Kubernetes component.",
        replaces(Scope.NODES, KUBE_PROXY_UPDATED),
        default={},
    )
    network: NetworkSpec = section(NetworkSpec, "The VPC and the cluster's address ranges.")
    api: ApiSpec = section(ApiSpec, "How people reach the API.")
    etcd: EtcdSpec = section(EtcdSpec, "The etcd clusters.")
    masters: MastersSpec = section(MastersSpec, "The control plane's machines.")
    api_servers: ApiServersSpec = section(ApiServersSpec, "Dedicated API-server nodes.")
    kube_api_server: ComponentSpec = section(ComponentSpec, "Settings of kube-apiserver.", Scope.API_SERVERS)
    kube_controller_manager: ComponentSpec = section(
        ComponentSpec, "Settings of kube-controller-manager.", Scope.MASTERS
    )
    kube_scheduler: ComponentSpec = section(ComponentSpec, "Settings of kube-scheduler.", Scope.MASTERS)
    kube_proxy: KubeProxySpec = section(KubeProxySpec, "Settings of kube-proxy.")
    core_dns: CoreDnsSpec = section(CoreDnsSpec, "Settings of CoreDNS.")
    node_name: NodeName = setting("What nodes are named after.", replaces(Scope.NODES), default="ip")
    kubelet: fields.Kubelet = setting(
        "KubeletConfiguration fields for every node.", restarts(Scope.NODES, only_if=BY_FIELD), default={}
    )
    containerd: fields.Containerd = setting(
        "Settings of containerd for every node.", restarts(Scope.NODES, only_if=BY_FIELD), default={}
    )
    registries: fields.Registries = setting(
        "Mirrors, CAs and logins, by a registry's host.", restarts(Scope.NODES), default={}
    )
    egress_proxy: EgressProxySpec = section(EgressProxySpec, "An HTTP proxy to the internet.", Scope.ALL)
    secrets: fields.Secrets = setting(
        "Credentials by name, each set with --secret. Settings name one by {secret: NAME}.",
        restarts(Scope.USERS),
        default={},
    )
    machines: MachineDefaultsSpec = section(MachineDefaultsSpec, "Defaults for every machine.")
    node_groups: Annotated[dict[str, NodeGroupSpec], BeforeValidator(values.as_map)] = setting(
        "Groups of workers, by name.",
        in_place("A group is added, or drained and deleted.", adds_machines=True),
        default={},
    )
    addons: AddonsSpec = section(AddonsSpec, "Add-ons, pinned for each Kubernetes version.")
    tags: aws_fields.Tags = setting("Tags for every AWS resource that takes them.", UPDATES_TAGS, default={})
    iam: IamSpec = section(IamSpec, "The IAM roles of machines and service accounts.")
    access: AccessSpec = section(AccessSpec, "Shells on machines, and logins to the API.")
    security: SecuritySpec = section(SecuritySpec, "Encryption and auditing.")
    mirrors: MirrorsSpec = section(MirrorsSpec, "Where machines download from.")
    backups: BackupsSpec = section(BackupsSpec, "Backups of etcd.")
    restore_from: aws_fields.BackupUrl = setting(
        "A backup that a new cluster begins from: s3://BUCKET/etcd/NAME.db.",
        nothing("Is read only when the cluster is founded."),
        default=None,
    )
    rotation: RotationSpec = section(RotationSpec, "Counters that replace the cluster's keys.")
    monitoring: MonitoringSpec = section(MonitoringSpec, "Alarms on the cluster's health.")
    updates: UpdatesSpec = section(UpdatesSpec, "How changes reach running machines.")
    workflow: WorkflowSpec = section(WorkflowSpec, "How a merge reaches this stack.")
    repair: RepairSpec = section(RepairSpec, "Replacing workers that stay unwell.")
    timeouts: TimeoutsSpec = section(TimeoutsSpec, "How long an update waits.")
    deletion_protection: fields.Switch = setting(
        "Make `pulumi destroy` refuse, and protect the keys, buckets, etcd volumes, network and addresses.",
        nothing("Decides whether a destroy is refused."),
        default=False,
    )
    replace: fields.InstanceIds = setting(
        "Instance ids of machines to replace.", replaces(Scope.LISTED), default=[]
    )

    @model_validator(mode="after")
    def _apply_machine_defaults(self) -> Self:
        if (defaults := self.machines).model_fields_set - {"image_version"}:
            clusters = {
                name: with_defaults(defaults, getattr(self.etcd, name)) for name in ("main", "events")
            }
            vars(self).update(
                masters=with_defaults(defaults, self.masters),
                api_servers=with_defaults(defaults, self.api_servers),
                etcd=self.etcd.model_copy(update=clusters),
                node_groups={key: with_defaults(defaults, group) for key, group in self.node_groups.items()},
            )
        return self

    @field_validator("api")
    @classmethod
    def _default_public_name(cls, api: ApiSpec, info: ValidationInfo) -> ApiSpec:
        cluster = info.data.get("cluster_name")
        if api.public_name or api.dns == "none" or not (api.zone and cluster):
            return api
        name = f"api.{cluster}" if names.is_within(cluster, api.zone) else f"api.{cluster}.{api.zone}"
        return api.model_copy(update={"public_name": name})
