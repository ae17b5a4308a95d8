"""Corrects moto's S3."""

import json
from typing import Any
from urllib.parse import parse_qsl

import xmltodict  # type: ignore[import-untyped]
from moto.iam.access_control import PermissionResult
from moto.s3.models import FakeBucket, FakeKey
from moto.s3.responses import S3Response

from . import access, kms, public
from .backends import backend, replace
from .call import Call
from .credentials import Session
from .refusal import Refusal

_MAX_POLICY_BYTES = 20 * 1024
_MAX_OBJECT_TAGS = 10


@replace(FakeBucket, "get_permission")
def _leave_to_the_gateway(*_: Any) -> PermissionResult:
    """Turn off moto's check of bucket policies, which applies every Deny to everyone.

    `access` checks them.
    """
    return PermissionResult.PERMITTED


class S3(S3Response):
    session: Session | None

    def answer(self, call: Call, operation: str) -> Any:
        request = call.request
        bucket, _, key = request.path[1:].partition("/")
        if operation == "PutBucketPolicy":
            _check_policy(bucket, request.data)
        if operation == "DeleteObjects" and self.session:
            return _delete_what_is_allowed(self.session, call, bucket)
        if (
            len(parse_qsl(request.headers.get("x-amz-tagging", ""), keep_blank_values=True))
            > _MAX_OBJECT_TAGS
        ):
            raise Refusal(400, "BadRequest", f"Object tags cannot be greater than {_MAX_OBJECT_TAGS}")
        respond = self.key_response if key else self.bucket_response
        status, headers, body = respond(request, request.raw_url, dict(request.headers))
        if status == 200 and operation == "CreateBucket":
            public.block_everything(backend("s3").buckets[bucket])
        if status == 200 and operation == "PutBucketEncryption":
            default = backend("s3").buckets[bucket].encryption["Rule"]["ApplyServerSideEncryptionByDefault"]
            kms.expect(default.get("KMSMasterKeyID"), call.region)
        if status == 200 and operation == "CreateBucket" and request.data:
            _keep_creation_tags(bucket, request.data)
        if status == 200 and operation == "CompleteMultipartUpload":
            _forget_false_checksum(backend("s3").get_object(bucket, key))
        if status == 200 and "lifecycle" in request.args:
            headers, body = _lifecycle_as_written(backend("s3").buckets[bucket], request)
        if status == 206:
            # The checksum is the whole object's, and a client would hold it against the range.
            headers = {name: value for name, value in headers.items() if "checksum" not in name.lower()}
        # moto remembers every object ever written, and agents write their status every few seconds.
        FakeKey.instances_tracked.clear()  # type: ignore[attr-defined]
        return status, headers, body


def _check_policy(bucket: str, document: bytes) -> None:
    """Refuse a bucket policy that is malformed, too long or about another bucket. moto stores anything."""
    try:
        policy = json.loads(document)
        statements = policy["Statement"]
    except (ValueError, KeyError):
        raise Refusal(400, "MalformedPolicy", "Policies must be valid JSON with a Statement") from None
    if len(json.dumps(policy, separators=(",", ":"))) > _MAX_POLICY_BYTES:
        message = f"Normalized policy document exceeds the maximum allowed size of {_MAX_POLICY_BYTES} bytes"
        raise Refusal(400, "MalformedPolicy", message)
    for statement in statements if isinstance(statements, list) else [statements]:
        if not statement.keys() & {"Principal", "NotPrincipal"}:
            raise Refusal(400, "MalformedPolicy", "Missing required field Principal")
        resources = statement.get("Resource", [])
        for resource in resources if isinstance(resources, list) else [resources]:
            if resource.partition("/")[0] != f"arn:aws:s3:::{bucket}":
                raise Refusal(400, "MalformedPolicy", "Policy has invalid resource")
    if bucket in backend("s3").buckets:
        public.check_policy(backend("s3").buckets[bucket], policy)


def _keep_creation_tags(bucket: str, body: bytes) -> None:
    """Store the tags given to CreateBucket, which moto drops."""
    configuration = xmltodict.parse(body, force_list=("Tag",)).get("CreateBucketConfiguration") or {}
    if tags := (configuration.get("Tags") or {}).get("Tag"):
        backend("s3").put_bucket_tagging(bucket, {tag["Key"]: tag["Value"] or "" for tag in tags})


def _lifecycle_as_written(bucket: Any, request: Any) -> tuple[dict[str, str], bytes]:
    """Return lifecycle rules exactly as they were sent. moto rewrites them, so Terraform would hang."""
    name = "x-amz-transition-default-minimum-object-size"
    if request.method == "PUT":
        bucket.lifecycle = {name: request.headers.get(name, "all_storage_classes_128K")}, request.data
    headers, document = bucket.lifecycle
    return dict(headers), document if request.method == "GET" else b""


def _forget_false_checksum(key: Any) -> None:
    """Drop a CRC64NVME or CRC32C checksum: without the AWS C runtime, moto's is really a CRC32."""
    if key and key.checksum_algorithm in ("CRC64NVME", "CRC32C"):
        key.checksum_algorithm = key.checksum_value = None


def _delete_what_is_allowed(session: Session, call: Call, bucket: str) -> Any:
    """Answer DeleteObjects: delete the keys that the caller may delete, and list the others as errors."""
    if bucket not in backend("s3").buckets:
        raise Refusal(404, "NoSuchBucket", "The specified bucket does not exist")
    wanted = xmltodict.parse(call.request.data, force_list=("Object",))["Delete"]
    deleted, errors = [], []
    for item in wanted["Object"]:
        key, version = item["Key"], item.get("VersionId")
        try:
            access.require(session, call, access.s3_need("DeleteObject", f"{bucket}/{key}", version))
        except Refusal as error:
            errors.append({**item, "Code": error.code, "Message": error.message})
        else:
            backend("s3").delete_object(bucket, key, version_id=version)
            deleted.append(item)
    result = {"Deleted": [] if wanted.get("Quiet") == "true" else deleted, "Error": errors}
    return 200, {"content-type": "application/xml"}, xmltodict.unparse({"DeleteResult": result})
