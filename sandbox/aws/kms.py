"""Makes up the KMS keys that a stack expects to exist. Nothing is really encrypted with them."""

import re
from typing import Any

from moto.kms.responses import KmsResponse

from .backends import backend, ledger

_KEY_ARN = re.compile(r"arn:aws:kms:(?P<region>[a-z0-9-]+):\d{12}:key/(?P<id>[\w-]+)")


def expect(arn: str | None, region: str) -> None:
    """Make up the key, if the ARN is in this region and the key doesn't exist."""
    named, kms = _KEY_ARN.fullmatch(arn or ""), backend("kms", region)
    if named and named["region"] == region and named["id"] not in kms.keys:
        key = kms.keys.pop(kms.create_key(None, "ENCRYPT_DECRYPT", "SYMMETRIC_DEFAULT", "made up", None).id)
        key.id, key.arn = named["id"], named[0]
        kms.keys[key.id] = key
        ledger().made_up[key.arn] = f"KMS key {key.arn}"


class Kms(KmsResponse):
    def describe_key(self) -> Any:
        expect(self._get_param("KeyId"), self.region)
        return super().describe_key()
