"""Reads a cluster's CAs and keys, of any generation, from its bucket."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from . import layout
from .bucket import Bucket
from .errors import Failure
from .trust import Trust

_OWN_SECRETS_KEY = re.compile(r"secrets(?:\.(\d+))?\.key")


@dataclass(frozen=True, order=True)
class SecretsKey:
    """A key that encrypts Secrets. Each value in etcd carries its name, which two keys may share."""

    name: str
    secret: str  # 32 bytes in base64

    @classmethod
    def of_generation(cls, generation: int, secret: str) -> "SecretsKey":
        return cls(f"keelson-{generation}" if generation else "keelson", secret.strip())

    @property
    def file_name(self) -> str:
        return hashlib.sha256(f"file of {self.name} {self.secret}".encode()).hexdigest()[:32] + ".json"


def recorded_trust(bucket: Bucket) -> Trust | None:
    document = bucket.read(layout.TRUST)
    return None if document is None else Trust.from_document(document)


def private_key(bucket: Bucket, first: str, generation: int) -> str:
    """Return a generation of the key whose first generation is at `first`."""
    key = layout.generation_of(first, generation)
    return str(_present(bucket, key, bucket.text(key)))


def authorities(bucket: Bucket, generation: int) -> dict[str, str]:
    """Return the certificate of each CA of this generation."""
    key = layout.authorities(generation)
    return dict(_present(bucket, key, bucket.read(key))["authorities"])


def secrets_keys(bucket: Bucket) -> list[SecretsKey]:
    """Return the cluster's own Secrets keys, and those of the backup that it began from.

    None is ever dropped, since a backup may need it.
    """
    found = []
    for name in bucket.names(layout.API_KEYS):
        key, own = layout.API_KEYS + name, _OWN_SECRETS_KEY.fullmatch(name)
        if own:
            found.append(SecretsKey.of_generation(int(own[1] or 0), _present(bucket, key, bucket.text(key))))
        elif key.startswith(layout.INHERITED_KEYS):
            found.append(SecretsKey(**_present(bucket, key, bucket.read(key))))
    return sorted(found)


def _present(bucket: Bucket, key: str, content: Any) -> Any:
    if content is None:
        raise Failure(f"s3://{bucket.name}/{key} does not exist")
    return content
