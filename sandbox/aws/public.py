"""Enforces S3's public-access blocks, and decides what anonymous requests may read."""

import json
from collections.abc import Iterable
from typing import Any

from moto.s3.models import PublicAccessBlock

from . import refusal
from .backends import backend
from .call import Call
from .identity import ACCOUNT_ID
from .policy import Need, Unsupported, is_public, judge


def block_everything(bucket: Any) -> None:
    """Turn on all four public-access blocks, as S3 does for a new bucket."""
    bucket.public_access_block = PublicAccessBlock("true", "true", "true", "true")


def check_policy(bucket: Any, policy: Any) -> None:
    if _blocks(bucket, "block_public_policy") and is_public(policy):
        message = "Public policies are blocked by the BlockPublicPolicy block public access setting."
        raise refusal.denied("s3", message)


def authorize(call: Call, needs: Iterable[Need]) -> None:
    """Refuse an unsigned request, unless it only reads and the bucket's policy allows all of it."""
    name, _, key = call.request.path[1:].partition("/")
    bucket = backend("s3").buckets.get(name)
    if not bucket or not bucket.policy or call.request.method not in ("GET", "HEAD"):
        raise refusal.unsigned("s3")
    policy = json.loads(bucket.policy)
    context = {"aws:securetransport": str(call.over_tls).lower(), "aws:resourceaccount": ACCOUNT_ID}
    try:
        verdicts = {judge(Need(n.action, n.resource, {**context, **n.context}), [], policy) for n in needs}
    except Unsupported as error:
        raise refusal.denied("s3", f"The sandbox can't judge {error}.") from None
    if verdicts != {"allow"} or _blocks(bucket, "restrict_public_buckets"):
        raise refusal.unsigned("s3")
    if key and getattr(backend("s3").get_object(name, key), "encryption", None) == "aws:kms":
        message = "Requests for objects encrypted with AWS KMS keys require AWS Signature Version 4."
        raise refusal.Refusal(400, "InvalidArgument", message)


def read(name: str, key: str) -> bytes:
    """Return an object as an anonymous client gets it. Raise LookupError if that is refused."""
    bucket, need = backend("s3").buckets[name], Need("s3:GetObject", f"arn:aws:s3:::{name}/{key}")
    is_open = bucket.policy and judge(need, [], json.loads(bucket.policy)) == "allow"
    found = backend("s3").get_object(name, key)
    if not (is_open and found) or _blocks(bucket, "restrict_public_buckets"):
        raise LookupError(f"{key} in {name} is not public")
    return bytes(found.value)


def _blocks(bucket: Any, setting: str) -> bool:
    blocks = (bucket.public_access_block, backend("s3control").public_access_block)
    return any(getattr(block, setting, False) for block in blocks)
