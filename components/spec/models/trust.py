"""The settings that say who may do what: IAM, people's access, and hardening."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from ..readers import values
from . import aws_fields, fields
from .fields import Settings

NO_PREFIX = "-"


class ServiceAccountSpec(Settings):
    namespace: fields.Namespace = Field(default="default", description="The service account's namespace.")
    name: fields.ObjectName = Field(default=None, description="The service account's name. Unset: this key.")
    iam_policies: aws_fields.PolicyArns = Field(default=[], description="Managed policies for its role.")
    iam_statements: aws_fields.Statements = Field(default=[], description="Policy statements for its role.")


class IamSpec(Settings):
    permissions_boundary: aws_fields.PolicyArn = Field(
        default=None, description="A managed policy that bounds every role of the cluster."
    )
    pull_from_ecr: fields.Switch = Field(default=False, description="Let nodes pull images from ECR.")
    publish_issuer: fields.Switch = Field(
        default=False,
        description="Let IAM trust service accounts' tokens. serviceAccounts and most add-ons imply it.",
    )
    service_accounts: Annotated[dict[str, ServiceAccountSpec], BeforeValidator(values.as_map)] = Field(
        default={}, description="IAM roles that service accounts may assume, by name."
    )


class OidcSpec(Settings):
    issuer_url: fields.HttpsUrl = Field(
        default=None, description="The OpenID provider. Unset: no such login."
    )
    client_id: fields.OptionalText = Field(default=None, description="The audience that tokens must have.")
    username_claim: fields.Text = Field(default="sub", description="The claim that names the user.")
    username_prefix: fields.Text = Field(
        default="oidc:", description="Put before each user's name. - is none."
    )
    groups_claim: fields.Text = Field(default="groups", description="The claim that lists the user's groups.")
    groups_prefix: fields.Text = Field(
        default="oidc:", description="Put before each group's name. - is none."
    )
    required_claims: fields.TextMap = Field(default={}, description="Claims that a token must have.")
    certificate_authority: fields.Authority = Field(
        default=None, description="The PEM certificates that vouch for the provider. Unset: the public ones."
    )
    admin_groups: fields.Texts = Field(
        default=[], description="The provider's groups, without the prefix, that get cluster-admin."
    )

    def group_name(self, group: str) -> str:
        """What Kubernetes calls one of the provider's groups."""
        return group if self.groups_prefix == NO_PREFIX else self.groups_prefix + group


class AccessSpec(Settings):
    ssm: fields.Switch = Field(default=False, description="Offer a shell through SSM Session Manager.")
    ssh_key_name: aws_fields.KeyPairName = Field(default=None, description="An existing EC2 key pair.")
    ssh_public_keys: aws_fields.SshKeys = Field(default=[], description="Keys that may log in as admin.")
    ssh_cidrs: fields.OptionalCidrs = Field(default=[], description="Who may reach port 22.")
    oidc: OidcSpec = Field(default=OidcSpec(), description="Login for people through an OpenID provider.")


class AuditLogSpec(Settings):
    enabled: fields.Switch = Field(default=False, description="Keep an audit log on each API server.")
    rules: fields.AuditRules = Field(
        default=[], description="Rules of an audit Policy, which come before Keelson's own."
    )
    max_age_days: fields.Whole = Field(default=30, ge=1, le=3650, description="How long old files are kept.")
    max_files: fields.Whole = Field(default=10, ge=1, le=1000, description="How many old files are kept.")
    max_size_mb: fields.Whole = Field(default=100, ge=1, le=10_000, description="The size of each file.")


class SecuritySpec(Settings):
    encrypt_secrets: fields.Switch = Field(default=True, description="Write Secrets to etcd encrypted.")
    audit_log: AuditLogSpec = Field(default=AuditLogSpec(), description="The API's audit log.")
    kms_key_arn: aws_fields.KeyArn = Field(
        default=None, description="A KMS key of your own for the volumes and buckets. Fixed at creation."
    )
