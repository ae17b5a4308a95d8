"""Works out which permissions an instance's request needs, and refuses it if one is missing."""

import json
import logging
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from . import public, refusal
from .backends import backend, ledger
from .call import Call
from .credentials import Session
from .identity import ACCOUNT_ID
from .policy import Need, Unsupported, Verdict, judge

log = logging.getLogger(__name__)

# S3 operations whose IAM action has another name.
_S3_ACTIONS = {
    "CompleteMultipartUpload": "PutObject",
    "CopyObject": "PutObject",
    "CreateMultipartUpload": "PutObject",
    "DeleteBucketEncryption": "PutEncryptionConfiguration",
    "DeleteBucketLifecycle": "PutLifecycleConfiguration",
    "DeleteBucketTagging": "PutBucketTagging",
    "DeletePublicAccessBlock": "PutBucketPublicAccessBlock",
    "GetBucketAccelerateConfiguration": "GetAccelerateConfiguration",
    "GetBucketCors": "GetBucketCORS",
    "GetBucketEncryption": "GetEncryptionConfiguration",
    "GetBucketLifecycle": "GetLifecycleConfiguration",
    "GetBucketLifecycleConfiguration": "GetLifecycleConfiguration",
    "GetBucketReplication": "GetReplicationConfiguration",
    "GetObjectAttributes": "GetObject",
    "GetObjectLockConfiguration": "GetBucketObjectLockConfiguration",
    "GetPublicAccessBlock": "GetBucketPublicAccessBlock",
    "HeadBucket": "ListBucket",
    "HeadObject": "GetObject",
    "ListBuckets": "ListAllMyBuckets",
    "ListMultipartUploads": "ListBucketMultipartUploads",
    "ListObjectVersions": "ListBucketVersions",
    "ListObjects": "ListBucket",
    "ListObjectsV2": "ListBucket",
    "ListParts": "ListMultipartUploadParts",
    "PutBucketEncryption": "PutEncryptionConfiguration",
    "PutBucketLifecycle": "PutLifecycleConfiguration",
    "PutBucketLifecycleConfiguration": "PutLifecycleConfiguration",
    "PutPublicAccessBlock": "PutBucketPublicAccessBlock",
    "UploadPart": "PutObject",
    "UploadPartCopy": "PutObject",
}
_ENCRYPTION, _ENCRYPTION_KEY = "x-amz-server-side-encryption", "x-amz-server-side-encryption-aws-kms-key-id"
# What S3 asks of KMS, in the caller's name, for an object under a customer's key.
_KEY_ACTIONS = {
    "GetObject": ["Decrypt"],
    "PutObject": ["GenerateDataKey"],
    "CopyObject": ["GenerateDataKey"],
    "CreateMultipartUpload": ["GenerateDataKey"],
    "UploadPart": ["GenerateDataKey", "Decrypt"],
}
_EC2_ID_PARAMETER = re.compile(r"(Instance|Volume|NetworkInterface|Snapshot|Resource)Id(\.\d+)?")
_EC2_TYPES = {"i": "instance", "vol": "volume", "eni": "network-interface", "snap": "snapshot"}


def authorize(session: Session, call: Call, operation: str, labels: Mapping[str, str]) -> None:
    for need in needs(call, operation, labels):
        require(session, call, need)


def authorize_anonymous(call: Call, operation: str, labels: Mapping[str, str]) -> None:
    public.authorize(call, _s3_needs(call, operation, labels))


def require(session: Session, call: Call, need: Need) -> None:
    if reason := denial_reason(session, need, call.region, call.over_tls):
        raise refusal.denied(call.service, reason)


def denial_reason(session: Session, need: Need, region: str, over_tls: bool) -> str | None:
    """Return the message with which AWS would deny the instance this permission, or None if it has it."""
    role, need = session.role, _in_context(session, need, region, over_tls)
    # Nobody knows what a made-up boundary would forbid.
    boundary = role.permissions_boundary_arn
    boundary = None if boundary in ledger().made_up else backend("iam").managed_policies.get(boundary)
    try:
        verdict = _verdict(role, need)
        bounded = judge(need, [_document(boundary)]) if boundary else "allow"
    except Unsupported as error:
        message = f"The sandbox can't judge {error}, so it refuses {need.action} to {session.role.name}."
        log.error(message)
        return message
    if verdict == bounded == "allow":
        return None
    if "explicit deny" in (verdict, bounded):
        reason = "with an explicit deny"
    else:
        reason = f"because no {'permissions boundary' if verdict == 'allow' else 'policy'} allows the action"
    refused = f"{need.action} on resource: {need.resource}"
    return f"User: {session.arn} is not authorized to perform: {refused} {reason}"


def _in_context(session: Session, need: Need, region: str, over_tls: bool) -> Need:
    role, instance = session.role, session.instance
    context = {
        "aws:principalaccount": ACCOUNT_ID,
        "aws:principalarn": role.arn,
        "aws:requestedregion": region,
        "aws:resourceaccount": ACCOUNT_ID,
        "aws:securetransport": str(over_tls).lower(),
        "aws:userid": session.user_id,
        "ec2:sourceinstancearn": f"arn:aws:ec2:{instance.region_name}:{ACCOUNT_ID}:instance/{instance.id}",
        **need.context,
    }
    return Need(need.action, need.resource, context)


def _document(managed_policy: Any) -> Any:
    document = next(version.document for version in managed_policy.versions if version.is_default)
    return json.loads(document) if isinstance(document, str) else document


def _verdict(role: Any, need: Need) -> Verdict:
    documents = [*map(json.loads, role.policies.values()), *map(_document, role.managed_policies.values())]
    bucket = backend("s3").buckets.get(need.resource.removeprefix("arn:aws:s3:::").partition("/")[0])
    return judge(need, documents, json.loads(bucket.policy) if bucket and bucket.policy else None)


def needs(call: Call, operation: str, labels: Mapping[str, str]) -> list[Need]:
    action = f"{call.service}:{operation}"
    if call.service == "s3":
        return _s3_needs(call, operation, labels) + _key_needs(call, operation)
    if action == "sts:GetCallerIdentity":
        return []
    if call.service == "sts":
        raise refusal.not_emulated(f"The sandbox doesn't let instances call {action}.")
    if call.service == "route53" and "HostedZoneId" in labels:
        return [Need(action, f"arn:aws:route53:::hostedzone/{labels['HostedZoneId']}")]
    # Describing can't be limited to a resource.
    if call.service == "ec2" and not operation.startswith("Describe"):
        return _ec2_needs(call, action) or [Need(action, "*")]
    if call.service == "autoscaling" and not operation.startswith("Describe"):
        return _autoscaling_needs(call, action) or [Need(action, "*")]
    return [Need(action, "*")]


def tag_context(service: str, tags: Mapping[str, str]) -> dict[str, str]:
    return {
        f"{prefix}:resourcetag/{key.lower()}": value
        for prefix in ("aws", service)
        for key, value in tags.items()
    }


def _ec2_needs(call: Call, action: str) -> list[Need]:
    """List one permission for each resource that the call names: for AttachVolume, volume and instance."""
    tags = backend("ec2", call.region).tags
    found = []
    for name, value in call.request.values.items():
        if _EC2_ID_PARAMETER.fullmatch(name):
            prefix = value.partition("-")[0]
            arn = f"arn:aws:ec2:{call.region}:{ACCOUNT_ID}:{_EC2_TYPES.get(prefix, prefix)}/{value}"
            found.append(Need(action, arn, tag_context("ec2", tags.get(value, {}))))
    return found


def _autoscaling_needs(call: Call, action: str) -> list[Need]:
    values = call.request.values
    return [
        Need(action, group.arn, tag_context("autoscaling", {tag["Key"]: tag["Value"] for tag in group.tags}))
        for group in backend("autoscaling", call.region).autoscaling_groups.values()
        if group.name == values.get("AutoScalingGroupName")
        or any(member.instance_id == values.get("InstanceId") for member in group.instance_states)
    ]


def s3_need(action: str, path: str, version: Any = None, context: Mapping[str, str] | None = None) -> Need:
    """Build the permission for an S3 action on `bucket` or `bucket/key`, or on one version of an object."""
    if version:
        action = action.replace("Object", "ObjectVersion")
    return Need(f"s3:{action}", f"arn:aws:s3:::{path}", context or {})


def _s3_needs(call: Call, operation: str, labels: Mapping[str, str]) -> list[Need]:
    if operation == "DeleteObjects":
        return []  # judged and answered key by key, in the S3 handler
    arguments, headers = call.request.args, call.request.headers
    action = _S3_ACTIONS.get(operation, operation)
    bucket, _, key = unquote(call.request.raw_path)[1:].partition("/")
    path = f"{bucket}/{key}" if key else bucket or "*"
    context = {
        f"s3:{name}": headers[name]
        for name in ("if-match", "if-none-match", _ENCRYPTION, _ENCRYPTION_KEY)
        if name in headers
    }
    if action in ("ListBucket", "ListBucketVersions"):
        listing = ("prefix", "delimiter", "max-keys")
        context |= {f"s3:{name}": arguments[name] for name in listing if name in arguments}
    found = [s3_need(action, path, arguments.get("versionId"), context)]
    if action == "GetObject":
        found += _needs_if_key_is_missing(path)
    if action == "PutObject" and "If-Match" in headers:
        found.append(s3_need("GetObject", path))
    if action == "PutObject" and "x-amz-tagging" in headers:
        found.append(s3_need("PutObjectTagging", path))
    if action == "PutObject" and "x-amz-copy-source" in headers:
        source, _, version = headers["x-amz-copy-source"].partition("?versionId=")
        source = unquote(source).lstrip("/")
        found += [s3_need("GetObject", source, version), *_needs_if_key_is_missing(source)]
    return found


def _key_needs(call: Call, operation: str) -> list[Need]:
    """List the KMS permissions that an S3 call needs. Each key's policy is assumed to defer to IAM."""
    name, _, key = unquote(call.request.raw_path)[1:].partition("/")
    bucket, headers = backend("s3").buckets.get(name), call.request.headers
    if bucket is None or operation not in _KEY_ACTIONS:
        return []
    rule = (bucket.encryption or {}).get("Rule", {})
    if operation == "GetObject":
        stored = backend("s3").get_object(name, key, call.request.args.get("versionId"))
        key_id = stored.kms_key_id if stored and stored.encryption == "aws:kms" else None
    elif _ENCRYPTION in headers:
        key_id = headers.get(_ENCRYPTION_KEY)
    else:
        key_id = rule.get("ApplyServerSideEncryptionByDefault", {}).get("KMSMasterKeyID")
    if not key_id or key_id.endswith("alias/aws/s3"):
        return []
    arn = key_id if key_id.startswith("arn:") else f"arn:aws:kms:{call.region}:{ACCOUNT_ID}:key/{key_id}"
    subject = name if str(rule.get("BucketKeyEnabled")).lower() == "true" else f"{name}/{key}"
    context = {
        "kms:calleraccount": ACCOUNT_ID,
        "kms:encryptioncontext:aws:s3:arn": f"arn:aws:s3:::{subject}",
        "kms:viaservice": f"s3.{bucket.region_name}.amazonaws.com",
    }
    return [Need(f"kms:{action}", arn, context) for action in _KEY_ACTIONS[operation]]


def _needs_if_key_is_missing(path: str) -> list[Need]:
    """Require ListBucket if the key is missing: without it, S3 answers 403 instead of 404.

    AWS documents s3:prefix for list requests alone, so a grant that depends on it doesn't count.
    """
    name, _, key = path.partition("/")
    if name in backend("s3").buckets and backend("s3").get_object(name, key) is None:
        return [s3_need("ListBucket", name)]
    return []
