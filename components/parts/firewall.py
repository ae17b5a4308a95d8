"""The security groups, from the table in render/firewall.py."""

from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from ..render import firewall
from ..render.names import Names
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import Role
from .component import Component
from .subnets import ANYWHERE


@dataclass(frozen=True)
class FirewallArgs:
    spec: ClusterSpec
    names: Names
    vpc_id: pulumi.Input[str]


class Firewall(Component):
    def __init__(self, name: str, args: FirewallArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Firewall", name, opts)
        self._args = args
        self.groups: dict[str, aws.ec2.SecurityGroup] = {}
        self.ids: dict[str, pulumi.Output[str]] = {}
        self._rules: set[str] = set()
        self.extend(args.spec)
        self.register_outputs({})

    def extend(self, spec: ClusterSpec) -> None:
        """Make the groups and rules that `spec` needs and that are not made yet."""
        for group in firewall.security_groups(spec):
            if group not in self.groups:
                self.groups[group] = self._group(group, self._args)
                self.ids[group] = self.groups[group].id
        for rule in firewall.rules(spec):
            if rule.name in self._rules:
                continue
            self._rules.add(rule.name)
            first, last = rule.ports or ((-1, -1) if rule.protocol == "icmp" else (None, None))
            aws.vpc.SecurityGroupIngressRule(
                f"{self.part_name}-{rule.name}",
                security_group_id=self.groups[rule.target].id,
                ip_protocol=rule.protocol,
                from_port=first,
                to_port=last,
                cidr_ipv4=rule.source if rule.is_from_range else None,
                referenced_security_group_id=None if rule.is_from_range else self.groups[rule.source].id,
                description=rule.purpose,
                opts=self.child(),
            )

    def ids_for(self, role: Role) -> list[pulumi.Output[str]]:
        return [self.ids[group] for group in firewall.groups_of(role)]

    def _group(self, group: str, args: FirewallArgs) -> aws.ec2.SecurityGroup:
        # Kubernetes' controllers want exactly one of a machine's groups tagged as the cluster's.
        theirs = {args.names.kubernetes_tag: "owned"} if group == firewall.NODES else {}
        made = aws.ec2.SecurityGroup(
            f"{self.part_name}-{group}",
            name=args.names.of(group),
            description=f"Keelson: {group}",
            vpc_id=args.vpc_id,
            tags=args.names.tagged(group) | theirs,
            opts=self.child(),
        )
        if group != firewall.NODES:  # the provider removes AWS's own rule that lets everything out
            aws.vpc.SecurityGroupEgressRule(
                f"{self.part_name}-{group}-out",
                security_group_id=made.id,
                ip_protocol="-1",
                cidr_ipv4=str(args.spec.network.cidr) if group == firewall.BALANCER else ANYWHERE,
                opts=self.child(),
            )
        return made
