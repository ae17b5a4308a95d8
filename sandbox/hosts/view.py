"""Selects the part of the account that lies in one VPC."""

from dataclasses import dataclass

from ..world import Instance, Interface, SecurityGroup, Subnet, Vpc, World


@dataclass(frozen=True)
class VpcView:
    vpc: Vpc
    subnets: dict[str, Subnet]
    groups: dict[str, SecurityGroup]
    instances: tuple[Instance, ...]
    interfaces: tuple[Interface, ...]  # of instances and load balancers

    @classmethod
    def of(cls, world: World, vpc: Vpc) -> "VpcView":
        subnets = {subnet.id: subnet for subnet in world.subnets if subnet.vpc_id == vpc.id}
        interfaces = [instance.interface for instance in world.instances]
        interfaces += [interface for balancer in world.load_balancers for interface in balancer.interfaces]
        return cls(
            vpc=vpc,
            subnets=subnets,
            groups={group.id: group for group in world.security_groups},
            instances=tuple(each for each in world.instances if each.interface.subnet_id in subnets),
            interfaces=tuple(each for each in interfaces if each.subnet_id in subnets),
        )
