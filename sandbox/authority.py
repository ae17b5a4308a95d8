"""The sandbox's own certificate authority, which lets it answer under real host names.

Only the sandbox's machines and its operator trust it; it never enters the host's trust store.
"""

import fcntl
import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from .paths import cache_dir

_CA_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Keelson sandbox CA")])
_SERVER_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Keelson sandbox server")])


def ca_file() -> Path:
    """Return the file of the authority's certificate, creating the authority on first use."""
    certificate = cache_dir() / "authority" / "ca.crt"
    if not certificate.exists():
        certificate.parent.mkdir(parents=True, exist_ok=True)
        with certificate.with_name("lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not certificate.exists():
                _create_authority(certificate)
    return certificate


def issue(names: Iterable[str]) -> str:
    """Issue a key and its certificate chain, as one PEM text, for host names, wildcards and addresses."""
    ca = ca_file()
    ca_key = serialization.load_pem_private_key(ca.with_suffix(".key").read_bytes(), None)
    assert isinstance(ca_key, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _draft(_SERVER_NAME, key, days=397)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, names)), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
        .sign(ca_key, hashes.SHA256())
    )
    return (_pem(key) + certificate.public_bytes(serialization.Encoding.PEM) + ca.read_bytes()).decode()


def _create_authority(path: Path) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    # Python 3.13 verifies strictly, and refuses a CA that states no key usage.
    usage = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    certificate = (
        _draft(_CA_NAME, key, days=20 * 365)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .sign(key, hashes.SHA256())
    )
    path.with_suffix(".key").touch(mode=0o600)
    path.with_suffix(".key").write_bytes(_pem(key))
    # The certificate appears last and whole, so whoever sees it can read the key.
    path.with_suffix(".new").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    path.with_suffix(".new").rename(path)


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=_CA_NAME,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=(now - timedelta(days=1)).replace(tzinfo=None),
        not_valid_after=(now + timedelta(days=days)).replace(tzinfo=None),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
