"""Builds the OIDC documents and IAM policies that let a service account assume an IAM role."""

import base64
import hashlib
from typing import Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from ..render.names import Names
from ..spec.models.cluster import ClusterSpec

Document = dict[str, Any]

AUDIENCE = "sts.amazonaws.com"
DISCOVERY_KEY = ".well-known/openid-configuration"
KEYS_KEY = "openid/v1/jwks"


def needs_issuer(spec: ClusterSpec) -> bool:
    addons = (spec.addons.cloud_controller, spec.addons.ebs_csi, spec.addons.cluster_autoscaler)
    return spec.iam.publish_issuer or bool(spec.iam.service_accounts) or any(a.enabled for a in addons)


def issuer_host(names: Names) -> str:
    return names.issuer.removeprefix("https://")


def discovery_document(names: Names) -> Document:
    return {
        "issuer": names.issuer,
        "jwks_uri": f"{names.issuer}/{KEYS_KEY}",
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        # The API server's own document lacks these two. IAM's guide asks for the claims, OpenID for both.
        "authorization_endpoint": "urn:kubernetes:programmatic_authorization",
        "claims_supported": ["aud", "exp", "iat", "iss", "sub"],
    }


def key_set(public_key_pem: str) -> Document:
    """Return the issuer's JSON Web Key Set. `kid` is the hash of the key's DER form, as it is in tokens."""
    key = serialization.load_pem_public_key(public_key_pem.encode())
    if not isinstance(key, rsa.RSAPublicKey):
        raise ValueError("The service-account key must be an RSA key.")
    der = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    numbers = key.public_numbers()
    parts = {"kid": hashlib.sha256(der).digest(), "n": _bytes(numbers.n), "e": _bytes(numbers.e)}
    encoded = {name: base64.urlsafe_b64encode(part).decode().rstrip("=") for name, part in parts.items()}
    return {"keys": [{"use": "sig", "kty": "RSA", "alg": "RS256", **encoded}]}


def _bytes(number: int) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8)


def policy(*statements: object) -> Document:
    return {"Version": "2012-10-17", "Statement": list(statements)}


def bucket_policy(names: Names) -> Document:
    documents = [names.arn("s3", f"{names.issuer_bucket}/{key}") for key in (DISCOVERY_KEY, KEYS_KEY)]
    return policy(
        {
            "Sid": "AnyoneReadsTheDiscoveryDocuments",
            "Effect": "Allow",
            "Principal": "*",
            "Action": "s3:GetObject",
            "Resource": documents,
        }
    )


def trust_policy(names: Names, namespace: str, service_account: str) -> Document:
    host = issuer_host(names)
    claims = {f"{host}:aud": AUDIENCE, f"{host}:sub": f"system:serviceaccount:{namespace}:{service_account}"}
    return policy(
        {
            "Effect": "Allow",
            "Principal": {"Federated": _iam_arn(names, f"oidc-provider/{host}")},
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": {"StringEquals": claims},
        }
    )


def role_name(names: Names, namespace: str, service_account: str) -> str:
    """Return the name of a service account's role, cut to IAM's 64 characters. A hash keeps it unique."""
    digest = hashlib.sha256(f"{namespace}/{service_account}".encode()).hexdigest()[:6]
    return names.of(f"{service_account[:17]}-{digest}")


def role_arn(names: Names, namespace: str, service_account: str) -> str:
    return _iam_arn(names, f"role/{role_name(names, namespace, service_account)}")


def _iam_arn(names: Names, resource: str) -> str:
    return f"arn:{names.partition}:iam::{names.account}:{resource}"
