"""Describes the certificates that a control-plane machine holds, and signs them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ...protocol import layout

PKI = Path(layout.PKI)
LIFETIME = timedelta(days=365)
CLOCK_SKEW = timedelta(minutes=5)
AUTHORITY_FILES = {
    "kubernetes": PKI / "ca.crt",
    "front-proxy": PKI / "front-proxy-ca.crt",
    "etcd": PKI / "etcd/ca.crt",
}


@dataclass(frozen=True)
class Profile:
    """What a certificate says, and where it is stored. One with `hosts` is a server certificate."""

    file: str  # under the PKI folder, without .crt or .key
    authority: str
    common_name: str
    organization: str | None = None
    hosts: frozenset[str] = frozenset()
    is_client: bool = True

    @property
    def certificate_file(self) -> Path:
        return PKI / f"{self.file}.crt"

    @property
    def key_file(self) -> Path:
        return PKI / f"{self.file}.key"

    @property
    def subject(self) -> x509.Name:
        parts = ((NameOID.ORGANIZATION_NAME, self.organization), (NameOID.COMMON_NAME, self.common_name))
        return x509.Name([x509.NameAttribute(oid, value) for oid, value in parts if value])


ETCD_CLIENT = Profile("apiserver-etcd-client", "etcd", "etcd-client")
AGENT = Profile(layout.AGENT_CERTIFICATE, "kubernetes", "keelson:agent", "system:masters")
CONTROLLER_MANAGER = Profile("controller-manager", "kubernetes", "system:kube-controller-manager")
SCHEDULER = Profile("scheduler/client", "kubernetes", "system:kube-scheduler")


def etcd_member(member: str, address: str) -> Profile:
    hosts = frozenset({layout.etcd_host_name(member), address, "127.0.0.1"})
    return Profile("etcd/member", "etcd", member, hosts=hosts)


def kubelet_client(node_name: str) -> Profile:
    return Profile("kubelet", "kubernetes", f"system:node:{node_name}", "system:nodes")


def api_server(hosts: Iterable[str]) -> list[Profile]:
    """Return the API server's certificates, with the file names that kubeadm's static pods expect."""
    return [
        Profile("apiserver", "kubernetes", "kube-apiserver", hosts=frozenset(hosts), is_client=False),
        Profile("apiserver-kubelet-client", "kubernetes", layout.KUBELET_CLIENT_USER),
        Profile("front-proxy-client", "front-proxy", "front-proxy-client"),
        ETCD_CLIENT,
    ]


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: ec.EllipticCurvePrivateKey) -> str:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def public_pem(key: CertificatePublicKeyTypes) -> str:
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    ).decode()


def fingerprint(key: CertificatePublicKeyTypes) -> str:
    return hashlib.sha256(public_pem(key).encode()).hexdigest()


def hosts_of(document: x509.Certificate | x509.CertificateSigningRequest) -> set[str]:
    """Return every subject alternative name, of whatever kind."""
    try:
        names = document.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return set()
    return {str(name.value) for name in names}


def is_current(certificate: x509.Certificate, profile: Profile, now: datetime) -> bool:
    """True if the certificate has the profile's names, and over a third of its lifetime left."""
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return hosts_of(certificate) == profile.hosts and end - now > (end - start) / 3


def read(file: Path) -> x509.Certificate | None:
    return x509.load_pem_x509_certificate(file.read_bytes()) if file.exists() else None


def is_issued_by(certificate: x509.Certificate, authority_pem: str) -> bool:
    try:
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(authority_pem.encode()))
    except (ValueError, InvalidSignature):
        return False
    return True


def sign(
    profile: Profile,
    key: CertificatePublicKeyTypes,
    authority_pem: str,
    authority_key_pem: str,
    lifetime: timedelta | None = None,
) -> str:
    authority = x509.load_pem_x509_certificate(authority_pem.encode())
    signer = serialization.load_pem_private_key(authority_key_pem.encode(), None)
    assert isinstance(signer, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey)
    now = datetime.now(UTC)
    usages = [ExtendedKeyUsageOID.SERVER_AUTH] * bool(profile.hosts)
    usages += [ExtendedKeyUsageOID.CLIENT_AUTH] * profile.is_client
    authority_id = authority.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    builder = (
        x509.CertificateBuilder()
        .subject_name(profile.subject)
        .issuer_name(authority.subject)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + (lifetime or LIFETIME))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(True, *[False] * 8), critical=True)  # digital signature alone
        .add_extension(x509.ExtendedKeyUsage(usages), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(authority_id), False)
    )
    if profile.hosts:
        names = x509.SubjectAlternativeName(map(_general_name, sorted(profile.hosts)))
        builder = builder.add_extension(names, critical=False)
    return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
