"""The sandbox's STS, with the documents and the trust policy that Keelson writes."""

import json
import time

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from pulumi_keelson.manifests import identity
from tests.render.specs import NAMES
from tests.sandbox.aws_rig import REGION, refused, serving

KEY, OTHER_KEY = RSAKey.generate_key(), RSAKey.generate_key()
KEYS = identity.key_set(KEY.as_pem(private=False).decode())


@pytest.fixture
def aws():
    with serving() as served:
        s3, iam, bucket = served.client("s3"), served.client("iam"), {"Bucket": NAMES.issuer_bucket}
        s3.create_bucket(**bucket, CreateBucketConfiguration={"LocationConstraint": REGION})
        s3.delete_public_access_block(**bucket)
        s3.put_bucket_policy(**bucket, Policy=json.dumps(identity.bucket_policy(NAMES)))
        documents = {identity.DISCOVERY_KEY: identity.discovery_document(NAMES), identity.KEYS_KEY: KEYS}
        for key, document in documents.items():
            s3.put_object(**bucket, Key=key, Body=json.dumps(document))
        iam.create_open_id_connect_provider(Url=NAMES.issuer, ClientIDList=[identity.AUDIENCE])
        trust = json.dumps(identity.trust_policy(NAMES, "shop", "web"))
        iam.create_role(RoleName=identity.role_name(NAMES, "shop", "web"), AssumeRolePolicyDocument=trust)
        yield served


def assume(aws, key=KEY, **changed):
    claims = {"iss": NAMES.issuer, "aud": [identity.AUDIENCE], "sub": "system:serviceaccount:shop:web"}
    header = {"alg": "RS256", "kid": KEYS["keys"][0]["kid"]}
    return aws.client("sts").assume_role_with_web_identity(
        RoleArn=identity.role_arn(NAMES, "shop", "web"),
        RoleSessionName="test",
        WebIdentityToken=jwt.encode(header, claims | {"exp": int(time.time()) + 600} | changed, key),
    )


def test_only_the_service_accounts_own_token_is_taken(aws):
    assert assume(aws)["Credentials"]["AccessKeyId"]
    with refused("AccessDenied"):
        assume(aws, sub="system:serviceaccount:shop:other")
    for wrong in ({"key": OTHER_KEY}, {"aud": ["other"]}, {"iss": "https://example.com"}, {"exp": 1}):
        with refused("InvalidIdentityToken"):
            assume(aws, **wrong)


def test_the_keys_must_be_public(aws):
    aws.client("s3").delete_bucket_policy(Bucket=NAMES.issuer_bucket)
    with refused("InvalidIdentityToken", "is not public"):
        assume(aws)
