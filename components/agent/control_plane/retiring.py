"""Takes retired keys out of the API's objects, after a rotation or a restore. Only a master can."""

import base64
import hashlib
import json
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import serialization

from ...protocol.errors import Failure
from ...protocol.trust import Trust
from .. import kube
from ..kube import CONFIG_MAPS
from ..machine import Machine
from ..system import wait_for
from ..trust import join_token, keys
from . import leases

# API servers tell aggregated servers here whom to trust. They add CAs to it, and remove only expired ones.
AUTHENTICATION = f"{CONFIG_MAPS}/extension-apiserver-authentication"
BUNDLES = {"client-ca-file": "kubernetes", "requestheader-client-ca-file": "front-proxy"}
LEGACY_TOKENS = "/api/v1/secrets?resourceVersion=0&fieldSelector=type%3Dkubernetes.io/service-account-token"
ROOT_AUTHORITIES = "/api/v1/configmaps?resourceVersion=0&fieldSelector=metadata.name%3Dkube-root-ca.crt"
REWRITE = "keelson-rewrite-secrets"  # a ConfigMap that exists until restored Secrets have been rewritten
PAGE_OF_SECRETS = "/api/v1/secrets?limit=100"
REWRITE_SECONDS = 1800  # after which another master tries


def forget_all(machine: Machine, is_restored: bool) -> list[str]:
    """Return the names of the Secrets whose tokens are issued anew."""
    if is_restored:
        kube.as_master().send("POST", CONFIG_MAPS, {"metadata": {"name": REWRITE}}, tolerate=(409,))
        if _lists_retired_authority(machine):
            _restart_pods(machine)
    join_token.revoke_all(machine)
    _forget_authorities(machine)
    return _reissue_tokens(machine)


def forget_if_rotated(machine: Machine) -> None:
    """Do what the end of a restore would have, in case that was killed."""
    is_latest = machine.trust == Trust.settled_at(machine.cluster.get("rotation", {}))
    if is_latest and machine.trust != Trust():
        _forget_authorities(machine)
        _reissue_tokens(machine)


def rewrite_restored_secrets(machine: Machine) -> None:
    """Send each Secret an empty patch, which stores it under the present key."""
    if not (machine.cluster.keys() & {"rotation", "isRecovered"}):
        return
    api, order = kube.as_master(), f"{CONFIG_MAPS}/{REWRITE}"
    if api.send("GET", order, tolerate=(404,)) is None:
        return
    if not leases.try_acquire(REWRITE, machine.identity.instance_id, REWRITE_SECONDS):
        return
    page = api.get(PAGE_OF_SECRETS)
    paths = list(map(_path, page["items"]))
    while cursor := page["metadata"].get("continue"):
        page = api.get(f"{PAGE_OF_SECRETS}&continue={cursor}")
        paths += map(_path, page["items"])
    for path in paths:
        api.send("PATCH", path, {}, tolerate=(404,))
    for done in (order, f"{leases.LEASES}/{REWRITE}"):
        api.send("DELETE", done, tolerate=(404,))


def _bundles(machine: Machine) -> dict[str, str]:
    return {field: keys.bundle(machine, authority) for field, authority in BUNDLES.items()}


def _lists_retired_authority(machine: Machine) -> bool:
    held = kube.as_master().get(AUTHENTICATION)["data"]
    return any(
        _certificates(held.get(field)) - _certificates(pem) for field, pem in _bundles(machine).items()
    )


def _forget_authorities(machine: Machine) -> None:
    if _lists_retired_authority(machine):
        kube.as_master().send("PATCH", AUTHENTICATION, {"data": _bundles(machine)})


def _restart_pods(machine: Machine) -> None:
    """Delete the pods that a controller replaces. They may have started with the backup's CA."""
    api, wanted = kube.as_master(), keys.signer(machine, "kubernetes").strip()

    def published() -> None:
        for found in api.get(ROOT_AUTHORITIES)["items"]:
            namespace = f"/api/v1/namespaces/{found['metadata']['namespace']}"
            is_old = wanted not in found.get("data", {}).get("ca.crt", "")
            if is_old and "deletionTimestamp" not in api.get(namespace)["metadata"]:
                raise Failure(f"{found['metadata']['namespace']} still has the backup's")

    wait_for("every namespace to have the CA", published, 120)
    for pod in api.get("/api/v1/pods?resourceVersion=0")["items"]:
        owners = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])}
        if pod["spec"].get("nodeName") and owners - {"Job", "Node"}:
            api.send("DELETE", _path(pod, "pods"), tolerate=(404,))


def _certificates(pem: str | None) -> set[x509.Certificate]:
    return set(x509.load_pem_x509_certificates(pem.encode())) if pem else set()


def _reissue_tokens(machine: Machine) -> list[str]:
    """Empty each token Secret that another key has signed. The controller manager then fills it again."""
    api, signer = kube.as_master(), keys.service_account_key(machine, machine.trust.service_account_key.used)
    der = keys.public_half(signer).public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    key_id = base64.urlsafe_b64encode(hashlib.sha256(der).digest()).decode().rstrip("=")
    outdated = [
        secret for secret in api.get(LEGACY_TOKENS)["items"] if _signer_of(secret) not in (key_id, None)
    ]
    for secret in outdated:
        api.send("PATCH", _path(secret), {"data": {"token": None}}, tolerate=(404, 422))  # 422: immutable
    return [f"{secret['metadata']['namespace']}/{secret['metadata']['name']}" for secret in outdated]


def _signer_of(secret: dict[str, Any]) -> str | None:
    """Return the id of the key that signed the Secret's token, or None if it holds no such token."""
    try:
        header = base64.b64decode(secret["data"]["token"]).partition(b".")[0]
        return str(json.loads(base64.urlsafe_b64decode(header + b"=="))["kid"])
    except (KeyError, TypeError, ValueError):  # users write these
        return None


def _path(found: dict[str, Any], kind: str = "secrets") -> str:
    return f"/api/v1/namespaces/{found['metadata']['namespace']}/{kind}/{found['metadata']['name']}"
