"""Issues the short-lived client certificate with which a person logs in to the cluster."""

from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ..protocol import keyring, layout
from ..protocol.bucket import Bucket
from ..protocol.trust import Trust
from ..render.kubeconfig import ENDPOINT_RECORD
from .connection import ClusterConnection
from .errors import OperationFailed

CLOCK_SKEW = timedelta(minutes=5)
COMMON_NAME_LENGTH = 64


def endpoint(connection: ClusterConnection) -> dict[str, Any]:
    """Return the record of where the API is, and of how people log in."""
    found: dict[str, Any] | None = connection.bucket.read(ENDPOINT_RECORD)
    if found is None:
        raise OperationFailed("The cluster has no endpoint yet. Let `pulumi up` finish first.")
    if trust := keyring.recorded_trust(connection.bucket):  # during a rotation, the record is behind
        found["authority"] = _bundle(connection.bucket, trust.authorities.trusted)
    return found


def log_in(connection: ClusterConnection, group: str, lifetime: timedelta) -> tuple[str, str, str]:
    """Return the caller's user name, with a certificate in that name and its key."""
    name = user_name(connection.aws.client("sts").get_caller_identity()["Arn"])
    _, signer, key = signing_authority(
        connection.bucket, keyring.recorded_trust(connection.bucket) or Trust()
    )
    return name, *issue_login(name, group, lifetime, signer, key)


def signing_authority(bucket: Bucket, trust: Trust) -> tuple[str, str, str]:
    """Return the CAs that API servers may present, and the certificate and key of one that all trust."""
    state = trust.authorities
    key = bucket.text(layout.generation_of(layout.AUTHORITY_KEYS["kubernetes"], state.used))
    if key is None:
        raise OperationFailed("The bucket has lost the CA's key. Run `pulumi up --refresh` to restore it.")
    return _bundle(bucket, state.trusted), _bundle(bucket, [state.used]), key


def _bundle(bucket: Bucket, generations: list[int]) -> str:
    return "".join(keyring.authorities(bucket, generation)["kubernetes"] for generation in generations)


def user_name(arn: str) -> str:
    """Return the Kubernetes user name for an AWS identity, as the audit log will show it.

    A name that is too long loses its start, since the session name at the end tells who it is.
    """
    return "aws:" + arn.split(":", 5)[5][len("aws:") - COMMON_NAME_LENGTH :]


def issue_login(
    user: str, group: str, lifetime: timedelta, authority_pem: str, authority_key_pem: str
) -> tuple[str, str]:
    """Return a new certificate and its new key, both in PEM."""
    issuer = x509.load_pem_x509_certificate(authority_pem.encode()).subject
    signer = serialization.load_pem_private_key(authority_key_pem.encode(), None)
    assert isinstance(signer, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey)
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name(
        [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group), x509.NameAttribute(NameOID.COMMON_NAME, user)]
    )
    certificate = (
        x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - CLOCK_SKEW, now + lifetime
        )
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(True, *[False] * 8), critical=True)  # digital signature alone
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
        .sign(signer, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return certificate.public_bytes(pem).decode(), key.private_bytes(
        pem, form, serialization.NoEncryption()
    ).decode()
