"""Examines an etcd snapshot as it streams by: its checksum, the keys that it needs, and its origin."""

import base64
import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from ..protocol.keyring import SecretsKey

DIGEST_BYTES = 32  # etcd appends the SHA-256 of all that comes before
LARGEST_VALUE_BYTES = 2 << 20  # etcd takes requests of 1.5 MiB
# etcd keeps each value whole, as protobuf's field 5: "*", its length as a varint, and its bytes.
# An encrypted one begins with the API server's prefix, and goes on with the nonce and the box.
PREFIX = rb"k8s:enc:secretbox:v1:([\w-]+):"
ENCRYPTED_VALUE = re.compile(rb"\*([\x80-\xff]{0,2}[\x00-\x7f])(" + PREFIX + rb")")
# An API server's mirror pod has its image, and then its flags in order, each beginning with the byte 0x1a.
# The issuer tells Keelson's from one that runs as a workload.
ISSUER = rb"--service-account-issuer=(https://keelson-[a-z0-9.-]+)\x1a"
OWN = rb"--service-account-issuer=https://keelson-"
TRAITS = {
    "issuers": re.compile(ISSUER),
    "service_ranges": re.compile(OWN + rb".{0,999}?--service-cluster-ip-range=([\d./]+)\x1a", re.DOTALL),
    "minors": re.compile(rb"/kube-apiserver:v1\.(\d+)\.\d+\x1a.{0,9999}?" + OWN, re.DOTALL),
}


@dataclass
class Examination:
    """Pages that etcd has freed still hold earlier values, so a trait may have more than its present one."""

    is_whole: bool = False
    key_names: set[str] = field(default_factory=set)  # that encrypted values carry
    keys: set[SecretsKey] = field(default_factory=set)  # those offered that open a value
    issuers: set[str] = field(default_factory=set)
    service_ranges: set[str] = field(default_factory=set)
    minors: set[str] = field(default_factory=set)

    def lacks(self, offered: Collection[SecretsKey]) -> set[str]:
        """Return the names of the keys that it needs, and that are not among those offered.

        Freed pages also hold torn values, which no key opens. So once one key has opened a value, and shown
        that these are the right cluster's, the others count by their names.
        """
        return self.key_names - {key.name for key in offered if self.keys}


def examine(chunks: Iterable[bytes], offered: Collection[SecretsKey]) -> Examination:
    found, digest, unhashed, window = Examination(), hashlib.sha256(), b"", b""
    for chunk in chunks:
        unhashed += chunk
        digest.update(unhashed[:-DIGEST_BYTES])
        unhashed = unhashed[-DIGEST_BYTES:]
        window = window[-LARGEST_VALUE_BYTES:] + chunk
        for name, box in _boxes(window):
            found.key_names.add(name)
            untried = [key for key in offered if key.name == name and key not in found.keys]
            found.keys.update(key for key in untried if _opens(key, box))
        for trait, pattern in TRAITS.items():
            getattr(found, trait).update(text.decode() for text in pattern.findall(window))
    found.is_whole = unhashed == digest.digest()
    return found


def _boxes(data: bytes) -> Iterator[tuple[str, bytes]]:
    for found in ENCRYPTED_VALUE.finditer(data):
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(found[1]))
        if (end := found.start(2) + length) <= len(data):
            yield found[3].decode(), data[found.end() : end]


def _opens(key: SecretsKey, box: bytes) -> bool:
    with suppress(CryptoError, ValueError):
        SecretBox(base64.b64decode(key.secret)).decrypt(box)
        return True
    return False
