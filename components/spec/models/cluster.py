"""The settings of a cluster, as a stack file holds them. Checks that span settings are in checks.py."""

from typing import Annotated

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from ..readers import names, values
from . import aws_fields, fields
from .fields import NodeName, Settings
from .machines import ApiServersSpec, EtcdSpec, MastersSpec, NodeGroupSpec
from .network import ApiSpec, NetworkSpec
from .software import AddonsSpec, MirrorsSpec
from .trust import AccessSpec, IamSpec, SecuritySpec

DAY = 24 * 3600


class ComponentSpec(Settings):
    extra_args: fields.Flags = Field(default={}, description="More flags, by name without dashes.")
    feature_gates: fields.Gates = Field(default={}, description="Feature gates, over the cluster's.")


class KubeProxySpec(Settings):
    feature_gates: fields.Gates = Field(default={}, description="Feature gates, over the cluster's.")


class BackupsSpec(Settings):
    interval_minutes: fields.Whole = Field(
        default=60, ge=1, le=31 * DAY // 60, description="Time between etcd backups."
    )
    keep: fields.Whole = Field(default=168, ge=1, le=100_000, description="How many backups to keep.")
    keep_after_destroy: fields.Switch = Field(
        default=True,
        description="Whether backups, and the keys needed to use them, survive `pulumi destroy`.",
    )


class TimeoutsSpec(Settings):
    boot_seconds: fields.Whole = Field(
        default=900, ge=1, le=DAY, description="How long a machine may take to be healthy."
    )
    drain_seconds: fields.Whole = Field(
        default=900, ge=1, le=DAY, description="How long a node may take to drain."
    )
    destroy_seconds: fields.Whole = Field(
        default=600, ge=1, le=DAY, description="How long a destroy waits for the VPC to be empty."
    )


class ClusterSpec(Settings):
    region: fields.Region = Field(description="The AWS region; aws:region in a stack's config.")
    cluster_name: fields.ClusterName = Field(
        description="Names and tags what is built. Unset: the stack's name."
    )
    kubernetes_version: fields.Version = Field(description="The full version, such as 1.34.3.")
    feature_gates: fields.Gates = Field(
        default={}, description="Feature gates for every Kubernetes component."
    )
    network: NetworkSpec = Field(
        default=NetworkSpec(), description="The VPC and the cluster's address ranges."
    )
    api: ApiSpec = Field(default=ApiSpec(), description="How people reach the API.")
    etcd: EtcdSpec = Field(default=EtcdSpec(), description="The etcd clusters.")
    masters: MastersSpec = Field(default=MastersSpec(), description="The control plane's machines.")
    api_servers: ApiServersSpec = Field(default=ApiServersSpec(), description="Dedicated API-server nodes.")
    kube_api_server: ComponentSpec = Field(default=ComponentSpec(), description="Settings of kube-apiserver.")
    kube_controller_manager: ComponentSpec = Field(
        default=ComponentSpec(), description="Settings of kube-controller-manager."
    )
    kube_scheduler: ComponentSpec = Field(default=ComponentSpec(), description="Settings of kube-scheduler.")
    kube_proxy: KubeProxySpec = Field(default=KubeProxySpec(), description="Settings of kube-proxy.")
    node_name: NodeName = Field(default="ip", description="What nodes are named after.")
    kubelet: fields.Kubelet = Field(default={}, description="KubeletConfiguration fields for every node.")
    node_groups: Annotated[dict[str, NodeGroupSpec], BeforeValidator(values.as_map)] = Field(
        default={}, description="Groups of workers, by name."
    )
    addons: AddonsSpec = Field(
        default=AddonsSpec(), description="Add-ons, pinned for each Kubernetes version."
    )
    tags: aws_fields.Tags = Field(default={}, description="Tags for everything that takes them.")
    iam: IamSpec = Field(default=IamSpec(), description="The IAM roles of machines and service accounts.")
    access: AccessSpec = Field(default=AccessSpec(), description="Shells on machines, and logins to the API.")
    security: SecuritySpec = Field(default=SecuritySpec(), description="Encryption and auditing.")
    mirrors: MirrorsSpec = Field(default=MirrorsSpec(), description="Where machines download from.")
    backups: BackupsSpec = Field(default=BackupsSpec(), description="Backups of etcd.")
    timeouts: TimeoutsSpec = Field(default=TimeoutsSpec(), description="How long an update waits.")
    deletion_protection: fields.Switch = Field(default=False, description="Make `pulumi destroy` refuse.")
    replace: fields.InstanceIds = Field(default=[], description="Instance ids of machines to replace.")

    @field_validator("api")
    @classmethod
    def _default_public_name(cls, api: ApiSpec, info: ValidationInfo) -> ApiSpec:
        cluster = info.data.get("cluster_name")
        if api.public_name or api.dns == "none" or not (api.zone and cluster):
            return api
        name = f"api.{cluster}" if names.is_within(cluster, api.zone) else f"api.{cluster}.{api.zone}"
        return api.model_copy(update={"public_name": name})
