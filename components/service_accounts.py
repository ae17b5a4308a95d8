"""IAM roles for service accounts: the issuer that IAM trusts, and the roles that its tokens may assume."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from .manifests import identity
from .operations.resources import Inputs, PublicPolicy
from .parts.component import Component
from .parts.outputs import as_input
from .parts.roles import attach_policy
from .render.names import Names
from .render.policies import pod_limits
from .spec.models.cluster import ClusterSpec


@dataclass(frozen=True)
class IssuerArgs:
    names: Names
    service_account_public_key_pem: pulumi.Input[str]
    aws_inputs: Inputs | None = None  # the cluster's; with them, a first `up` waits for S3 and doesn't fail


class Issuer(Component):
    """Publishes the cluster's public key at the address that its tokens name, and has IAM trust it."""

    def __init__(self, name: str, args: IssuerArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Issuer", name, opts)
        self.names = names = args.names
        self.url = names.issuer
        bucket = aws.s3.Bucket(
            name, bucket=names.issuer_bucket, force_destroy=True, tags=names.tags, opts=self.child()
        )
        keys = pulumi.Output.from_input(args.service_account_public_key_pem).apply(identity.key_set)
        documents = [
            self._publish("discovery", bucket, identity.DISCOVERY_KEY, identity.discovery_document(names)),
            # In a cluster a rotation changes it, since for a while it must list two keys.
            self._publish("keys", bucket, identity.KEYS_KEY, keys, ["content"] if args.aws_inputs else None),
        ]
        # With no thumbprint, IAM checks S3's certificate against the public authorities.
        self.provider = aws.iam.OpenIdConnectProvider(
            name,
            url=names.issuer,
            client_id_lists=[identity.AUDIENCE],
            tags=names.tags,
            opts=self.child(depends_on=[*documents, self._open(bucket, args.aws_inputs)]),
        )
        self.register_outputs({"url": self.url, "providerArn": self.provider.arn})

    def _publish(
        self, part: str, bucket: aws.s3.Bucket, key: str, document: object, ignored: list[str] | None = None
    ) -> pulumi.Resource:
        return aws.s3.BucketObjectv2(
            f"{self.part_name}-{part}",
            bucket=bucket.id,
            key=key,
            content=pulumi.Output.json_dumps(document, indent=1),
            content_type="application/json",
            opts=self.child(ignore_changes=ignored),
        )

    def _open(self, bucket: aws.s3.Bucket, aws_inputs: Inputs | None) -> pulumi.Resource:
        """Let anyone read the documents: IAM fetches them anonymously, which a new bucket forbids."""
        lifted: pulumi.Resource = aws.s3.BucketPublicAccessBlock(
            self.part_name,
            bucket=bucket.id,
            block_public_acls=True,
            ignore_public_acls=True,
            block_public_policy=False,
            restrict_public_buckets=False,
            opts=self.child(),
        )
        policy = json.dumps(identity.bucket_policy(self.names))
        if aws_inputs:
            inputs = {**aws_inputs, "bucket": bucket.id, "policy": policy}
            lifted = PublicPolicy(self.part_name, inputs, self.child(depends_on=[lifted]))
        return aws.s3.BucketPolicy(
            self.part_name, bucket=bucket.id, policy=policy, opts=self.child(depends_on=[lifted])
        )


@dataclass(frozen=True)
class ServiceAccountRoleArgs:
    issuer: Issuer
    namespace: str
    service_account: str
    policies: Sequence[str] | Mapping[str, pulumi.Input[str]] = ()  # ARNs; by name, if they are outputs
    statements: Sequence[pulumi.Input[Mapping[str, object]]] = ()
    permissions_boundary: pulumi.Input[str] | None = None


class ServiceAccountRole(Component):
    """Makes a role that one service account alone may assume. `arn` resolves once it has its rights."""

    def __init__(
        self, name: str, args: ServiceAccountRoleArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("ServiceAccountRole", name, opts)
        account = (args.issuer.names, args.namespace, args.service_account)
        self.role = aws.iam.Role(
            name,
            name=identity.role_name(*account),
            description=f"For the service account {args.namespace}/{args.service_account}",
            assume_role_policy=json.dumps(identity.trust_policy(*account)),
            permissions_boundary=as_input(args.permissions_boundary),
            tags=args.issuer.names.tags,
            opts=self.child(depends_on=[args.issuer.provider]),
        )
        limits = aws.iam.RolePolicy(
            f"{name}:limits",
            name="limits",
            role=self.role.name,
            policy=json.dumps(pod_limits(args.issuer.names)),
            opts=self.child(),
        )
        limited = self.child(depends_on=[limits])

        def named(key: str) -> str:
            return f"{name}-{key.replace(':', '-')}"

        grants: list[pulumi.CustomResource | pulumi.Output[pulumi.CustomResource]]
        if isinstance(args.policies, Mapping):
            grants = [
                aws.iam.RolePolicyAttachment(named(key), role=self.role.name, policy_arn=arn, opts=limited)
                for key, arn in args.policies.items()
            ]
        else:
            grants = [attach_policy(self.role, arn, named, limited) for arn in args.policies]
        if args.statements:
            document = pulumi.Output.json_dumps(as_input(identity.policy(*args.statements)))
            grants.append(
                aws.iam.RolePolicy(name, name="pods", role=self.role.name, policy=document, opts=limited)
            )
        granted = pulumi.Output.all(self.role.arn, *(grant.id for grant in grants))
        self.arn: pulumi.Output[str] = granted.apply(lambda got: str(got[0]))
        self.register_outputs({"arn": self.arn})


@dataclass(frozen=True)
class ServiceAccountRolesArgs:
    spec: ClusterSpec
    names: Names
    issuer: Issuer


class ServiceAccountRoles(Component):
    """Makes the roles of iam.serviceAccounts. `arns` has the same keys."""

    def __init__(
        self, name: str, args: ServiceAccountRolesArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("ServiceAccountRoles", name, opts)
        self.arns: dict[str, pulumi.Output[str]] = {}
        for key, account in args.spec.iam.service_accounts.items():
            role = ServiceAccountRoleArgs(
                args.issuer,
                account.namespace,
                account.name or key,
                account.iam_policies,
                account.iam_statements,
                args.spec.iam.permissions_boundary,
            )
            # Named like the role, not by the key: a second role of one name would be refused.
            own_name = f"{name}-{role.namespace}/{role.service_account}"
            self.arns[key] = ServiceAccountRole(own_name, role, self.child()).arn
        self.register_outputs({"arns": self.arns})
