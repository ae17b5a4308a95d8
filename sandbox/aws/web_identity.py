"""Judges a service account's token like STS, by the issuer's published keys and the role's trust policy."""

import json
from typing import Any
from urllib.parse import urlsplit

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from . import public
from .backends import backend
from .call import Call
from .refusal import Refusal


def check(call: Call) -> None:
    """Raise STS's error unless the request's token may assume its role."""
    token, arn = call.request.values["WebIdentityToken"], call.request.values["RoleArn"]
    _check_signature(token)
    role = next((role for role in backend("iam").roles.values() if role.arn == arn), None)
    for statement in json.loads(role.assume_role_policy_document)["Statement"] if role else ():
        provider = backend("iam").open_id_providers.get(statement["Principal"].get("Federated"))
        if provider and statement["Effect"] == "Allow":
            claims = _verified(token, provider)
            tests = statement.get("Condition", {}).get("StringEquals", {})
            if all(_holds(claims.get(key.rpartition(":")[2]), value) for key, value in tests.items()):
                return
    raise Refusal(403, "AccessDenied", "Not authorized to perform sts:AssumeRoleWithWebIdentity")


def _check_signature(token: str) -> None:
    """STS verifies a token before it looks at the role, which need not even exist."""
    errors = []
    for provider in backend("iam").open_id_providers.values():
        try:
            _verified(token, provider)
        except Refusal as error:
            errors.append(error)
        else:
            return
    raise errors[0] if errors else Refusal(400, "InvalidIdentityToken", "No OpenIDConnect provider found")


def _verified(token: str, provider: Any) -> dict[str, Any]:
    issuer = f"https://{provider.url.removeprefix('https://')}"
    try:
        keys = _published(_published(f"{issuer}/.well-known/openid-configuration")["jwks_uri"])
        claims = jwt.decode(token, KeySet.import_key_set(keys), ["RS256"]).claims
        audiences: Any = {"values": provider.client_id_list}
        jwt.JWTClaimsRegistry(leeway=60, iss={"value": issuer}, aud=audiences).validate(claims)
    except (JoseError, LookupError, ValueError) as error:
        raise Refusal(400, "InvalidIdentityToken", f"The token can't be verified: {error}") from None
    return claims


def _published(url: str) -> Any:
    parts = urlsplit(url)
    return json.loads(public.read(parts.netloc.partition(".s3.")[0], parts.path[1:]))


def _holds(claim: object, wanted: object) -> bool:
    return wanted in claim if isinstance(claim, list) else claim == wanted
