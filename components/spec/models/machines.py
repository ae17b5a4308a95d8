"""The settings of machines: masters, API servers and node groups."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from ..readers import names, values
from . import aws_fields, fields
from .effects import Scope, in_place, nothing, refused_if, replaces, restarts, section, setting
from .fields import MAX_GROUP_SIZE, Settings

MAX_VOLUME_GIB = 16384
BY_FIELD = "the field needs no more"


class Taint(Settings):
    """A node's taint. It is written as a map, or as kubectl's key=value:Effect."""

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

UPDATES_TAGS = in_place("AWS tags are updated.")
UPDATES_IAM = in_place("IAM roles and policies are updated.")
_UPDATES_TAINTS = in_place(
    "Running nodes' taints are updated. A new NoExecute taint evicts pods, node by node."
)
_RESIZES_GROUP = in_place("The group is resized. Machines that it loses are drained first.")
_SETS_PACE = nothing("Sets the pace of this group's rolls.")
_REPLACES_AT_LAUNCH = replaces(at_launch=True)
_REPLACES_AS_IN_VERSION_1 = replaces(at_launch=True, hash_default=True)
_INHERITED = replaces(Scope.ALL)
_FOR_LATER_LAUNCHES = "Applies to machines that are launched from now on."
RESIZES_CONTROL_PLANE = "Sets which control-plane machines there are."


def _throughput_objection(before: int, after: int) -> str | None:
    reason = "the AWS provider would keep the former value in the launch template"
    return None if after else f"can't be removed: {reason}. Set it to 125, which is gp3's default"


class MachineDefaultsSpec(Settings):
    image_version: fields.ImageVersion = setting(
        "Debian 13's image for groups that name none. Unset: the newest at creation, then pinned.",
        replaces(Scope.ALL),
        default=None,
    )
    root_volume_size: fields.OptionalWhole = setting(
        "The default for rootVolumeSize.", _INHERITED, default=None, ge=8, le=MAX_VOLUME_GIB
    )
    root_volume_type: fields.OptionalVolumeType = setting(
        "The default for rootVolumeType.", _INHERITED, default=None
    )
    root_volume_iops: fields.OptionalWhole = setting(
        "The default for rootVolumeIops, where the type is the default one.", _INHERITED, default=None
    )
    root_volume_throughput: fields.OptionalWhole = setting(
        "The default for rootVolumeThroughput, where the type is the default one.", _INHERITED, default=None
    )
    cpu_credits: fields.CpuCredits = setting(
        "The default for cpuCredits, where every type is burstable.", _INHERITED, default=None
    )
    cloud_config: fields.CloudConfig = setting(
        "Cloud-config for every machine. A group's own lists follow these.", _INHERITED, default={}
    )
    iam_policies: aws_fields.PolicyArns = setting(
        "Managed policies for every machine's role.", UPDATES_IAM, default=[]
    )


class VolumeSpec(Settings):
    size: fields.Whole = setting("The size, in GiB.", _REPLACES_AT_LAUNCH, ge=1, le=MAX_VOLUME_GIB)
    path: fields.MountPoint = setting("Where its ext4 file system is mounted.", _REPLACES_AT_LAUNCH)
    type: fields.VolumeType = setting("The volume's type.", _REPLACES_AT_LAUNCH, default="gp3")
    iops: fields.OptionalWhole = setting("Its IOPS. Not for gp2.", _REPLACES_AT_LAUNCH, default=None)
    throughput: fields.OptionalWhole = setting(
        "Its throughput, in MiB/s. Only for gp3.", _REPLACES_AT_LAUNCH, default=None
    )


class MachineSpec(Settings):
    machine_type: fields.InstanceType = setting(
        "The EC2 instance type.",
        replaces(
            at_launch=True,
            hash_default=True,
            but=refused_if("a group with spot instances or several types changes its architecture", None),
        ),
        default="m6i.large",
    )
    image: fields.Image = setting(
        "An AMI id or Debian image name. Unset: as machines.imageVersion says.",
        replaces(),
        default=None,
    )
    root_volume_size: fields.Whole = setting(
        "The root volume's size, in GiB.", _REPLACES_AS_IN_VERSION_1, default=64, ge=8, le=MAX_VOLUME_GIB
    )
    root_volume_type: fields.VolumeType = setting(
        "The root volume's type.", _REPLACES_AS_IN_VERSION_1, default="gp3"
    )
    root_volume_iops: fields.OptionalWhole = setting(
        "The root volume's IOPS. Not for gp2.", _REPLACES_AT_LAUNCH, default=None
    )
    root_volume_throughput: fields.OptionalWhole = setting(
        "The root volume's throughput, in MiB/s. Only for gp3.",
        replaces(at_launch=True, but=refused_if("it is removed", _throughput_objection)),
        default=None,
    )
    volumes: Annotated[dict[str, VolumeSpec], BeforeValidator(values.as_map)] = setting(
        "More EBS volumes, by name. Each is deleted with its machine.", _REPLACES_AT_LAUNCH, default={}
    )
    cpu_credits: fields.CpuCredits = setting(
        "How a burstable type is billed. Unset: the account's default.", _REPLACES_AT_LAUNCH, default=None
    )
    secret_files: fields.SecretFiles = setting(
        "Files for root alone, as PATH: {secret: NAME}. They are written after runcmd.",
        restarts(),
        default={},
    )
    cloud_config: fields.CloudConfig = setting(
        "More cloud-config. Its runcmd runs before the machine joins.", replaces(), default={}
    )
    security_groups: aws_fields.SecurityGroupIds = setting(
        "More security groups, of the cluster's VPC.",
        in_place("The machines' interfaces get the new security groups."),
        default=[],
    )
    iam_policies: aws_fields.PolicyArns = setting(
        "Managed policies for the machines' role.", UPDATES_IAM, default=[]
    )
    iam_statements: aws_fields.Statements = setting(
        "Policy statements for the machines' role.", UPDATES_IAM, default=[]
    )
    tags: aws_fields.Tags = setting(
        "Tags for these machines. They override the cluster's.", UPDATES_TAGS, default={}
    )
    generation: fields.Whole = setting(
        "Raise it to replace these machines.", _REPLACES_AT_LAUNCH, default=0, ge=0, le=2**53
    )


class NodeSpec(MachineSpec):
    labels: fields.Labels = setting(
        "The nodes' labels.", in_place("Running nodes are relabelled."), default={}
    )
    taints: Taints = setting("The nodes' taints.", _UPDATES_TAINTS, default=[])
    node_name: fields.OwnNodeName = setting("Overrides the cluster's nodeName.", replaces(), default=None)
    kubelet: fields.Kubelet = setting(
        "KubeletConfiguration fields, merged over the cluster's.", restarts(only_if=BY_FIELD), default={}
    )
    containerd: fields.Containerd = setting(
        "Settings of containerd, merged over the cluster's.", restarts(only_if=BY_FIELD), default={}
    )
    swap_size: fields.Whole = setting(
        "The size of a swap file on the root volume, in GiB.", replaces(), default=0, ge=0, le=MAX_VOLUME_GIB
    )


class MastersSpec(NodeSpec):
    count: fields.MasterCount = setting(
        "1, 3 or 5 masters, spread over the zones. With dedicated etcd, also 2 or 4.",
        in_place(
            RESIZES_CONTROL_PLANE,
            adds_machines=True,
            but=replaces(Scope.API_SERVERS, when="they use an etcd on other machines that changes size"),
        ),
        default=1,
    )
    taints: Taints = setting(
        "The masters' taints. [] lets any pod run on them.",
        _UPDATES_TAINTS,
        default=[Taint(key="node-role.kubernetes.io/control-plane", effect="NoSchedule")],
    )


class ApiServersSpec(NodeSpec):
    count: fields.Whole = setting(
        "How many machines run only an API server.",
        in_place(RESIZES_CONTROL_PLANE, adds_machines=True),
        default=0,
        ge=0,
        le=20,
    )
    taints: Taints = setting(
        "These machines' taints. [] lets any pod run on them.",
        _UPDATES_TAINTS,
        default=[Taint(key="node-role.kubernetes.io/api-server", effect="NoSchedule")],
    )

    def uses(self, name: str) -> bool:
        return self.count > 0


class SpotSpec(Settings):
    enabled: fields.Switch = setting("Use spot instances.", _REPLACES_AT_LAUNCH, default=False)
    on_demand_base: fields.Whole = setting(
        "How many machines are on demand before any is spot.",
        _REPLACES_AS_IN_VERSION_1,
        default=0,
        ge=0,
        le=MAX_GROUP_SIZE,
    )
    on_demand_percent: fields.Whole = setting(
        "The on-demand share of the machines beyond onDemandBase.",
        _REPLACES_AS_IN_VERSION_1,
        default=0,
        ge=0,
        le=100,
    )
    max_price: aws_fields.Price = setting(
        "The most to pay, in US dollars an hour. Unset: the on-demand price.",
        nothing(_FOR_LATER_LAUNCHES),
        default=None,
    )
    allocation_strategy: Literal[
        "price-capacity-optimized", "capacity-optimized", "capacity-optimized-prioritized", "lowest-price"
    ] = setting(
        "How Auto Scaling chooses among the types and zones.",
        nothing(_FOR_LATER_LAUNCHES),
        default="price-capacity-optimized",
    )

    def uses(self, name: str) -> bool:
        return self.enabled


class NodeGroupSpec(NodeSpec):
    # A worker's interface is made at launch, where a control-plane machine's is a resource of its own.
    security_groups: aws_fields.SecurityGroupIds = setting(
        "More security groups, of the cluster's VPC.", _REPLACES_AT_LAUNCH, default=[]
    )
    other_machine_types: aws_fields.InstanceTypes = setting(
        "More types that the group may launch. Checks use the smallest.",
        replaces(at_launch=True, but=nothing(_FOR_LATER_LAUNCHES, when="only their order changes")),
        default=[],
    )
    spot: SpotSpec = section(SpotSpec, "Spot instances.")
    zones: fields.Texts = setting(
        "Some of the cluster's zones, by name. Unset: all.", _REPLACES_AT_LAUNCH, default=[]
    )
    min_size: fields.Whole = setting(
        "The fewest machines.", _RESIZES_GROUP, default=1, ge=0, le=MAX_GROUP_SIZE
    )
    max_size: fields.OptionalWhole = setting(
        "The most machines. Unset: minSize.", _RESIZES_GROUP, default=None, ge=0, le=MAX_GROUP_SIZE
    )
    max_surge: fields.NumberOrShare = setting(
        "Extra machines during a roll: a number, or a share such as 25%, rounded up.", _SETS_PACE, default=1
    )
    max_unavailable: fields.NumberOrShare = setting(
        "Machines that may be missing during a roll: a number, or a share, rounded down.",
        _SETS_PACE,
        default=0,
    )
    update_order: fields.Whole = setting(
        "A group rolls once those with lower numbers have.", _SETS_PACE, default=0, ge=-1000, le=1000
    )

    @field_validator("taints", mode="before")
    @classmethod
    def _unset_is_empty(cls, value: object) -> object:
        """Read null taints as none. On the control plane a null is an error: it could mean the default."""
        return [] if values.is_unset(value) else value
