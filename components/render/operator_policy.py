"""Builds the IAM policy of whoever previews or applies a stack: for the provider's calls and Keelson's."""

from typing import Any

from ..protocol import layout
from ..protocol.bucket import split_url
from ..spec.models.cluster import ClusterSpec
from .names import Names
from .policies import Policy

Statement = dict[str, Any]

MANAGED_POLICY_CHARACTERS = 6144
LINKED_SERVICES = ("autoscaling", "elasticloadbalancing", "spot")


class AnyAccountNames(Names):
    """Patterns that match a cluster's names in whichever account holds the policy."""

    @property
    def _id(self) -> str:
        return "?" * len(super()._id)


def preview_policy(spec: ClusterSpec, names: Names) -> Policy:
    """Return the policy for `pulumi preview`. It can't read the cluster's keys or backups."""
    # Only its status says what a machine that was changed in place runs.
    statuses = (
        [f"{layout.GROUP_CONFIGS}*", layout.report("*", "*", "status")] if spec.updates.in_place else []
    )
    statuses += [layout.TRUST] if spec.rotation.generations else []
    statements = [
        _allow(_looking(spec), ["*"]),
        _allow(["s3:ListBucket"], [names.arn("s3", names.bucket)]),
        _allow(
            ["s3:GetObject"], [names.arn("s3", f"{names.bucket}/{key}") for key in ("state/*", *statuses)]
        ),
    ]
    if key := spec.security.kms_key_arn:
        statements.append(_allow(["kms:Decrypt"], [key], StringEquals={"kms:ViaService": _via("s3", names)}))
    return {"Version": "2012-10-17", "Statement": statements}


def apply_policy(spec: ClusterSpec, names: Names) -> Policy:
    """Return the policy for `pulumi up`, `refresh` and `destroy`, and for every `keelson` command."""
    more = _actions("ec2", "GetInstanceMetadataDefaults") + _actions("elasticloadbalancing", "Describe*")
    more += _actions("cloudwatch", "DescribeAlarms") if spec.monitoring.cloud_watch else []
    statements = [
        _allow([*_looking(spec), *more, *_actions("iam", "GetRole SimulatePrincipalPolicy")], ["*"]),
        *_ec2(spec, names),
        *_by_name(names),
        *_iam(spec, names),
        *_leftovers(spec, names),
        *_public_name(spec, names),
        *_upkeep(spec, names),
    ]
    if key := spec.security.kms_key_arn:
        uses = _actions("kms", "CreateGrant Decrypt DescribeKey GenerateDataKey* ReEncrypt*")
        services = {"kms:ViaService": [_via("s3", names), _via("ec2", names)]}
        statements.append(_allow(uses, [key], StringEquals=services))
    return {"Version": "2012-10-17", "Statement": statements}


def _allow(actions: list[str], resources: list[str], **conditions: object) -> Statement:
    statement = {"Effect": "Allow", "Action": actions, "Resource": resources}
    return statement | ({"Condition": conditions} if conditions else {})


def _actions(service: str, *lines: str) -> list[str]:
    return [f"{service}:{name}" for line in lines for name in line.split()]


def _via(service: str, names: Names) -> str:
    return f"{service}.{names.region}.amazonaws.com"


def _in_ec2(names: Names, *kinds: str) -> list[str]:
    """Return ARNs in any account: images and snapshots have none, and a shared subnet has another."""
    return [f"arn:{names.partition}:ec2:{names.region}:*:{kind}" for kind in kinds]


def _looking(spec: ClusterSpec) -> list[str]:
    """Return the reads that name no resource of the cluster. Wildcards leave room for the provider's next."""
    zones = _actions("route53", "Get* List*") if spec.api.dns != "none" else []
    return [
        "autoscaling:Describe*",
        "ec2:Describe*",
        "freetier:GetAccountPlanState",
        "s3:GetAccountPublicAccessBlock",
        "servicequotas:Get*Quota",
        *zones,
    ]


def _ec2(spec: ClusterSpec, names: Names) -> list[Statement]:
    making = _actions(
        "ec2",
        "AllocateAddress CreateLaunchTemplate CreateNetworkInterface CreateSecurityGroup CreateVolume",
        "CreateNatGateway CreateRouteTable CreateSubnet CreateVpcEndpoint",
        "" if spec.network.vpc_id else "CreateInternetGateway CreateVpc",
        "RunInstances",  # Auto Scaling tries a template in the caller's name
        "DisassociateAddress DisassociateRouteTable",  # these name a link, which has no tags
    )
    changing = _actions(
        "ec2",
        "AssociateAddress AssociateRouteTable *ignPrivateIpAddresses *tachInternetGateway",
        "AuthorizeSecurityGroup* RevokeSecurityGroup* CreateLaunchTemplateVersion CreateRoute CreateSnapshot",
        "CreateTags Delete* GetConsoleOutput Modify* ReleaseAddress ReplaceRoute*",
        "*ssociateVpcCidrBlock" if spec.network.additional_cidrs and not spec.network.vpc_id else "",
    )
    parts = _actions("ec2", "AuthorizeSecurityGroup* ModifySecurityGroupRules CreateTags DeleteTags")
    ours = {f"aws:ResourceTag/{layout.CLUSTER_TAG}": names.cluster}
    everything = _in_ec2(names, "*")
    return [
        _allow(making, everything),
        _allow(["ec2:CreateTags"], everything, Null={"ec2:CreateAction": "false"}),
        _allow(changing, everything, StringEquals=ours),
        # A call also needs the right on what it adds to a resource of the cluster's.
        _allow(parts, _in_ec2(names, "security-group-rule/*")),
        _allow(["ec2:CreateSnapshot"], _in_ec2(names, "snapshot/*")),
    ]


def _by_name(names: Names) -> list[Statement]:
    """Allow the changes to groups, load balancers and buckets, whose ARNs hold the cluster's name."""
    groups = _actions(
        "autoscaling",
        "*AutoScalingGroup *LifecycleHook *Processes *Tags CompleteLifecycleAction SetInstanceProtection",
    )
    balancers = _actions("elasticloadbalancing", "*Tags *Targets Create* Delete* Modify* Set*")
    buckets = _actions(
        "s3",
        "CreateBucket DeleteBucket DeleteBucketPolicy DeleteObject* Get* List* PutBucket* *agResource",
        "PutEncryptionConfiguration PutLifecycleConfiguration PutObject PutObjectTagging",
    )
    return [
        _allow(
            groups, [names.arn("autoscaling", f"autoScalingGroup:*:autoScalingGroupName/{names.of('*')}")]
        ),
        _allow(balancers, [names.arn("elasticloadbalancing", f"*/{names.of_balancer('*')}")]),
        _allow(
            buckets, [names.arn("s3", f"{start}*") for start in (names.prefix, names.backup_bucket_prefix)]
        ),
    ]


def _iam(spec: ClusterSpec, names: Names) -> list[Statement]:
    def arns(*kinds: str) -> list[str]:
        return [f"arn:{names.partition}:iam::{names.account}:{kind}/{names.of('*')}" for kind in kinds]

    keeping = _actions(
        "iam",
        "Get* List* Tag* Untag* *InstanceProfile *OpenIDConnectProvider *RolePolicy DeleteRole UpdateRole*",
    )
    making = _actions("iam", "CreateRole PutRolePermissionsBoundary")
    boundary = spec.iam.permissions_boundary
    linked = {"iam:AWSServiceName": [f"{service}.amazonaws.com" for service in LINKED_SERVICES]}
    return [
        _allow([*keeping, "iam:PassRole"], arns("role", "instance-profile", "oidc-provider")),
        _allow(making, arns("role"), StringEquals={"iam:PermissionsBoundary": boundary})
        if boundary
        else _allow([*making, "iam:DeleteRolePermissionsBoundary"], arns("role")),
        _allow(["iam:CreateServiceLinkedRole"], ["*"], StringEquals=linked),
    ]


def _leftovers(spec: ClusterSpec, names: Names) -> list[Statement]:
    """Allow a destroy to remove what Kubernetes' controllers, and GuardDuty, have added to the network."""
    removing = _actions("ec2", "DeleteNetworkInterface DeleteSecurityGroup RevokeSecurityGroupIngress")
    removing += _actions("elasticloadbalancing", "DeleteLoadBalancer DeleteTargetGroup")
    tags = {names.kubernetes_tag: "owned", "elbv2.k8s.aws/cluster": names.cluster}
    found = [_allow(removing, ["*"], StringEquals={f"aws:ResourceTag/{key}": tags[key]}) for key in tags]
    if not spec.network.vpc_id:
        actions = _actions("ec2", "DeleteSecurityGroup DeleteVpcEndpoints ModifyVpcEndpoint")
        guarding = {"aws:ResourceTag/GuardDutyManaged": "true"}
        found.append(_allow(actions, _in_ec2(names, "*"), StringEquals=guarding))
    return found


def _upkeep(spec: ClusterSpec, names: Names) -> list[Statement]:
    found = []
    if spec.monitoring.cloud_watch:
        alarms = _actions("cloudwatch", "*Alarm *Alarms *Resource")
        found.append(_allow(alarms, [names.arn("cloudwatch", f"alarm:{names.of('*')}")]))
    if copy := spec.backups.copy_to:
        keys = names.arn("s3", f"{copy.removeprefix('s3://')}/{layout.KEPT_SECRETS_KEYS}*")
        found.append(_allow(["s3:PutObject"], [keys]))
    if spec.restore_from:
        source = names.arn("s3", split_url(spec.restore_from)[0])
        found.append(_allow(["s3:GetObject", "s3:ListBucket"], [source, f"{source}/*"]))
    return found


def _public_name(spec: ClusterSpec, names: Names) -> list[Statement]:
    api, found = spec.api, []
    if api.dns != "none":
        records = [str(api.public_name), f"_*.{api.public_name}"]  # the second proves it to ACM
        own = {"ForAllValues:StringLike": {"route53:ChangeResourceRecordSetsNormalizedRecordNames": records}}
        found.append(_allow(["route53:ChangeResourceRecordSets"], ["*"], **own))
    if api.dns == "private" and not spec.network.vpc_id:
        found.append(
            _allow(_actions("route53", "AssociateVPCWithHostedZone DisassociateVPCFromHostedZone"), ["*"])
        )
    if api.request_certificate:
        asking = {f"aws:RequestTag/{layout.CLUSTER_TAG}": names.cluster}
        ours = {f"aws:ResourceTag/{layout.CLUSTER_TAG}": names.cluster}
        found += [
            _allow(_actions("acm", "AddTagsToCertificate RequestCertificate"), ["*"], StringEquals=asking),
            _allow(_actions("acm", "*Tags* DeleteCertificate"), ["*"], StringEquals=ours),
        ]
    if api.request_certificate or api.certificate_arn:
        found.append(_allow(_actions("acm", "DescribeCertificate ListTagsForCertificate"), ["*"]))
    return found
