"""A group of machines: its config in the bucket, its launch template and its auto-scaling group."""

from collections.abc import Sequence
from dataclasses import replace

import pulumi
import pulumi_aws as aws

from ..manifests.autoscaler import group_tags
from ..operations import mixtures
from ..operations.mixtures import PROVEN_VERSION
from ..operations.resources import FirstVersions, Inputs
from ..protocol import downloads, layout, machine_files
from ..render.bucket_config import node_config
from ..render.revision import revision
from ..render.user_data import agent_settings, files_of
from ..spec.models.machines import NodeGroupSpec
from ..spec.topology import NODE_ROLES, Group, zones_of
from .component import Component
from .launch_template import launch_template
from .outputs import as_input
from .shared import FixedAddress, SharedResources

HOOK_SECONDS = (30, 7200)  # the least and the most that a lifecycle hook waits
SIZES = ["minSize", "maxSize"]  # the roll applies them, and drains the machines that a smaller group loses
MIXTURE = ["launchTemplate", "mixedInstancesPolicy"]  # the roll applies new types and shares, after a canary


class Machines:
    """Makes one group's launch template; `launch` then makes its auto-scaling group.

    Only a group that a program adds to a cluster has a `guard` of its own.
    """

    def __init__(
        self,
        owner: Component,
        shared: SharedResources,
        group: Group,
        address: FixedAddress | None = None,
        guard: pulumi.Resource | None = None,
    ) -> None:
        self._owner, self._shared, self.group, self._address = owner, shared, group, address
        self.role = shared.roles.of(group)
        self.launched: list[pulumi.Resource] = []  # the auto-scaling group and its hook
        self._is_added = guard is not None
        self._revision: pulumi.Output[str] = pulumi.Output.all(
            shared.images.of(group).id, as_input(group.machine.security_groups)
        ).apply(lambda known: self._revision_of(*known))
        config: dict[str, object] = {"roleId": self.role.role.unique_id, **node_config(group)}
        if group.role in NODE_ROLES:
            config |= {"revision": self._revision, "nodeName": group.node.node_name or shared.spec.node_name}
        self.files: pulumi.Input[dict[str, str]] = {}
        if shared.spec.updates.in_place:
            self.files = shared.render(group, lambda spec: files_of(spec, group, shared.names))
            config["files"] = pulumi.Output.from_input(self.files).apply(machine_files.digest)
        if shared.spec.mirrors.keep_in_bucket:
            wanted = downloads.to_keep(agent_settings(shared.spec, group, shared.names))
            config["software"] = wanted | {"image": shared.images.of(group).id}
        if address:
            config |= {
                "address": address.private_ip,
                "publicAddress": address.public and address.public.public_ip,
            }
        else:
            config["autoScalingGroup"] = shared.names.of(group.name)
        # It holds no secret, but a preview would print all of it for each new revision.
        self._config = shared.store.put_json(
            owner, layout.group_config(group.name), pulumi.Output.secret(config)
        )
        opts = owner.child(depends_on=[guard] if guard else None)
        self.template = launch_template(shared, group, address, self._revision, opts)

    def _revision_of(self, image: str, security_groups: list[str]) -> pulumi.Input[str]:
        machine = self.group.machine.model_copy(update={"security_groups": security_groups})
        group, shared = replace(self.group, machine=machine), self._shared
        return shared.render(group, lambda spec: revision(spec, group, shared.names, image))

    def launch(self, after: Sequence[pulumi.Resource]) -> aws.autoscaling.Group:
        """Start the machines once `after` is made. A destroy also keeps that until they are gone."""
        shared, group, address = self._shared, self.group, self._address
        needs: list[pulumi.Input[pulumi.Resource]] = [
            *shared.network.routes,
            shared.firewall,
            shared.outlives_machines,
        ]
        needs += [self._config, shared.store.agent, *shared.store.keys, *self.role.policies]
        subnets = [
            one for zone in zones_of(shared.spec, group) for one in shared.network.worker_subnets[zone]
        ]
        tags = shared.stack_tags(group) | shared.names.tags
        if not address and shared.spec.addons.cluster_autoscaler.enabled:
            tags |= group_tags(shared.spec, group)
        if self._is_added:
            tags[layout.ADDED_GROUP_TAG] = group.pool
        made = aws.autoscaling.Group(
            f"{shared.name}-{group.name}",
            name=shared.names.of(group.name),
            min_size=group.min_size,
            max_size=group.max_size,
            launch_template=None if group.is_mixed else {"id": self.template.id, "version": PROVEN_VERSION},
            mixed_instances_policy=self._mixture() if group.is_mixed else None,
            # A group that names an interface takes its zone, and no subnet.
            availability_zones=[address.subnet.zone] if address else None,
            vpc_zone_identifiers=None if address else [subnet.id for subnet in subnets],
            # Rebalancing would replace machines behind the back of a roll and of the autoscaler.
            suspended_processes=None if address else ["AZRebalance"],
            wait_for_capacity_timeout="0",
            tags=[{"key": key, "value": tags[key], "propagate_at_launch": False} for key in sorted(tags)],
            opts=self._owner.child(
                ignore_changes=SIZES if address else SIZES + MIXTURE, depends_on=[*needs, *after]
            ),
        )
        self.launched = [made] if address else [made, self._drain_hook(made)]
        return made

    def _mixture(self) -> aws.autoscaling.GroupMixedInstancesPolicyArgsDict:
        assert isinstance(self.group.machine, NodeGroupSpec)
        spot = self.group.machine.spot
        template: aws.autoscaling.GroupMixedInstancesPolicyLaunchTemplateArgsDict = {
            "launch_template_specification": {
                "launch_template_id": self.template.id,
                "version": PROVEN_VERSION,
            },
            "overrides": [{"instance_type": name} for name in self.group.machine_types],
        }
        shares: aws.autoscaling.GroupMixedInstancesPolicyInstancesDistributionArgsDict = {
            "on_demand_allocation_strategy": mixtures.ON_DEMAND_STRATEGY,
            "on_demand_base_capacity": spot.on_demand_base if spot.enabled else 0,
            "on_demand_percentage_above_base_capacity": spot.on_demand_percent if spot.enabled else 100,
            "spot_allocation_strategy": spot.allocation_strategy if spot.enabled else mixtures.SPOT_STRATEGY,
        }
        if spot.enabled and spot.max_price:
            shares["spot_max_price"] = spot.max_price
        return {"launch_template": template, "instances_distribution": shares}

    def _drain_hook(self, scaling_group: aws.autoscaling.Group) -> pulumi.Resource:
        """Make the hook that holds a worker while it drains. A destroy deletes it first, so none waits."""
        least, most = HOOK_SECONDS
        return aws.autoscaling.LifecycleHook(
            f"{self._shared.name}-{self.group.name}",
            name=layout.DRAIN_HOOK,
            autoscaling_group_name=scaling_group.name,
            lifecycle_transition="autoscaling:EC2_INSTANCE_TERMINATING",
            heartbeat_timeout=min(max(self._shared.spec.timeouts.drain_seconds, least), most),
            default_result="CONTINUE",
            opts=self._owner.child(),
        )

    @property
    def plan(self) -> dict[str, pulumi.Input[object]]:
        """The fields of operations.plan.GroupPlan, plus labels and taints, so that they are applied."""
        group = self.group
        plan: dict[str, pulumi.Input[object]] = {
            "pool": group.pool,
            "role": str(group.role),
            "revision": self._revision,
            "templateId": self.template.id,
            "templateVersion": self.template.latest_version,
        }
        if self._address:
            plan |= {"etcd": list(group.etcd), "interfaceId": self._address.interface.id}
            plan["prefixCount"] = self._shared.prefix_count(group)
        if isinstance(group.machine, NodeGroupSpec):
            plan |= {"minSize": group.min_size, "maxSize": group.max_size}
            plan |= {"maxSurge": group.machine.max_surge, "maxUnavailable": group.machine.max_unavailable}
            plan |= {"updateOrder": group.machine.update_order} if group.machine.update_order else {}
            plan |= {"machineTypes": list(group.machine_types), "isMixed": group.is_mixed}
            if (spot := group.machine.spot).enabled:
                plan |= {"onDemandBase": spot.on_demand_base, "onDemandPercent": spot.on_demand_percent}
                plan |= {"spotMaxPrice": spot.max_price} if spot.max_price else {}
                if spot.allocation_strategy != mixtures.SPOT_STRATEGY:
                    plan["spotStrategy"] = spot.allocation_strategy
        return plan | {"tags": self._shared.stack_tags(group)} | node_config(group)


def pin_first_versions(
    owner: Component, aws_inputs: Inputs, groups: Sequence[Machines], aliases: Sequence[pulumi.Alias]
) -> FirstVersions:
    """Make the resource that points groups which don't exist yet at their template's newest version."""
    templates = {
        item.group.name: {"id": item.template.id, "version": item.template.latest_version} for item in groups
    }
    return FirstVersions(
        owner.part_name, {**aws_inputs, "templates": templates}, owner.child(aliases=aliases)
    )
