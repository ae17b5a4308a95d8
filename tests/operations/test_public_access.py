import json
from types import SimpleNamespace

import pytest

from keelson_sandbox.aws import harsh
from pulumi_keelson.manifests import identity
from pulumi_keelson.operations.account import public_access
from pulumi_keelson.operations.errors import OperationFailed
from tests.render.specs import NAMES
from tests.sandbox.aws_rig import REGION, refused, serving

BUCKET, POLICY = NAMES.issuer_bucket, json.dumps(identity.bucket_policy(NAMES))


def with_bucket(aws):
    s3 = aws.client("s3")
    s3.create_bucket(Bucket=BUCKET, CreateBucketConfiguration={"LocationConstraint": REGION})
    return s3, SimpleNamespace(aws=aws, say=print)


def test_the_policy_is_set_once_the_lifted_block_has_passed(monkeypatch):
    monkeypatch.setattr(harsh.Harsh, "_strikes", lambda *_: False)
    monkeypatch.setattr(harsh, "UNBLOCK_SECONDS", (2, 2))
    seconds = iter(range(100))
    with serving(harsh.Harsh(1, clock=lambda: next(seconds) / 2)) as aws:
        s3, connection = with_bucket(aws)
        s3.put_public_access_block(Bucket=BUCKET, PublicAccessBlockConfiguration={"BlockPublicPolicy": False})
        with refused("AccessDenied"):
            s3.put_bucket_policy(Bucket=BUCKET, Policy=POLICY)
        monkeypatch.setattr("time.sleep", lambda _: None)
        public_access.put_public_policy(connection, BUCKET, POLICY)
        assert s3.get_bucket_policy(Bucket=BUCKET)["Policy"] == POLICY


def test_a_block_that_stays_is_named_with_its_fix(monkeypatch):
    monkeypatch.setattr(public_access, "SECONDS", 0)
    with serving() as aws:
        s3, connection = with_bucket(aws)
        s3.put_public_access_block(Bucket=BUCKET, PublicAccessBlockConfiguration={"BlockPublicPolicy": True})
        with pytest.raises(OperationFailed, match="aws s3control put-public-access-block"):
            public_access.put_public_policy(connection, BUCKET, POLICY)
