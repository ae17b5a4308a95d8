"""The certificate authorities, the service-account key, and people's and Keelson's own credentials."""

from dataclasses import dataclass

import pulumi
import pulumi_tls as tls

from ..manifests.access import ADMIN_GROUP
from ..operations.resources import Inputs, KeyGuard
from ..protocol import layout
from ..render.keys import certificate_name, fingerprint, secrets_key
from ..spec.models.upkeep import RotationSpec
from .component import Component
from .outputs import checked_by

YEAR_HOURS = 365 * 24
AUTHORITY_YEARS = 30


@dataclass(frozen=True)
class KeyPair:
    certificate: pulumi.Output[str]
    key: pulumi.Output[str]


class Pki(Component):
    """Makes the keys. The attributes are those of the generations that `rotation` asks for.

    The first generation stays when a later one replaces it, since deletionProtection would refuse to delete
    it. No machine trusts it any more.
    """

    def __init__(
        self,
        name: str,
        opts: pulumi.ResourceOptions | None = None,
        aws_inputs: Inputs | None = None,
        rotation: RotationSpec | None = None,
    ) -> None:
        super().__init__("Pki", name, opts)
        self.rotation = wanted = rotation or RotationSpec()
        authorities = {
            generation: {kind: self._authority(kind, generation) for kind in layout.AUTHORITY_KEYS}
            for generation in {0, wanted.authorities}
        }
        signers = {generation: self._signer(generation) for generation in {0, wanted.service_account_key}}
        keys = {
            layout.generation_of(layout.SERVICE_ACCOUNT_KEY, n): key.private_key_pem
            for n, key in signers.items()
        }
        for generation in {0, wanted.secrets_key}:
            source = self._key("secrets", generation)
            keys[layout.generation_of(layout.SECRETS_KEY, generation)] = source.apply(secrets_key)
        certificates = {}
        for generation, pairs in authorities.items():
            for kind, pair in pairs.items():
                keys[layout.generation_of(layout.AUTHORITY_KEYS[kind], generation)] = pair.key
                certificates[certificate_name(kind, generation)] = pair.certificate
        guard = self._guard(aws_inputs, keys | certificates) if aws_inputs else None
        self.private_keys = {key: checked_by(guard, text) for key, text in keys.items()}  # as in the bucket
        self.generations = {
            generation: {
                kind: KeyPair(checked_by(guard, pair.certificate), checked_by(guard, pair.key))
                for kind, pair in pairs.items()
            }
            for generation, pairs in authorities.items()
        }
        self.authorities = self.generations[wanted.authorities]
        signer = signers[wanted.service_account_key]
        self.service_account_key = checked_by(guard, signer.private_key_pem)
        self.service_account_public_key = checked_by(guard, signer.public_key_pem)
        self.secrets_key = self.private_keys[layout.generation_of(layout.SECRETS_KEY, wanted.secrets_key)]
        for generation in sorted(authorities):
            # Keelson's own is above RBAC, since it is what creates the first bindings.
            self.operator = self._client("operator", "system:masters", generation)[0]
            self.admin, self.admin_expires = self._client("admin", ADMIN_GROUP, generation)
        self.register_outputs({})

    @property
    def cluster_authority(self) -> pulumi.Output[str]:
        return self.authorities["kubernetes"].certificate

    def _guard(self, aws_inputs: Inputs, keys: dict[str, pulumi.Output[str]]) -> KeyGuard:
        prints = {name: pulumi.Output.unsecret(key.apply(fingerprint)) for name, key in keys.items()}
        return KeyGuard(self.part_name, {**aws_inputs, "fingerprints": prints}, self.child(protect=False))

    def _named(self, part: str, generation: int) -> str:
        return f"{self.part_name}-{part}" + (f"-{generation}" if generation else "")

    def _options(self, generation: int) -> pulumi.ResourceOptions:
        """The next rotation deletes a later generation. A destroy stops before it gets that far."""
        return self.child(protect=False) if generation else self.child()

    def _key(self, part: str, generation: int) -> pulumi.Output[str]:
        name, opts = self._named(part, generation), self._options(generation)
        return tls.PrivateKey(name, algorithm="ECDSA", ecdsa_curve="P256", opts=opts).private_key_pem

    def _signer(self, generation: int) -> tls.PrivateKey:
        # RSA, because IAM and most other verifiers of service-account tokens expect RS256.
        name = self._named("service-account", generation)
        return tls.PrivateKey(name, algorithm="RSA", rsa_bits=2048, opts=self._options(generation))

    def _authority(self, kind: str, generation: int) -> KeyPair:
        name, key = self._named(f"{kind}-ca", generation), self._key(f"{kind}-ca", generation)
        certificate = tls.SelfSignedCert(
            name,
            private_key_pem=key,
            subject={"common_name": name.removeprefix(f"{self.part_name}-")},
            is_ca_certificate=True,
            set_subject_key_id=True,
            allowed_uses=["cert_signing", "digital_signature"],
            validity_period_hours=AUTHORITY_YEARS * YEAR_HOURS,
            opts=self._options(generation),
        )
        return KeyPair(certificate.cert_pem, key)

    def _client(self, user: str, group: str, generation: int) -> tuple[KeyPair, pulumi.Output[str]]:
        """Return a login, and when it expires."""
        name, authority = self._named(user, generation), self.generations[generation]["kubernetes"]
        key = self._key(user, generation)
        subject: tls.CertRequestSubjectArgsDict = {"common_name": f"keelson:{user}", "organization": group}
        request = tls.CertRequest(name, private_key_pem=key, subject=subject, opts=self._options(generation))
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
        return KeyPair(certificate.cert_pem, key), certificate.validity_end_time
