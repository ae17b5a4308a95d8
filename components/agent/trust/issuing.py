"""Gets and renews this machine's certificates. The programs that use them reload them without a restart."""

import base64
import secrets
import threading
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes

from ...protocol import layout
from ...protocol.errors import Failure
from .. import kube
from ..machine import Machine
from ..system import wait_for, write
from . import certificates
from .certificates import AUTHORITY_FILES, PKI, Profile

SIGNING_REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"
OWN_SIGNERS = f"{layout.DOMAIN}/"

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
    """Write the certificate of this CA to disk."""
    write(AUTHORITY_FILES[authority], machine.cluster["authorities"][authority])


def ensure_for_etcd(machine: Machine) -> None:
    _ensure(machine, etcd_profiles(machine))


def ensure_for_api(machine: Machine) -> None:
    _ensure(machine, api_profiles(machine))
    key = machine.secret(layout.SERVICE_ACCOUNT_KEY)
    write(PKI / "sa.key", key)
    public = serialization.load_pem_private_key(key.encode(), None).public_key()
    write(PKI / "sa.pub", certificates.public_pem(public))  # type: ignore[arg-type]
    if machine.settings.is_master:
        write(PKI / "ca.key", machine.secret(layout.AUTHORITY_KEYS["kubernetes"]))
    if external := machine.bucket.text(layout.PUBLIC_CERTIFICATE):
        write(Path(layout.PUBLIC_CERTIFICATE_FILE), external)


def renew(machine: Machine) -> None:
    ensure_for_etcd(machine)
    if machine.settings.runs_api_server:
        ensure_for_api(machine)


def earliest_expiry() -> str | None:
    files = [*PKI.rglob("*.crt"), *PKI.glob("*.pem"), *kube.KUBELET_PKI.glob("*-current.pem")]
    ends = [x509.load_pem_x509_certificates(file.read_bytes())[0].not_valid_after_utc for file in files]
    return min(ends).isoformat() if ends else None


def sign_here(machine: Machine, profile: Profile, key: CertificatePublicKeyTypes) -> str:
    """Sign a certificate on this machine, with the CA's key from the bucket."""
    authority_key = machine.secret(layout.AUTHORITY_KEYS[profile.authority])
    return certificates.sign(profile, key, machine.cluster["authorities"][profile.authority], authority_key)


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
            file = profile.certificate_file
            held = x509.load_pem_x509_certificate(file.read_bytes()) if file.exists() else None
            if held is None or not certificates.is_current(held, profile, datetime.now(UTC)):
                write(file, _issue(machine, profile))


def _issue(machine: Machine, profile: Profile) -> str:
    # The key stays, so that a program which reloads the pair never finds two halves that don't match.
    if not profile.key_file.exists():
        write(profile.key_file, certificates.key_pem(certificates.new_key()))
    key = serialization.load_pem_private_key(profile.key_file.read_bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    if machine.settings.role == "api-server":
        return ask_masters(machine, kube.as_kubelet(), OWN_SIGNERS + profile.file, profile, key)
    return sign_here(machine, profile, key.public_key())
