"""The settings that say who may do what: IAM, people's access, and hardening."""

from typing import Annotated

from pydantic import BeforeValidator

from ..readers import values
from . import aws_fields, fields
from .effects import Scope, in_place, refused, replaces, restarts, section, setting
from .fields import Settings
from .machines import UPDATES_IAM

NO_PREFIX = "-"


class ServiceAccountSpec(Settings):
    namespace: fields.Namespace = setting("The service account's namespace.", UPDATES_IAM, default="default")
    name: fields.ObjectName = setting(
        "The service account's name. Unset: this key.", UPDATES_IAM, default=None
    )
    iam_policies: aws_fields.PolicyArns = setting("Managed policies for its role.", UPDATES_IAM, default=[])
    iam_statements: aws_fields.Statements = setting(
        "Policy statements for its role.", UPDATES_IAM, default=[]
    )


class IamSpec(Settings):
    permissions_boundary: aws_fields.PolicyArn = setting(
        "A managed policy that bounds every role of the cluster.", UPDATES_IAM, default=None
    )
    pull_from_ecr: fields.Switch = setting(
        "Let nodes pull images from ECR.", replaces(Scope.NODES), default=False
    )
    publish_issuer: fields.Switch = setting(
        "Let IAM trust service accounts' tokens. serviceAccounts and most add-ons imply it.",
        in_place("IAM's trust in service accounts' tokens is updated."),
        default=False,
    )
    service_accounts: Annotated[dict[str, ServiceAccountSpec], BeforeValidator(values.as_map)] = setting(
        "IAM roles that service accounts may assume, by name.", UPDATES_IAM, default={}
    )


class OidcSpec(Settings):
    issuer_url: fields.HttpsUrl = setting(
        "The OpenID provider. Unset: no such login.", restarts(), default=None
    )
    client_id: fields.OptionalText = setting("The audience that tokens must have.", restarts(), default=None)
    username_claim: fields.Text = setting("The claim that names the user.", restarts(), default="sub")
    username_prefix: fields.Text = setting(
        "Put before each user's name. Use - for no prefix.", restarts(), default="oidc:"
    )
    groups_claim: fields.Text = setting(
        "The claim that lists the user's groups.", restarts(), default="groups"
    )
    groups_prefix: fields.Text = setting(
        "Put before each group's name. Use - for no prefix.", restarts(), default="oidc:"
    )
    required_claims: fields.TextMap = setting("Claims that a token must have.", restarts(), default={})
    certificate_authority: fields.Authority = setting(
        "The PEM certificates of the provider's CA. Unset: the public ones.", restarts(), default=None
    )
    admin_groups: fields.Texts = setting(
        "The provider's groups, without the prefix, that get cluster-admin.",
        in_place("The binding to cluster-admin is updated."),
        default=[],
    )

    def uses(self, name: str) -> bool:
        return self.issuer_url is not None

    def group_name(self, group: str) -> str:
        """Return the name that Kubernetes gives one of the provider's groups."""
        return group if self.groups_prefix == NO_PREFIX else self.groups_prefix + group


class AccessSpec(Settings):
    ssm: fields.Switch = setting(
        "Offer a shell through SSM Session Manager.", replaces(Scope.ALL), default=False
    )
    ssh_key_name: aws_fields.KeyPairName = setting(
        "An existing EC2 key pair.", replaces(Scope.ALL, at_launch=True), default=None
    )
    ssh_public_keys: aws_fields.SshKeys = setting(
        "Keys that may log in as admin.", replaces(Scope.ALL), default=[]
    )
    ssh_cidrs: fields.OptionalCidrs = setting(
        "Who may reach port 22.", in_place("The firewall's rules for SSH are updated."), default=[]
    )
    node_port_cidrs: fields.OptionalCidrs = setting(
        "Who may reach the node ports, such as a load balancer of your own.",
        in_place("The firewall's rules for node ports are updated."),
        default=[],
    )
    oidc: OidcSpec = section(OidcSpec, "Login for people through an OpenID provider.", Scope.API_SERVERS)


class AuditLogSpec(Settings):
    enabled: fields.Switch = setting("Keep an audit log on each API server.", restarts(), default=False)
    rules: fields.AuditRules = setting(
        "Rules of an audit Policy, which come before Keelson's own.", restarts(), default=[]
    )
    max_age_days: fields.Whole = setting(
        "How long old files are kept.", restarts(), default=30, ge=1, le=3650
    )
    max_files: fields.Whole = setting("How many old files are kept.", restarts(), default=10, ge=1, le=1000)
    max_size_mb: fields.Whole = setting("The size of each file.", restarts(), default=100, ge=1, le=10_000)
    keep_in_bucket: fields.Switch = setting(
        "Upload the log to the backup bucket each minute, where it stays for maxAgeDays.",
        in_place("API servers begin or cease to upload their audit logs."),
        default=False,
    )

    def uses(self, name: str) -> bool:
        return self.enabled


class SecuritySpec(Settings):
    encrypt_secrets: fields.Switch = setting(
        "Write Secrets to etcd encrypted.", restarts(Scope.API_SERVERS), default=True
    )
    audit_log: AuditLogSpec = section(AuditLogSpec, "The API's audit log.", Scope.API_SERVERS)
    kms_key_arn: aws_fields.KeyArn = setting(
        "A KMS key of your own for the volumes and buckets.",
        refused("etcd's volumes would be replaced, and start blank"),
        default=None,
    )
