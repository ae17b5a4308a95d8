"""What a cluster's machines stand on, and the fixed addresses of its control plane."""

from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from ..network import Network, Subnet
from ..render.names import Names
from ..spec.kubelet.settings import prefix_count
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import Group
from .firewall import Firewall
from .images import Images
from .part import Part
from .roles import Roles
from .store import Store


@dataclass(frozen=True)
class Foundation:
    name: str  # of the Cluster, which its resources are named after
    spec: ClusterSpec
    names: Names
    network: Network
    firewall: Firewall
    roles: Roles
    store: Store
    images: Images
    outlives_machines: pulumi.Resource  # deleted after them, and before the network

    def prefix_count(self, group: Group) -> int:
        return prefix_count(self.spec, group)

    def security_groups(self, group: Group) -> list[pulumi.Input[str]]:
        return [*self.firewall.ids_for(group.role), *sorted(group.machine.security_groups)]

    def stack_tags(self, group: Group) -> dict[str, str]:
        return self.spec.tags | group.machine.tags

    def tags(self, group: Group) -> dict[str, str]:
        return self.stack_tags(group) | self.names.tagged(group.name)


@dataclass(frozen=True)
class FixedAddress:
    """A control-plane machine's interface, which each of its successors takes over."""

    interface: aws.ec2.NetworkInterface
    subnet: Subnet
    public: aws.ec2.Eip | None

    @property
    def private_ip(self) -> pulumi.Output[str]:
        return self.interface.private_ip

    @property
    def reachable_ip(self) -> pulumi.Output[str]:
        return self.public.public_ip if self.public else self.private_ip


def fixed_address(owner: Part, base: Foundation, group: Group) -> FixedAddress:
    assert group.zone is not None
    name, subnet = f"{base.name}-{group.name}", base.network.node_subnets[group.zone]
    interface = aws.ec2.NetworkInterface(
        name,
        subnet_id=subnet.id,
        security_groups=base.security_groups(group),
        ipv4_prefix_count=base.prefix_count(group) or None,
        tags=base.tags(group),
        # The roll changes the prefixes, at the moment when no pod has an address in them.
        opts=owner.child(ignore_changes=["ipv4PrefixCount"], depends_on=[base.outlives_machines]),
    )
    public = None
    if base.network.is_public:
        public = aws.ec2.Eip(
            name,
            domain="vpc",
            network_interface=interface.id,
            tags=base.tags(group),
            opts=owner.child(depends_on=base.network.routes),
        )
    return FixedAddress(interface, subnet, public)
