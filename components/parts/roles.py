"""An IAM role and instance profile for each node group, and each kind of control-plane machine."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from ..render.names import Names
from ..render.policies import (
    etcd_policy,
    identity,
    role_policy,
    secrets_policy,
    trust_policy,
    upkeep_policy,
    users_policy,
)
from ..spec.models.cluster import ClusterSpec
from ..spec.topology import Group, Role, etcd_clusters, etcd_role, groups
from .component import Component
from .outputs import as_input, when_known


@dataclass(frozen=True)
class RolesArgs:
    spec: ClusterSpec
    names: Names
    backup_bucket: pulumi.Output[str]


@dataclass(frozen=True)
class MachineRole:
    role: aws.iam.Role
    profile: aws.iam.InstanceProfile
    policies: list[pulumi.Input[pulumi.Resource]]


class Roles(Component):
    def __init__(self, name: str, args: RolesArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Roles", name, opts)
        self._args = args
        holders = {identity(group): group for group in groups(args.spec)}
        self._roles = {key: self._role(key, group) for key, group in holders.items()}
        for cluster in etcd_clusters(args.spec):
            self._grant_etcd(cluster, etcd_role(args.spec, cluster))
        self.register_outputs({})

    def add(self, group: Group) -> None:
        """Make the role of a node group that the spec lacks."""
        self._roles[identity(group)] = self._role(identity(group), group)

    def of(self, group: Group) -> MachineRole:
        return self._roles[identity(group)]

    def _role(self, key: str, group: Group) -> MachineRole:
        spec, names = self._args.spec, self._args.names
        name, tags = f"{self.part_name}-{key}", names.tags | group.machine.tags
        role = aws.iam.Role(
            name,
            name=names.of_role(key),
            assume_role_policy=json.dumps(trust_policy()),
            permissions_boundary=as_input(spec.iam.permissions_boundary),
            tags=tags,
            opts=self.child(),
        )
        policies: list[pulumi.Input[pulumi.Resource]] = [
            self._inline(name, "machine", role, when_known(role_policy(spec, group, names), json.dumps))
        ]
        if upkeep_policy(spec, group, names, "")["Statement"]:
            upkeep = self._args.backup_bucket.apply(
                lambda b: json.dumps(upkeep_policy(spec, group, names, b))
            )
            policies.append(self._inline(f"{name}/upkeep", "upkeep", role, upkeep))
        if (secrets := secrets_policy(spec, group, names))["Statement"]:
            policies.append(self._inline(f"{name}/secrets", "secrets", role, json.dumps(secrets)))
        # A slash, which no group's name has, keeps these from taking another role's name.
        if statements := group.machine.iam_statements:
            policies.append(
                self._inline(f"{name}/stack", "stack", role, when_known(users_policy(statements), json.dumps))
            )
        policies += [
            attach_policy(role, arn, lambda known: f"{name}/{known}", self.child())
            for arn in group.machine.iam_policies
        ]
        profile = aws.iam.InstanceProfile(
            name, name=names.of_role(key), role=role.name, tags=tags, opts=self.child()
        )
        return MachineRole(role, profile, policies)

    def _grant_etcd(self, cluster: str, role: Role) -> None:
        args, holder = self._args, self._roles[role]
        policy = pulumi.Output.all(args.backup_bucket, as_input(args.spec.security.kms_key_arn)).apply(
            lambda known: json.dumps(etcd_policy(cluster, role, args.names, *known))
        )
        name = f"{self.part_name}-{role}-hosts-{cluster}"
        holder.policies.append(self._inline(name, f"etcd-{cluster}", holder.role, policy))

    def _inline(
        self, name: str, aws_name: str, role: aws.iam.Role, policy: pulumi.Input[str]
    ) -> pulumi.Resource:
        return aws.iam.RolePolicy(name, name=aws_name, role=role.name, policy=policy, opts=self.child())


def attach_policy(
    role: aws.iam.Role, arn: str, name_for: Callable[[str], str], opts: pulumi.ResourceOptions
) -> pulumi.CustomResource | pulumi.Output[pulumi.CustomResource]:
    """Attach a policy by a resource that is named after its ARN, and so is made only once that is known.

    Named by their place in a list, attachments would detach each other's policy when the list changed.
    """
    return when_known(
        arn,
        lambda known: aws.iam.RolePolicyAttachment(
            name_for(known), role=role.name, policy_arn=as_input(arn), opts=opts
        ),
    )
