"""The settings of machines: masters, API servers, etcd hosts and node groups."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from ..readers import names, values
from . import aws_fields, fields
from .fields import Settings

MAX_VOLUME_GIB = 16384
MAX_GROUP_SIZE = 5000  # the most nodes that Kubernetes supports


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
