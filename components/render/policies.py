"""IAM policies: what each role's machines may do."""

from typing import Any

from ..protocol import layout
from ..spec.models.cluster import ClusterSpec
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


def trust_policy() -> Policy:
    """Only EC2 may assume a role, so a session's name is always its instance's id."""
    return _policy(
        {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
    )


def identity(group: Group) -> str:
    """Which IAM role a group's machines have. Each node group has its own."""
    return group.name if group.role is Role.WORKER else str(group.role)


def users_policy(statements: list[dict[str, Any]]) -> Policy:
    return _policy(*statements)


def _deny(sid: str, actions: list[str], resources: list[str]) -> dict[str, Any]:
    return {"Sid": sid, "Effect": "Deny", "Action": actions, "Resource": resources}


def _barred(names: Names) -> list[dict[str, Any]]:
    """Holds whatever policies the stack adds to a worker's or a pod's role, such as reading all of S3."""
    backups = names.arn("s3", f"{names.backup_bucket_prefix}*")
    orders = (layout.AGENT, layout.CONFIG, layout.REQUESTS, layout.JOIN_TOKEN, "etcd/", "state/")
    fixed = [names.arn("s3", bucket) for bucket in (names.bucket, f"{names.issuer_bucket}*")]
    return [
        _deny("NoKeys", ["s3:*"], [*_objects(names, f"{layout.KEYS}*"), backups]),
        _deny("NoOrders", ["s3:Put*", "s3:Delete*"], fixed + _objects(names, *(f"{key}*" for key in orders))),
    ]


def pod_limits(names: Names) -> Policy:
    """For a service account's role. No pod is a node, so none may join or vouch for one."""
    return _policy(
        *_barred(names), _deny("NoNode", ["s3:*"], _objects(names, layout.JOIN_TOKEN, f"{layout.REPORTS}*"))
    )


def _through(service: str, names: Names) -> dict[str, Any]:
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
        grants.append(_allow("UseTheBuckets", uses, [key], Condition=_through("s3", names)))
    return grants


def role_policy(spec: ClusterSpec, group: Group, names: Names) -> Policy:
    role = group.role
    reads = [f"{layout.AGENT}*", f"{layout.CONFIG}*"]
    writes = [layout.REPORTS + "${aws:userid}/*"]
    if role in NODE_ROLES:
        reads.append(layout.JOIN_TOKEN)
    if role is not Role.WORKER:
        reads.append(f"{layout.REQUESTS}*")
    if role in API_ROLES:
        reads.append(f"{layout.KEYS if role is Role.MASTER else layout.API_KEYS}*")
    extra = []
    if role is Role.MASTER:
        reads.append(f"{layout.REPORTS}*")
        writes.append(layout.JOIN_TOKEN)
        extra.append(_allow("ConfirmMachines", ["ec2:DescribeInstances"], ["*"]))  # it takes no resource
        extra.append(_allow("ForgetDeadMachines", ["s3:DeleteObject"], _objects(names, f"{layout.REPORTS}*")))
    if role is Role.WORKER:
        own = names.arn("autoscaling", f"autoScalingGroup:*:autoScalingGroupName/{names.of(group.name)}")
        extra.append(_allow("LeaveOnceDrained", ["autoscaling:CompleteLifecycleAction"], [own]))
        extra += _barred(names)
    elif role is not Role.MASTER:
        kept = names.arn("s3", f"{names.backup_bucket_prefix}*/{KEPT_KEYS}")
        authorities = (layout.AUTHORITY_KEYS[name] for name in ("kubernetes", "front-proxy"))
        extra.append(_deny("NoMastersKeys", ["s3:*"], [*_objects(names, *authorities), kept]))
    return _policy(
        _allow("Read", ["s3:GetObject"], _objects(names, *reads)),
        _allow("Write", ["s3:PutObject"], _objects(names, *writes)),
        # Without this, S3 answers "denied" for a key that is merely absent.
        _allow("List", ["s3:ListBucket"], [names.arn("s3", names.bucket)]),
        *extra,
        *_optional_grants(spec, group, names),
    )


def etcd_policy(cluster: str, role: Role, names: Names, backup_bucket: str, kms_key: str | None) -> Policy:
    """What hosting a member takes. It is a policy of its own, so that it lasts until the member has left."""

    def attach(sid: str, kind: str, tag: str, value: str) -> dict[str, Any]:
        tags = {f"aws:ResourceTag/{key}": text for key, text in (names.tags | {tag: value}).items()}
        return _allow(
            sid, ["ec2:AttachVolume"], [names.arn("ec2", f"{kind}/*")], Condition={"StringEquals": tags}
        )

    statements = [
        _allow("Certify", ["s3:GetObject"], _objects(names, layout.AUTHORITY_KEYS["etcd"])),
        _allow("Record", ["s3:GetObject", "s3:PutObject"], _objects(names, layout.etcd_record(cluster))),
        attach("AttachItsVolumes", "volume", layout.ETCD_TAG, cluster),
        attach("AttachToItsHosts", "instance", layout.ROLE_TAG, str(role)),
    ]
    if kms_key:
        uses = ["kms:CreateGrant", "kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKeyWithoutPlaintext"]
        statements.append(_allow("UnlockItsVolumes", uses, [kms_key], Condition=_through("ec2", names)))
    if cluster == "main":
        backups = names.arn("s3", f"{backup_bucket}/{layout.BACKUPS}*")
        statements += [
            _allow("BackUp", ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], [backups]),
            _allow("ListBackups", ["s3:ListBucket"], [names.arn("s3", backup_bucket)]),
        ]
    return _policy(*statements)
