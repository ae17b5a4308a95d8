"""Examines an etcd snapshot as it streams by: its checksum, and whether a key opens the Secrets in it."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

DIGEST_BYTES = 32  # etcd appends the SHA-256 of all that comes before
LARGEST_VALUE_BYTES = 2 << 20  # etcd takes requests of 1.5 MiB
# etcd keeps each value whole, as protobuf's field 5: "*", its length as a varint, and its bytes.
# An encrypted one begins with the API server's prefix, and goes on with the nonce and the box.
PREFIX = rb"k8s:enc:secretbox:v1:[\w-]+:"
ENCRYPTED_VALUE = re.compile(rb"\*([\x80-\xff]{0,2}[\x00-\x7f])(" + PREFIX + rb")")


@dataclass(frozen=True)
class Examination:
    is_whole: bool
    fits_key: bool  # the key opens a Secret, or none is encrypted


def examine(chunks: Iterable[bytes], key: bytes | None) -> Examination:
    digest, unhashed, window = hashlib.sha256(), b"", b""
    has_boxes = opens = False
    for chunk in chunks:
        unhashed += chunk
        digest.update(unhashed[:-DIGEST_BYTES])
        unhashed = unhashed[-DIGEST_BYTES:]
        if not opens:  # one is enough: pages that etcd has freed hold torn values, which no key opens
            window = window[-LARGEST_VALUE_BYTES:] + chunk
            boxes = list(_boxes(window))
            has_boxes = has_boxes or bool(boxes)
            opens = any(key and _opens(key, box) for box in boxes)
    return Examination(unhashed == digest.digest(), opens or not has_boxes)


def _boxes(data: bytes) -> Iterator[bytes]:
    for found in ENCRYPTED_VALUE.finditer(data):
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(found[1]))
        if (end := found.start(2) + length) <= len(data):
            yield data[found.end() : end]


def _opens(key: bytes, box: bytes) -> bool:
    with suppress(CryptoError):
        SecretBox(key).decrypt(box)
        return True
    return False
