"""The certificate authorities, the service-account key, and people's and Keelson's own credentials."""

from dataclasses import dataclass

import pulumi
import pulumi_tls as tls

from ..manifests.access import ADMIN_GROUP
from ..operations.resources import Inputs, KeyGuard
from ..protocol import layout
from ..render.keys import certificate_name, fingerprint, secrets_key
from .component import Component
from .outputs import checked_by

YEAR_HOURS = 365 * 24
AUTHORITY_YEARS = 30  # replacing one means a new cluster


@dataclass(frozen=True)
class KeyPair:
    certificate: pulumi.Output[str]
    key: pulumi.Output[str]


class Pki(Component):
    def __init__(
        self, name: str, opts: pulumi.ResourceOptions | None = None, aws_inputs: Inputs | None = None
    ) -> None:
        super().__init__("Pki", name, opts)
        authorities = {authority: self._authority(authority) for authority in layout.AUTHORITY_KEYS}
        # RSA, because IAM and most other verifiers of service-account tokens expect RS256.
        signer = tls.PrivateKey(f"{name}-service-account", algorithm="RSA", rsa_bits=2048, opts=self.child())
        secret = self._key(f"{name}-secrets").apply(secrets_key)
        guarded = {layout.SERVICE_ACCOUNT_KEY: signer.private_key_pem, layout.SECRETS_KEY: secret}
        for authority, pair in authorities.items():
            guarded |= {
                layout.AUTHORITY_KEYS[authority]: pair.key,
                certificate_name(authority): pair.certificate,
            }
        guard = self._guard(aws_inputs, guarded) if aws_inputs else None
        self.authorities = {
            authority: KeyPair(checked_by(guard, pair.certificate), checked_by(guard, pair.key))
            for authority, pair in authorities.items()
        }
        self.service_account_key = checked_by(guard, signer.private_key_pem)
        self.service_account_public_key = checked_by(guard, signer.public_key_pem)
        self.secrets_key = checked_by(guard, secret)
        # Keelson's own is above RBAC, since it is what creates the first bindings.
        self.operator = self._client("operator", "system:masters")
        self.admin = self._client("admin", ADMIN_GROUP)
        self.register_outputs({})

    @property
    def cluster_authority(self) -> pulumi.Output[str]:
        return self.authorities["kubernetes"].certificate

    def _guard(self, aws_inputs: Inputs, keys: dict[str, pulumi.Output[str]]) -> KeyGuard:
        prints = {name: pulumi.Output.unsecret(key.apply(fingerprint)) for name, key in keys.items()}
        return KeyGuard(self.part_name, {**aws_inputs, "fingerprints": prints}, self.child(protect=False))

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
