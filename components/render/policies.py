"""Builds the IAM policies that say what each role's machines may do."""

from typing import Any

from ..protocol import layout, signals
from ..spec.models.cluster import ClusterSpec
from ..spec.secrets import all_references, secrets_of
from ..spec.topology import API_ROLES, NODE_ROLES, Group, Role
from .names import Names

Policy = dict[str, Any]

KEPT_KEYS = "keys.json"  # in the backup bucket


def _policy(*statements: dict[str, Any]) -> Policy:
    return {"Version": "2012-10-17", "Statement": list(statements)}


def _allow(sid: str, actions: list[str], resources: list[str], **more: object) -> dict[str, Any]:
    return {"Sid": sid, "Effect": "Allow", "Action": actions, "Resource": resources, **more}


def _objects(names: Names, *keys: str) -> list[str]:
    return [names.arn("s3", f"{names.bucket}/{key}") for key in keys]


def _beside(key: str) -> str:
    """Return the pattern of all keys in the same folder, such as its later generations."""
    return f"{key.rpartition('/')[0]}/*"


def trust_policy() -> Policy:
    """Let only EC2 assume the role, so that a session's name is always its instance's id."""
    return _policy(
        {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
    )


def identity(group: Group) -> str:
    """Return the key of the IAM role that the group's machines use. Each node group has its own role."""
    return group.name if group.role is Role.WORKER else str(group.role)


def users_policy(statements: list[dict[str, Any]]) -> Policy:
    """Wrap the stack's iamStatements in a policy document."""
    return _policy(*statements)


def _deny(sid: str, actions: list[str], resources: list[str]) -> dict[str, Any]:
    return {"Sid": sid, "Effect": "Deny", "Action": actions, "Resource": resources}


def _denials(names: Names) -> list[dict[str, Any]]:
    """Deny access to the cluster's keys and backups, and writes to what machines read from the bucket.

    A Deny wins over any policy that the stack adds to a worker's or pod's role, such as reading all of S3.
    """
    backups = names.arn("s3", f"{names.backup_bucket_prefix}*")
    read_by_machines = (layout.AGENT, layout.CONFIG, layout.REQUESTS, layout.JOIN_TOKEN, "etcd/", "state/")
    fixed = [names.arn("s3", bucket) for bucket in (names.bucket, f"{names.issuer_bucket}*")]
    return [
        _deny("NoKeys", ["s3:*"], [*_objects(names, f"{layout.KEYS}*"), backups]),
        _deny(
            "NoOrders",
            ["s3:Put*", "s3:Delete*"],
            fixed + _objects(names, *(f"{key}*" for key in read_by_machines)),
        ),
    ]


def pod_limits(names: Names) -> Policy:
    """Return the denials for a service account's role: a worker's, plus the join token and reports."""
    return _policy(
        *_denials(names),
        _deny(
            "NoNode", ["s3:*"], _objects(names, layout.JOIN_TOKEN, f"{layout.REPORTS}*", f"{layout.SECRETS}*")
        ),
    )


def _via_service(service: str, names: Names) -> dict[str, Any]:
    """Return the condition that a KMS key is used only through this AWS service."""
    return {"StringEquals": {"kms:ViaService": f"{service}.{names.region}.amazonaws.com"}}


def _optional_grants(spec: ClusterSpec, group: Group, names: Names) -> list[dict[str, Any]]:
    grants = []
    if spec.access.ssm:
        # Not AWS's managed policy, which would also let a machine read every SSM parameter.
        channels = [
            f"ssmmessages:{verb}{kind}Channel" for verb in ("Create", "Open") for kind in ("Control", "Data")
        ]
        grants.append(_allow("OfferAShell", ["ssm:UpdateInstanceInformation", *channels], ["*"]))
    if spec.iam.pull_from_ecr and group.role in NODE_ROLES:
        pulls = [
            "BatchCheckLayerAvailability",
            "BatchGetImage",
            "GetAuthorizationToken",
            "GetDownloadUrlForLayer",
        ]
        grants.append(_allow("PullImages", [f"ecr:{action}" for action in pulls], ["*"]))
    if key := spec.security.kms_key_arn:
        uses = ["kms:Decrypt", "kms:GenerateDataKey"]
        grants.append(_allow("UseTheBuckets", uses, [key], Condition=_via_service("s3", names)))
    return grants


def _repair_grants(names: Names) -> list[dict[str, Any]]:
    """Let masters take the lease, and terminate this cluster's workers and no other machine."""
    workers = names.arn("autoscaling", f"autoScalingGroup:*:autoScalingGroupName/{names.of('nodes-*')}")
    ending = ["autoscaling:TerminateInstanceInAutoScalingGroup", "autoscaling:CompleteLifecycleAction"]
    return [
        _allow(
            "NoteRepairs", ["s3:GetObject", "s3:PutObject"], _objects(names, layout.LEASE, layout.REPAIRS)
        ),
        _allow("SeeRolls", ["s3:GetObject"], _objects(names, f"{layout.NODE_ROLLS}*")),
        _allow("SeeGroups", ["autoscaling:DescribeAutoScalingGroups"], ["*"]),  # it takes no resource
        _allow("ReplaceWorkers", ending, [workers]),
    ]


def _prefix_grant(group: Group, names: Names) -> dict[str, Any]:
    """Let a worker add prefixes to the interfaces of its own group, in case its launch brought none."""
    own = {"StringEquals": {f"aws:ResourceTag/{layout.PREFIXES_TAG}": names.of(group.name)}}
    interfaces = [names.arn("ec2", "network-interface/*")]
    return _allow("AddPrefixes", ["ec2:AssignPrivateIpAddresses"], interfaces, Condition=own)


def role_policy(spec: ClusterSpec, group: Group, names: Names) -> Policy:
    """Return Keelson's own policy for the role of the group's machines."""
    role = group.role
    reads = [f"{layout.AGENT}*", f"{layout.CONFIG}*"]
    writes = [layout.REPORTS + "${aws:userid}/*"]
    if role in NODE_ROLES:
        reads.append(layout.JOIN_TOKEN)
    reads.append(f"{layout.REQUESTS}*")
    if role in API_ROLES:
        reads.append(f"{layout.KEYS if role is Role.MASTER else layout.API_KEYS}*")
    extra = []
    if role is Role.MASTER:
        reads.append(f"{layout.REPORTS}*")
        writes.append(layout.JOIN_TOKEN)
        writes += [f"{layout.SOFTWARE}*"] if spec.mirrors.keep_in_bucket else []
        extra.append(_allow("ConfirmMachines", ["ec2:DescribeInstances"], ["*"]))  # it takes no resource
        extra.append(_allow("ForgetDeadMachines", ["s3:DeleteObject"], _objects(names, f"{layout.REPORTS}*")))
        extra += _repair_grants(names) if spec.repair.enabled else []
    if role is Role.WORKER:
        own = names.arn("autoscaling", f"autoScalingGroup:*:autoScalingGroupName/{names.of(group.name)}")
        extra.append(_allow("LeaveOnceDrained", ["autoscaling:CompleteLifecycleAction"], [own]))
        extra += [_prefix_grant(group, names)] if spec.network.plugin == "vpc" else []
        extra += _denials(names)
    elif role is not Role.MASTER:
        kept = [f"{names.backup_bucket_prefix}*/{key}" for key in (KEPT_KEYS, f"{layout.KEPT_SECRETS_KEYS}*")]
        denied = [
            *_objects(names, _beside(layout.AUTHORITY_KEYS["kubernetes"])),
            *(names.arn("s3", k) for k in kept),
        ]
        extra.append(_deny("NoMastersKeys", ["s3:*"], denied))
    return _policy(
        _allow("Read", ["s3:GetObject"], _objects(names, *reads)),
        _allow("Write", ["s3:PutObject"], _objects(names, *writes)),
        # Without this, S3 answers "denied" for a key that is merely absent.
        _allow("List", ["s3:ListBucket"], [names.arn("s3", names.bucket)]),
        *extra,
        *_optional_grants(spec, group, names),
    )


def upkeep_policy(spec: ClusterSpec, group: Group, names: Names, backup_bucket: str) -> Policy:
    """Return what versioning, the backups' copy, monitoring and the audit log add to a role, if anything."""
    role, audit, backups, statements = group.role, spec.security.audit_log, names.arn("s3", backup_bucket), []
    if spec.backups.versioned and role is not Role.WORKER:  # a worker is denied these anyway
        erasing = [
            "s3:DeleteObjectVersion",
            "s3:DeleteBucket*",
            "s3:PutBucket*",
            "s3:PutLifecycleConfiguration",
        ]
        statements.append(_deny("KeepHistory", erasing, [f"{names.arn('s3', names.bucket)}*", f"{backups}*"]))
    if spec.backups.copy_to and "main" in group.etcd:
        copies = names.arn("s3", f"{spec.backups.copy_to.removeprefix('s3://')}/{layout.BACKUPS}*")
        only_new = {"Null": {"s3:if-none-match": "false"}}
        statements.append(_allow("AddCopies", ["s3:PutObject"], [copies], Condition=only_new))
    if spec.monitoring.cloud_watch and role is Role.MASTER:
        own = {"StringEquals": {"cloudwatch:namespace": signals.NAMESPACE}}
        statements.append(_allow("Signal", ["cloudwatch:PutMetricData"], ["*"], Condition=own))
        statements.append(_allow("SeeBackups", ["s3:ListBucket"], [backups]))
    if audit.enabled and audit.keep_in_bucket and role in API_ROLES:
        statements.append(_allow("KeepAuditLog", ["s3:PutObject"], [f"{backups}/{layout.AUDIT_LOGS}*"]))
    return _policy(*statements)


def secrets_policy(spec: ClusterSpec, group: Group, names: Names) -> Policy:
    """Let a role read the secrets that its machines use and no other, whatever policies the stack adds."""
    own, every = set(secrets_of(spec, group)), {*spec.secrets, *all_references(spec).values()}
    readable, others = (_objects(names, *map(layout.secret, sorted(some))) for some in (own, every - own))
    return _policy(
        *([_allow("ReadItsSecrets", ["s3:GetObject"], readable)] if readable else []),
        *([_deny("NoOtherSecrets", ["s3:*"], others)] if others else []),
        *(
            [_deny("WriteNoSecrets", ["s3:Put*", "s3:Delete*"], _objects(names, f"{layout.SECRETS}*"))]
            if every
            else []
        ),
    )


def etcd_policy(cluster: str, role: Role, names: Names, backup_bucket: str, kms_key: str | None) -> Policy:
    """Return the policy that a machine needs to host a member of this etcd cluster.

    It is a separate policy, so that Pulumi deletes it only after the roll has removed the member.
    """

    def attach(sid: str, kind: str, tag: str, value: str) -> dict[str, Any]:
        tags = {f"aws:ResourceTag/{key}": text for key, text in (names.tags | {tag: value}).items()}
        return _allow(
            sid, ["ec2:AttachVolume"], [names.arn("ec2", f"{kind}/*")], Condition={"StringEquals": tags}
        )

    statements = [
        _allow("Certify", ["s3:GetObject"], _objects(names, _beside(layout.AUTHORITY_KEYS["etcd"]))),
        _allow("Record", ["s3:GetObject", "s3:PutObject"], _objects(names, layout.etcd_record(cluster))),
        attach("AttachItsVolumes", "volume", layout.ETCD_TAG, cluster),
        attach("AttachToItsHosts", "instance", layout.ROLE_TAG, str(role)),
    ]
    if kms_key:
        uses = ["kms:CreateGrant", "kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKeyWithoutPlaintext"]
        # Only CreateGrant has this key. A statement of its own would take room from iamStatements.
        for_ebs = _via_service("ec2", names) | {"BoolIfExists": {"kms:GrantIsForAWSResource": "true"}}
        statements.append(_allow("UnlockItsVolumes", uses, [kms_key], Condition=for_ebs))
    if cluster == "main":
        backups = names.arn("s3", f"{backup_bucket}/{layout.BACKUPS}*")
        statements += [
            _allow("SayWhatItHeld", ["s3:GetObject", "s3:PutObject"], _objects(names, layout.held_data("*"))),
            _allow("BackUp", ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], [backups]),
            _allow("ListBackups", ["s3:ListBucket"], [names.arn("s3", backup_bucket)]),
        ]
    return _policy(*statements)
