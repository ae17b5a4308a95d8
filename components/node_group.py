"""A group of workers."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import pulumi

from .cluster_base import ClusterBase
from .parts.component import Component
from .parts.machines import Machines, pin_first_versions
from .parts.preflight import check_addition, outputs_checked
from .parts.shared import SharedResources
from .spec.models.inheritance import with_defaults
from .spec.models.machines import NodeGroupSpec
from .spec.topology import Group, node_group

PINNED_TOGETHER_IN_VERSION_1 = 50


@dataclass(frozen=True)
class NodeGroupArgs:
    """Give `cluster` and `spec`. `base` and `group` are version 1's, and need a `launch` later."""

    base: SharedResources | None = None
    group: Group | None = None
    _: KW_ONLY
    cluster: ClusterBase | None = None
    spec: NodeGroupSpec | None = None  # leave it out for a group that the cluster's spec has
    key: str | None = None  # the group's name in the cluster; by default the resource's name


class NodeGroup(Component):
    """Builds a group of workers. `auto_scaling_group` is its name in AWS, and `role_arn` its IAM role."""

    def __init__(self, name: str, args: NodeGroupArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        cluster, key = args.cluster, args.key or name
        super().__init__("NodeGroup", name, cluster.lend_options(opts) if cluster else opts)
        if cluster and args.spec:
            self._add(cluster, key, args.spec)
        elif cluster and key in cluster.spec.node_groups:
            self.machines = Machines(self, cluster.shared, node_group(key, cluster.spec.node_groups[key]))
            self._pin_and_launch(cluster, _former_pin(cluster, key))
        elif isinstance(args.base, SharedResources) and args.group:
            self.machines = Machines(self, args.base, args.group)
        else:
            raise pulumi.RunError(
                f"NodeGroup {name}: pass NodeGroupArgs(cluster=..., spec=NodeGroupSpec(...))"
            )

    def launch(self, after: Sequence[pulumi.Resource]) -> None:
        """Make the auto-scaling group. A program calls this only with version 1's arguments."""
        self.auto_scaling_group = self.machines.launch(after).name
        self.role_arn = self.machines.role.role.arn
        self.outputs = {"autoScalingGroup": self.auto_scaling_group, "roleArn": self.role_arn}
        self.register_outputs(self.outputs)

    def _add(self, cluster: ClusterBase, key: str, spec: NodeGroupSpec) -> None:
        """Build a group that the cluster's spec lacks, with a guard and a roll of its own."""
        rolls, before = cluster.rolls, cluster.whole_spec
        if rolls is None:
            raise pulumi.RunError(
                f"NodeGroup {self.part_name}: nothing would roll it. Add it to a Cluster, or put it in the "
                "spec's node_groups"
            )
        if key in before.node_groups:
            raise pulumi.RunError(
                f"NodeGroup {self.part_name}: the cluster already has a group {key}; choose another key"
            )
        spec = with_defaults(before.machines, spec)
        whole = cluster.whole_spec = before.model_copy(
            update={"node_groups": {**before.node_groups, key: spec}}
        )
        check_addition(before, whole)
        alone, group = whole.model_copy(update={"node_groups": {key: spec}}), node_group(key, spec)
        guard = cluster.new_guard(self.part_name, alone, self.child(depends_on=outputs_checked(whole, spec)))
        shared = replace(cluster.shared, spec=alone)
        shared.firewall.extend(alone)
        shared.roles.add(group)
        self.machines = Machines(self, shared, group, guard=guard)
        self._pin_and_launch(cluster, [])
        self.ready = rolls.roll_added_group(self, self.machines)

    def _pin_and_launch(self, cluster: ClusterBase, formerly: Sequence[pulumi.Alias]) -> None:
        pin = pin_first_versions(self, cluster.aws_inputs, [self.machines], formerly)
        self.launch([pin, *cluster.boot_config])


def _former_pin(cluster: ClusterBase, key: str) -> list[pulumi.Alias]:
    """Return the alias by which the first group of each of version 1's batches takes over its resource."""
    index = sorted(cluster.spec.node_groups).index(key)
    alias = pulumi.Alias(name=f"{cluster.part_name}-nodes-{index}", parent=cluster)
    return [] if index % PINNED_TOGETHER_IN_VERSION_1 else [alias]
