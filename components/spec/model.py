"""The settings of a cluster, as a stack file holds them. Checks that span settings are in checks.py."""

from ipaddress import IPv4Network
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from . import aws_fields, fields, names, values
from .fields import NodeName as NodeName
from .fields import Settings as Settings
from .software_model import AddonsSpec, MirrorsSpec
from .trust_model import AccessSpec, IamSpec, SecuritySpec

MAX_VOLUME_GIB = 16384
MAX_GROUP_SIZE = 5000  # the most nodes that Kubernetes supports
DAY = 24 * 3600


class Taint(Settings):
    """Written as a map, or as kubectl's key=value:Effect."""

    key: fields.LabelKey = Field(description="The key that a pod must tolerate.")
    value: fields.LabelValue = Field(default="", description="The taint's value.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = Field(
        description="What happens to pods that don't tolerate it."
    )

    @classmethod
    def _as_map(cls, value: object) -> dict[str, Any]:
        if isinstance(value, str) and not value.startswith("{"):
            return names.taint_fields(value)
        return values.as_map(value)


Taints = Annotated[list[Taint], BeforeValidator(values.list_of(lambda taint: taint))]


class ZoneSpec(Settings):
    id: aws_fields.SubnetId = Field(default=None, description="An existing subnet for the machines.")
    cidr: fields.OptionalCidr = Field(default=None, description="The range of the machines' subnet.")
    edge_id: aws_fields.SubnetId = Field(
        default=None, description="Private topology: an existing public subnet for the load balancer."
    )
    edge_cidr: fields.OptionalCidr = Field(
        default=None, description="Private topology: the range of the public subnet."
    )


class NetworkSpec(Settings):
    vpc_id: aws_fields.VpcId = Field(
        default=None, description="An existing VPC, which Keelson never changes. Set cidr to its range."
    )
    subnets: Annotated[dict[str, ZoneSpec], BeforeValidator(values.as_map)] = Field(
        default={}, description="Existing subnets, or ranges for new ones, by zone. They stand in for zones."
    )
    nat_gateways: Literal["perZone", "single"] = Field(
        default="perZone", description="Private topology: a NAT gateway in each zone, or one for all."
    )
    cidr: fields.Cidr = Field(default=IPv4Network("10.0.0.0/16"), description="The VPC's range.")
    zones: fields.Zones = Field(default=3, description="How many availability zones to use, or their names.")
    topology: Literal["public", "private"] = Field(
        default="public", description="Whether machines have public addresses, or sit behind NAT gateways."
    )
    service_cidr: fields.Cidr = Field(
        default=IPv4Network("100.64.0.0/16"), description="The range for Services."
    )
    cluster_domain: fields.Domain = Field(
        default="cluster.local", description="The cluster's own DNS domain."
    )
    plugin: Literal["vpc", "cilium", "calico", "none"] = Field(
        default="vpc",
        description="vpc gives pods addresses of the VPC. With none, you install a plugin yourself.",
    )
    pod_cidr: fields.Cidr = Field(
        default=IPv4Network("100.96.0.0/11"), description="The range for pods, unless the plugin is vpc."
    )
    node_cidr_mask_size: fields.Whole = Field(
        default=24, ge=16, le=28, description="The prefix length of each node's share of podCidr."
    )

    @model_validator(mode="after")
    def _zones_of_subnets(self) -> Self:
        if self.subnets and "zones" not in self.model_fields_set:
            object.__setattr__(self, "zones", sorted(self.subnets))
        return self


class ApiSpec(Settings):
    load_balancer: Literal["public", "internal", "none"] = Field(
        default="public", description="The network load balancer in front of the API servers."
    )
    dns: Literal["public", "private", "none"] = Field(
        default="none", description="The kind of Route 53 zone in which Keelson keeps publicName's record."
    )
    zone: fields.HostedZone = Field(default=None, description="The name of an existing hosted zone.")
    public_name: fields.PublicName = Field(
        default=None, description="The API's DNS name. With a zone, it defaults to api.<clusterName>.<zone>."
    )
    additional_names: fields.CertificateNames = Field(
        default=[], description="More names and addresses for the API servers' certificate."
    )
    allowed_cidrs: fields.Cidrs = Field(
        default=[IPv4Network("0.0.0.0/0")], description="Who may reach the API."
    )
    certificate_arn: fields.CertificateArn = Field(
        default=None, description="An ACM certificate for publicName, held by the load balancer."
    )
    request_certificate: fields.Switch = Field(
        default=False, description="Request an ACM certificate for publicName, and validate it by DNS."
    )
    certificate: fields.Pem = Field(
        default=None,
        description="A PEM chain for publicName, served by SNI. Its key is the secret apiCertificateKey.",
    )


class MachineSpec(Settings):
    machine_type: fields.InstanceType = Field(default="m6i.large", description="The EC2 instance type.")
    image: fields.Image = Field(
        default=None,
        description="An AMI id or Debian image name. Unset: the newest Debian 13 at creation, then pinned.",
    )
    root_volume_size: fields.Whole = Field(
        default=64, ge=8, le=MAX_VOLUME_GIB, description="The root volume, in GiB."
    )
    root_volume_type: Literal["gp3", "gp2", "io1", "io2"] = Field(
        default="gp3", description="The root volume's type."
    )
    root_volume_iops: fields.OptionalWhole = Field(default=None, description="Its IOPS. Not for gp2.")
    root_volume_throughput: fields.OptionalWhole = Field(default=None, description="Its MiB/s. Only for gp3.")
    cloud_config: fields.CloudConfig = Field(
        default={}, description="More cloud-config. Its runcmd runs before the machine joins."
    )
    security_groups: aws_fields.SecurityGroupIds = Field(
        default=[], description="More security groups, of the VPC that network.vpcId names."
    )
    iam_policies: aws_fields.PolicyArns = Field(default=[], description="Managed policies for their role.")
    iam_statements: aws_fields.Statements = Field(default=[], description="Policy statements for their role.")
    tags: aws_fields.Tags = Field(default={}, description="Tags for these machines, over the cluster's.")
    generation: fields.Whole = Field(
        default=0, ge=0, le=2**53, description="Raise it to replace these machines."
    )


class NodeSpec(MachineSpec):
    labels: fields.Labels = Field(default={}, description="The nodes' labels.")
    taints: Taints = Field(default=[], description="The nodes' taints.")
    node_name: fields.OwnNodeName = Field(default=None, description="Overrides the cluster's nodeName.")
    kubelet: fields.Kubelet = Field(
        default={}, description="KubeletConfiguration fields, merged over the cluster's."
    )


class MastersSpec(NodeSpec):
    count: fields.MasterCount = Field(default=1, description="1, 3 or 5 masters, spread over the zones.")
    taints: Taints = Field(
        default=[Taint(key="node-role.kubernetes.io/control-plane", effect="NoSchedule")],
        description="The masters' taints. [] lets any pod run on them.",
    )


class ApiServersSpec(NodeSpec):
    count: fields.Whole = Field(default=0, ge=0, le=20, description="Machines that run only an API server.")
    taints: Taints = Field(
        default=[Taint(key="node-role.kubernetes.io/api-server", effect="NoSchedule")],
        description="These machines' taints. [] lets any pod run on them.",
    )


class SpotSpec(Settings):
    enabled: fields.Switch = Field(default=False, description="Use spot instances.")
    on_demand_base: fields.Whole = Field(
        default=0, ge=0, le=MAX_GROUP_SIZE, description="How many machines are on demand before any is spot."
    )
    on_demand_percent: fields.Whole = Field(
        default=0, ge=0, le=100, description="The on-demand share of the machines above that."
    )
    max_price: aws_fields.Price = Field(
        default=None, description="The most to pay, in US dollars an hour. Unset: the on-demand price."
    )


class NodeGroupSpec(NodeSpec):
    other_machine_types: aws_fields.InstanceTypes = Field(
        default=[], description="More types that the group may launch. Checks use the smallest."
    )
    spot: SpotSpec = Field(default=SpotSpec(), description="Spot instances.")
    zones: fields.Texts = Field(default=[], description="Some of the cluster's zones, by name. Unset: all.")
    min_size: fields.Whole = Field(default=1, ge=0, le=MAX_GROUP_SIZE, description="The fewest machines.")
    max_size: fields.OptionalWhole = Field(
        default=None, ge=0, le=MAX_GROUP_SIZE, description="The most machines. Unset: minSize."
    )
    max_surge: fields.Whole = Field(
        default=1, ge=0, le=MAX_GROUP_SIZE, description="Extra machines during a roll."
    )
    max_unavailable: fields.Whole = Field(
        default=0, ge=0, le=MAX_GROUP_SIZE, description="Machines that may be missing during a roll."
    )

    @field_validator("taints", mode="before")
    @classmethod
    def _unset_is_empty(cls, value: object) -> object:
        """Only here, where it can't be mistaken for a wish to remove a default taint."""
        return [] if values.is_unset(value) else value


class EtcdClusterSpec(MachineSpec):
    """The settings of machines apply to dedicated hosts only."""

    placement: Literal["masters", "dedicated"] = Field(
        default="masters", description="Where the members run."
    )
    members: fields.MemberCount = Field(
        default=None, description="1, 3, 5 or 7 members. Unset: masters.count."
    )
    volume_size: fields.Whole = Field(
        default=20, ge=1, le=MAX_VOLUME_GIB, description="Each member's volume, in GiB."
    )


class EventsEtcdSpec(EtcdClusterSpec):
    enabled: fields.Switch = Field(default=False, description="Keep events in an etcd cluster of their own.")


class EtcdSpec(Settings):
    main: EtcdClusterSpec = Field(
        default=EtcdClusterSpec(), description="The cluster that holds Kubernetes' state."
    )
    events: EventsEtcdSpec = Field(default=EventsEtcdSpec(), description="The optional cluster for events.")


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
