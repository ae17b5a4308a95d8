"""A group of machines: its config in the bucket, its launch template and its auto-scaling group."""

from collections.abc import Sequence

import pulumi
import pulumi_aws as aws

from ..manifests.autoscaler import group_tags
from ..protocol import layout
from ..render.bucket_config import node_config
from ..render.revision import revision
from ..spec.models.machines import NodeGroupSpec
from ..spec.topology import Group, zones_of
from .foundation import FixedAddress, Foundation
from .launch_template import launch_template
from .part import Part

HOOK_SECONDS = (30, 7200)  # the least and the most that a lifecycle hook waits
# Pulumi only adds versions. The default one is the proven one, and the roll moves it.
PROVEN_VERSION = "$Default"


class Machines:
    """One group. Its template comes first; `launch` starts it once all that it boots from exists."""

    def __init__(
        self, owner: Part, base: Foundation, group: Group, address: FixedAddress | None = None
    ) -> None:
        self._owner, self._base, self.group, self._address = owner, base, group, address
        config: dict[str, object] = {"roleId": base.roles.of(group).role.unique_id, **node_config(group)}
        if address:
            config |= {
                "address": address.private_ip,
                "publicAddress": address.public and address.public.public_ip,
            }
        else:
            config["autoScalingGroup"] = base.names.of(group.name)
        self._config = base.store.put_json(owner, layout.group_config(group.name), config)
        self._revision = base.images.of(group).id.apply(
            lambda image: revision(base.spec, group, base.names, image)
        )
        self.template = launch_template(owner, base, group, address, self._revision)

    def launch(self, after: Sequence[pulumi.Resource]) -> None:
        """What it comes `after` also outlives its machines on destroy."""
        base, group, address = self._base, self.group, self._address
        needs = [*base.network.routes, base.firewall, base.outlives_machines]
        needs += [self._config, base.store.agent, *base.store.keys, *base.roles.of(group).policies]
        subnets = [base.network.node_subnets[zone] for zone in zones_of(base.spec, group)]
        tags = base.stack_tags(group) | base.names.tags
        if not address and base.spec.addons.cluster_autoscaler.enabled:
            tags |= group_tags(base.spec, group)
        made = aws.autoscaling.Group(
            f"{base.name}-{group.name}",
            name=base.names.of(group.name),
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
            # The roll applies new sizes, so that it can drain the machines that a smaller group loses.
            opts=self._owner.child(ignore_changes=["minSize", "maxSize"], depends_on=[*needs, *after]),
        )
        if not address:
            self._hold_for_draining(made)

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
            "on_demand_allocation_strategy": "prioritized",
            "on_demand_base_capacity": spot.on_demand_base if spot.enabled else 0,
            "on_demand_percentage_above_base_capacity": spot.on_demand_percent if spot.enabled else 100,
            "spot_allocation_strategy": "price-capacity-optimized",
        }
        if spot.enabled and spot.max_price:
            shares["spot_max_price"] = spot.max_price
        return {"launch_template": template, "instances_distribution": shares}

    def _hold_for_draining(self, scaling_group: aws.autoscaling.Group) -> None:
        """A resource of its own goes before its group does, so a destroy waits for no drain."""
        least, most = HOOK_SECONDS
        aws.autoscaling.LifecycleHook(
            f"{self._base.name}-{self.group.name}",
            name=layout.DRAIN_HOOK,
            autoscaling_group_name=scaling_group.name,
            lifecycle_transition="autoscaling:EC2_INSTANCE_TERMINATING",
            heartbeat_timeout=min(max(self._base.spec.timeouts.drain_seconds, least), most),
            default_result="CONTINUE",
            opts=self._owner.child(),
        )

    @property
    def plan(self) -> dict[str, pulumi.Input[object]]:
        """An operations.plan.GroupPlan, with the labels and taints, so that a change to them is applied."""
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
            plan["prefixCount"] = self._base.prefix_count(group)
        if isinstance(group.machine, NodeGroupSpec):
            plan |= {"minSize": group.min_size, "maxSize": group.max_size}
            plan |= {"maxSurge": group.machine.max_surge, "maxUnavailable": group.machine.max_unavailable}
        return plan | {"tags": self._base.stack_tags(group)} | node_config(group)
