"""Derives the key that encrypts Secrets, and the fingerprints by which a guard knows a cluster's keys."""

import base64
import hashlib

DERIVED = "derived key: "


def secrets_key(source: str) -> str:
    """Derive 256 secret bits from a private key that has no other use, which spares a further provider.

    That can't be reversed, so `keelson state repair` stores the derived key itself, after DERIVED.
    """
    if source.startswith(DERIVED):
        return source.removeprefix(DERIVED)
    return base64.b64encode(hashlib.sha256("".join(source.split()).encode()).digest()).decode()


def fingerprint(text: str) -> str:
    return hashlib.sha256(f"fingerprint of {text}".encode()).hexdigest()[:32]


def certificate_name(authority: str, generation: int = 0) -> str:
    """Return the name of a CA's certificate among the fingerprints. A key has its name in the bucket."""
    return f"the certificate of the {authority} CA" + (f" of generation {generation}" if generation else "")
