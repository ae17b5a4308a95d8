"""Gets and renews this machine's certificates. The programs that use them reload them without a restart."""

import base64
import secrets
import threading
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes

from ...protocol import layout
from ...protocol.errors import Failure
from ...protocol.trust import Stage, Trust
from .. import kube
from ..machine import Machine
from ..system import wait_for, write
from . import certificates, keys
from .certificates import AUTHORITY_FILES, PKI, Profile

SIGNING_REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"
OWN_SIGNERS = f"{layout.DOMAIN}/"
SIGNER = PKI / "signer.crt"  # for the controller manager, which refuses to sign with a bundle

_issuing = threading.Lock()


def api_server_profiles(machine: Machine, group: str) -> list[Profile]:
    """Return the certificates that the API server of `group` needs.

    Each of the API's names is an object in the bucket. Pulumi deletes last, so a dropped name stays in the
    certificate until its DNS record has moved.
    """
    server = machine.require(layout.group_config(group))
    addresses = [server["address"], server.get("publicAddress"), "127.0.0.1"]
    return certificates.api_server([*machine.bucket.names(layout.API_NAMES), *filter(None, addresses)])


def etcd_profiles(machine: Machine) -> list[Profile]:
    if not machine.settings.etcd_members:
        return []
    return [
        certificates.etcd_member(machine.settings.group, machine.identity.address),
        certificates.ETCD_CLIENT,
    ]


def api_profiles(machine: Machine) -> list[Profile]:
    if not machine.settings.runs_api_server:
        return []
    profiles = api_server_profiles(machine, machine.settings.group)
    if machine.settings.is_master:
        profiles += [certificates.AGENT, certificates.CONTROLLER_MANAGER, certificates.SCHEDULER]
    return profiles


def install_authority(machine: Machine, authority: str) -> None:
    """Write to disk each generation of this CA that the machine trusts."""
    write(AUTHORITY_FILES[authority], keys.bundle(machine, authority))


def ensure_for_etcd(machine: Machine) -> None:
    _ensure(machine, etcd_profiles(machine))


def ensure_for_api(machine: Machine) -> None:
    _ensure(machine, api_profiles(machine))
    accounts = machine.trust.service_account_key
    private = {number: keys.service_account_key(machine, number) for number in accounts.trusted}
    write(PKI / "sa.pub", "".join(certificates.public_pem(keys.public_half(key)) for key in private.values()))
    write(PKI / "sa.key", private[accounts.used])
    if machine.settings.is_master:
        write(PKI / "ca.key", keys.signer_key(machine, "kubernetes"))
        write(SIGNER, keys.signer(machine, "kubernetes"))
    if external := machine.bucket.text(layout.PUBLIC_CERTIFICATE):
        write(Path(layout.PUBLIC_CERTIFICATE_FILE), external)


def renew(machine: Machine) -> None:
    ensure_for_etcd(machine)
    if machine.settings.runs_api_server:
        ensure_for_api(machine)


def trust_in_effect(machine: Machine) -> Trust:
    """Return the machine's keys, as its certificates bear them out.

    A master that has yet to switch may have signed one with the old CA. The operator then asks again.
    """
    profiles = [*etcd_profiles(machine), *api_profiles(machine)]
    issuers = {profile.certificate_file: profile.authority for profile in profiles}
    issuers |= dict.fromkeys(kube.KUBELET_PKI.glob("*-current.pem"), "kubernetes")
    trust = machine.trust
    if trust.authorities.stage is not Stage.USED or all(
        keys.is_by_signer(machine, file, authority) for file, authority in issuers.items()
    ):
        return trust
    return replace(trust, authorities=trust.authorities.at(Stage.TRUSTED))


def earliest_expiry() -> str | None:
    files = [*PKI.rglob("*.crt"), *PKI.glob("*.pem"), *kube.KUBELET_PKI.glob("*-current.pem")]
    ends = [x509.load_pem_x509_certificates(file.read_bytes())[0].not_valid_after_utc for file in files]
    return min(ends).isoformat() if ends else None


def sign_here(machine: Machine, profile: Profile, key: CertificatePublicKeyTypes) -> str:
    """Sign a certificate on this machine, with the CA's key from the bucket."""
    authority = profile.authority
    return certificates.sign(
        profile, key, keys.signer(machine, authority), keys.signer_key(machine, authority)
    )


def ask_masters(
    machine: Machine, api: kube.Api, signer: str, profile: Profile, key: ec.EllipticCurvePrivateKey
) -> str:
    """Have the masters sign a certificate. The key's fingerprint in the bucket shows them who is asking."""
    machine.report("key", {"fingerprint": certificates.fingerprint(key.public_key())})
    request = x509.CertificateSigningRequestBuilder().subject_name(profile.subject).sign(key, hashes.SHA256())
    name = f"{machine.identity.instance_id}-{secrets.token_hex(4)}"
    spec = {
        "request": base64.b64encode(request.public_bytes(serialization.Encoding.PEM)).decode(),
        "signerName": signer,
        "usages": ["digital signature", "client auth" if profile.is_client else "server auth"],
    }
    document = {"metadata": {"name": name}, "spec": spec}
    wait_for("the API to take a certificate request", lambda: api.send("POST", SIGNING_REQUESTS, document))

    def decided() -> str | None:
        status = api.get(f"{SIGNING_REQUESTS}/{name}")["status"]
        if "certificate" in status:
            return base64.b64decode(status["certificate"]).decode()
        if any(condition["type"] != "Approved" for condition in status.get("conditions", [])):
            return None
        raise Failure("it is pending")

    certificate = wait_for(f"the masters to grant certificate request {name}", decided, 60)
    if certificate is None:
        reason = api.get(f"{SIGNING_REQUESTS}/{name}")["status"]["conditions"][-1].get("message")
        raise Failure(f"the masters refused certificate request {name}: {reason}")
    return certificate


def _ensure(machine: Machine, profiles: list[Profile]) -> None:
    with _issuing:
        for profile in profiles:
            install_authority(machine, profile.authority)
            held, key = certificates.read(profile.certificate_file), _lasting_key(machine, profile)
            if not (held and key and certificates.is_current(held, profile, datetime.now(UTC))):
                _issue(machine, profile, key or certificates.new_key())


def _lasting_key(machine: Machine, profile: Profile) -> ec.EllipticCurvePrivateKey | None:
    """Return the certificate's key, unless it goes with its CA or a crash has left the two unmatched.

    A renewal keeps the key, so that a program which reloads the pair never finds halves that don't match.
    """
    held = certificates.read(profile.certificate_file)
    if not (held and keys.is_by_signer(machine, profile.certificate_file, profile.authority)):
        return None
    key = serialization.load_pem_private_key(profile.key_file.read_bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key if key.public_key() == held.public_key() else None


def _issue(machine: Machine, profile: Profile, key: ec.EllipticCurvePrivateKey) -> None:
    if machine.settings.role == "api-server":
        certificate = ask_masters(machine, kube.as_kubelet(), OWN_SIGNERS + profile.file, profile, key)
    else:
        certificate = sign_here(machine, profile, key.public_key())
    write(profile.key_file, certificates.key_pem(key))
    write(profile.certificate_file, certificate)
