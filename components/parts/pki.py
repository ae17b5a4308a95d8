"""The certificate authorities, the service-account key, and people's and Keelson's own credentials."""

import base64
import hashlib
from dataclasses import dataclass

import pulumi
import pulumi_tls as tls

from ..manifests.access import ADMIN_GROUP
from ..protocol import layout
from .component import Component

YEAR_HOURS = 365 * 24
AUTHORITY_YEARS = 30  # replacing one means a new cluster


@dataclass(frozen=True)
class KeyPair:
    certificate: pulumi.Output[str]
    key: pulumi.Output[str]


class Pki(Component):
    def __init__(self, name: str, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Pki", name, opts)
        self.authorities = {authority: self._authority(authority) for authority in layout.AUTHORITY_KEYS}
        # RSA, because IAM and most other verifiers of service-account tokens expect RS256.
        signer = tls.PrivateKey(f"{name}-service-account", algorithm="RSA", rsa_bits=2048, opts=self.child())
        self.service_account_key = signer.private_key_pem
        self.service_account_public_key = signer.public_key_pem
        self.secrets_key = self._key(f"{name}-secrets").apply(_symmetric_key)
        # Keelson's own is above RBAC, since it is what creates the first bindings.
        self.operator = self._client("operator", "system:masters")
        self.admin = self._client("admin", ADMIN_GROUP)
        self.register_outputs({})

    @property
    def cluster_authority(self) -> pulumi.Output[str]:
        return self.authorities["kubernetes"].certificate

    def _key(self, name: str) -> pulumi.Output[str]:
        return tls.PrivateKey(name, algorithm="ECDSA", ecdsa_curve="P256", opts=self.child()).private_key_pem

    def _authority(self, authority: str) -> KeyPair:
        name = f"{self.part_name}-{authority}-ca"
        key = self._key(name)
        certificate = tls.SelfSignedCert(
            name,
            private_key_pem=key,
            subject={"common_name": f"{authority}-ca"},
            is_ca_certificate=True,
            set_subject_key_id=True,
            allowed_uses=["cert_signing", "digital_signature"],
            validity_period_hours=AUTHORITY_YEARS * YEAR_HOURS,
            opts=self.child(),
        )
        return KeyPair(certificate.cert_pem, key)

    def _client(self, user: str, group: str) -> KeyPair:
        name, authority = f"{self.part_name}-{user}", self.authorities["kubernetes"]
        key = self._key(name)
        subject: tls.CertRequestSubjectArgsDict = {"common_name": f"keelson:{user}", "organization": group}
        request = tls.CertRequest(name, private_key_pem=key, subject=subject, opts=self.child())
        certificate = tls.LocallySignedCert(
            name,
            cert_request_pem=request.cert_request_pem,
            ca_cert_pem=authority.certificate,
            ca_private_key_pem=authority.key,
            allowed_uses=["digital_signature", "client_auth"],
            validity_period_hours=YEAR_HOURS,
            early_renewal_hours=YEAR_HOURS // 2,
            opts=self.child(protect=False),  # a renewal replaces it
        )
        return KeyPair(certificate.cert_pem, key)


def _symmetric_key(private_key: str) -> str:
    """Derive 256 secret bits from a private key that has no other use, which spares a further provider."""
    return base64.b64encode(hashlib.sha256("".join(private_key.split()).encode()).digest()).decode()
