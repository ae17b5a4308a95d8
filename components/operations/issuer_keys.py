"""Publishes the service-account keys for IAM during a rotation, and finds out when IAM takes a new one."""

import base64
import json
import time
from typing import Any

from botocore.exceptions import ClientError
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from ..manifests import identity
from ..protocol import keyring, layout
from ..protocol.bucket import error_code
from ..protocol.trust import KeyState
from .connection import ClusterConnection
from .monitor import ClusterMonitor
from .waiting import Pending, wait_until

PROBE = "keelson-rotation"  # a service account that has no role


def publish(connection: ClusterConnection, state: KeyState) -> None:
    connection.lease.check()
    keys = [_web_key(_private_key(connection, generation)) for generation in state.trusted]
    connection.bucket.client.put_object(
        Bucket=connection.names.issuer_bucket,
        Key=identity.KEYS_KEY,
        Body=json.dumps({"keys": keys}, indent=1).encode(),
        ContentType="application/json",
    )


def await_iam(monitor: ClusterMonitor, generation: int) -> None:
    """IAM caches the keys. STS calls a token invalid until it knows the key, and then denies the role."""
    connection = monitor.connection
    key, role = _private_key(connection, generation), identity.role_arn(connection.names, "default", PROBE)

    def probe() -> dict[str, Pending]:
        try:
            connection.aws.client("sts").assume_role_with_web_identity(
                RoleArn=role, RoleSessionName=PROBE, WebIdentityToken=_token(connection, key)
            )
        except ClientError as error:
            if error_code(error) != "AccessDenied":
                return {"IAM": Pending(f"doesn't take it yet ({error_code(error)})")}
        return {}

    wait_until("IAM to take the new service-account key", probe, monitor.plan.boot_seconds, connection.say, 5)


def _private_key(connection: ClusterConnection, generation: int) -> rsa.RSAPrivateKey:
    pem = keyring.private_key(connection.bucket, layout.SERVICE_ACCOUNT_KEY, generation)
    key = serialization.load_pem_private_key(pem.encode(), None)
    assert isinstance(key, rsa.RSAPrivateKey)
    return key


def _web_key(key: rsa.RSAPrivateKey) -> dict[str, Any]:
    pem = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return dict(identity.key_set(pem.decode())["keys"][0])


def _token(connection: ClusterConnection, key: rsa.RSAPrivateKey) -> str:
    now = int(time.time())
    header = {"alg": "RS256", "kid": _web_key(key)["kid"]}
    claims = {"iss": connection.names.issuer, "aud": [identity.AUDIENCE], "iat": now, "exp": now + 300}
    claims["sub"] = f"system:serviceaccount:default:{PROBE}"
    signed = b".".join(_encoded(json.dumps(part).encode()) for part in (header, claims))
    return (signed + b"." + _encoded(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))).decode()


def _encoded(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
