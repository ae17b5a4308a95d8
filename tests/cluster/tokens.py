"""An OpenID provider in a public bucket, and a verifier of tokens that shares no code with Keelson."""

import base64
import json
import time

from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

BUCKET = "people-login"
ISSUER = f"https://{BUCKET}.s3.eu-west-1.amazonaws.com"


def _encoded(raw):
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()


def _decoded(text):
    return base64.urlsafe_b64decode(text + "==")


class Provider:
    def __init__(self):
        self.key = rsa.generate_private_key(65537, 2048)

    def publish(self, s3):
        s3.create_bucket(Bucket=BUCKET, CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
        s3.delete_public_access_block(Bucket=BUCKET)
        read = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": "s3:GetObject",
            "Resource": f"arn:aws:s3:::{BUCKET}/*",
        }
        s3.put_bucket_policy(Bucket=BUCKET, Policy=json.dumps({"Version": "2012-10-17", "Statement": [read]}))
        modulus = _encoded(self.key.public_key().public_numbers().n.to_bytes(256))
        documents = {
            ".well-known/openid-configuration": {"issuer": ISSUER, "jwks_uri": f"{ISSUER}/keys"},
            "keys": {"keys": [{"kty": "RSA", "alg": "RS256", "use": "sig", "n": modulus, "e": "AQAB"}]},
        }
        for key, document in documents.items():
            s3.put_object(Bucket=BUCKET, Key=key, Body=json.dumps(document), ContentType="application/json")

    def token(self, **claims):
        parts = ({"alg": "RS256"}, {"iss": ISSUER, "exp": int(time.time()) + 600, **claims})
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in parts)
        return f"{signed}.{_encoded(self.key.sign(signed.encode(), padding.PKCS1v15(), SHA256()))}"


def verified_claims(token, key_set):
    header, claims, signature = token.split(".")
    (key,) = (key for key in key_set["keys"] if key["kid"] == json.loads(_decoded(header))["kid"])
    numbers = rsa.RSAPublicNumbers(*(int.from_bytes(_decoded(key[part])) for part in "en"))
    numbers.public_key().verify(
        _decoded(signature), f"{header}.{claims}".encode(), padding.PKCS1v15(), SHA256()
    )
    return json.loads(_decoded(claims))
