"""The resources that all of a cluster's machines share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import pulumi
import pulumi_aws as aws

from ..render.names import Names
from ..spec.kubelet.settings import prefix_count
from ..spec.models.cluster import ClusterSpec
from ..spec.secrets import secrets_of
from ..spec.topology import Group
from .component import Component
from .firewall import Firewall
from .images import Images
from .outputs import as_input
from .roles import Roles
from .store import Store
from .subnets import Subnet, VpcLayout

T = TypeVar("T")


@dataclass(frozen=True)
class SharedResources:
    """The network, firewall, roles, buckets and images that a group of machines is built from."""

    name: str  # of the Cluster, which its resources are named after
    spec: ClusterSpec
    names: Names
    network: VpcLayout
    firewall: Firewall
    roles: Roles
    store: Store
    images: Images
    outlives_machines: pulumi.Resource  # deleted after them, and before the network

    def prefix_count(self, group: Group) -> int:
        return prefix_count(self.spec, group)

    def render(self, group: Group, use: Callable[[ClusterSpec], T]) -> T | pulumi.Output[T]:
        """Call `use` with the spec, as soon as that has the versions of the secrets that the group uses."""
        versions = {name: self.store.secret_versions[name] for name in secrets_of(self.spec, group)}
        if not versions:
            return use(self.spec)
        return pulumi.Output.all(**versions).apply(
            lambda known: use(self.spec.model_copy(update={"secrets": known}))
        )

    def security_groups(self, group: Group) -> list[pulumi.Input[str]]:
        return [*self.firewall.ids_for(group.role), *as_input(sorted(group.machine.security_groups))]

    def stack_tags(self, group: Group) -> dict[str, str]:
        """Return the tags that the stack asks for on this group's machines."""
        return self.spec.tags | group.machine.tags

    def tags(self, group: Group) -> dict[str, str]:
        return self.stack_tags(group) | self.names.tagged(group.name)


Foundation = SharedResources  # its name in version 1


@dataclass(frozen=True)
class FixedAddress:
    """A control-plane machine's network interface, which each machine that replaces it takes over."""

    interface: aws.ec2.NetworkInterface
    subnet: Subnet
    public: aws.ec2.Eip | None

    @property
    def private_ip(self) -> pulumi.Output[str]:
        return self.interface.private_ip

    @property
    def reachable_ip(self) -> pulumi.Output[str]:
        return self.public.public_ip if self.public else self.private_ip


def fixed_address(owner: Component, base: SharedResources, group: Group) -> FixedAddress:
    """Make a control-plane machine's interface and, in the public topology, its Elastic IP."""
    assert group.zone is not None
    name, subnet = f"{base.name}-{group.name}", base.network.node_subnets[group.zone]
    protect = base.spec.deletion_protection
    interface = aws.ec2.NetworkInterface(
        name,
        subnet_id=subnet.id,
        security_groups=base.security_groups(group),
        ipv4_prefix_count=base.prefix_count(group) or None,
        tags=base.tags(group),
        # The roll changes the prefixes, at the moment when no pod has an address in them.
        opts=owner.child(
            ignore_changes=["ipv4PrefixCount"], depends_on=[base.outlives_machines], protect=protect
        ),
    )
    public = None
    if base.network.is_public:
        public = aws.ec2.Eip(
            name,
            domain="vpc",
            network_interface=interface.id,
            tags=base.tags(group),
            opts=owner.child(depends_on=base.network.routes, protect=protect),
        )
    return FixedAddress(interface, subnet, public)
