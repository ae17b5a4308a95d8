"""Reads references to the stack's secrets, and the files that the control plane's flags name."""

import hashlib
import re
from typing import Any

from . import values
from .cloud_config import writable_path

MAX_BYTES = 64 * 1024
# It becomes a key in the bucket, a resource in IAM policies and a file's name.
secret_name = values.matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", "up to 40 letters, digits, - or _")
_file_name = values.matching(r"[a-z0-9][a-z0-9.-]{0,62}", "a flag's name, or a file's such as ca.crt")
_CREDENTIAL = re.compile(
    r"""(?ix) -----BEGIN[A-Z ]*PRIVATE\ KEY | ://[^\s/:@]+:[^\s/$]+@ | \bAKIA[A-Z0-9]{16}\b
    | (?<![a-z])(password|passwd|token|secret_?(access_?)?key|api_?key|client-key-data|client.secret|auth)
      \\?["']?(=|:\ *)(\\?["'])?(?!/|true|false|null)[\w+/.=-]{4,}"""
)


def holds_credential(text: str) -> bool:
    return bool(_CREDENTIAL.search(text))


def how_to_set(name: str = "NAME") -> str:
    return f"`pulumi config set --secret --path secrets.{name}`"


def is_reference(value: object) -> bool:
    return isinstance(value, dict) and "secret" in value


def reference(value: object) -> dict[str, str]:
    """Read {secret: NAME}. Anything else may be the secret itself, so no message repeats it."""
    found: Any = values.decoded(value) if str(value).startswith('{"secret"') else value
    if not (is_reference(found) and len(found) == 1):
        raise ValueError(f"must be {{secret: NAME}}; set the value with {how_to_set()}")
    try:
        return {"secret": secret_name(found["secret"])}
    except ValueError:
        raise ValueError("must name one of `secrets`, by up to 40 letters, digits, - or _") from None


def secret_file(path: str, value: object) -> dict[str, str]:
    writable_path(path)
    return reference(value)


def config_file(name: str, value: object) -> Any:
    """Read a file that is given as its text, as its document, or by a secret's name."""
    _file_name(name)
    if is_reference(value):
        return reference(value)
    if not (value and isinstance(value, str | dict)):
        raise values.expected("the file's text, its YAML document or {secret: NAME}", value)
    if holds_credential(str(value)):
        raise ValueError(
            "holds a credential, which would end up in user data. "
            f"Store the file with {how_to_set()}, and write {{secret: NAME}} here"
        )
    if isinstance(value, str) and re.fullmatch(r"[~.]{0,2}/\S+|[\w./-]+\.(ya?ml|json|conf)", value):
        raise ValueError("must be the file's text or its YAML document, not its path")
    return value


class Fingerprint(str):
    """Stands for a secret's value in a spec. It changes when the value does, and tells nothing of it."""


def fingerprint(name: str, value: object) -> str:
    secret_name(name)
    if not isinstance(value, Fingerprint):
        raise ValueError("can't be in a spec; pass it in ClusterArgs.secrets")
    return value


def fingerprints(value: object, is_secret: bool) -> dict[str, Fingerprint]:
    """Replace each secret by a fingerprint. Pulumi hands a program the values, and a file has ciphertext."""

    def read(name: str, item: object) -> Fingerprint:
        if isinstance(item, dict) and set(item) == {"secure"}:
            return Fingerprint(hashlib.sha256(str(item["secure"]).encode()).hexdigest()[:8])
        if not (is_secret and isinstance(item, str)):
            raise ValueError(f"must be a secret; set it with {how_to_set(name)}")
        if not 0 < len(item.encode()) <= MAX_BYTES:
            raise ValueError(f"must have from 1 byte to {MAX_BYTES // 1024} KiB")
        return Fingerprint("set")

    try:
        found = values.as_map(value)
    except ValueError:
        found = None
    if found is None or set(found) == {"secure"}:
        raise ValueError(f"must be a map of names and secrets; set each with {how_to_set()}")
    return values.map_of(read)(found)
