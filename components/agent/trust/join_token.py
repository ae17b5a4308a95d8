"""The token with which a new node asks for its certificate. Masters keep one valid at all times."""

import base64
import secrets
import string
from datetime import UTC, datetime, timedelta
from typing import Any

from ...protocol import layout
from .. import kube
from ..machine import Machine

LIFETIME = timedelta(hours=24)
RBAC = "rbac.authorization.k8s.io"
SECRETS = "/api/v1/namespaces/kube-system/secrets"
TOKEN_TYPE = "bootstrap.kubernetes.io/token"


def new_token(now: datetime) -> dict[str, str]:
    letters = "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(22))
    return {"token": f"{letters[:6]}.{letters[6:]}", "expires": f"{now + LIFETIME:%Y-%m-%dT%H:%M:%SZ}"}


def rotate(machine: Machine) -> None:
    """Publish the join token, and replace it after half its lifetime. The old one is left to expire."""
    _grant()
    now = datetime.now(UTC)
    held, version = machine.bucket.read_with_version(layout.JOIN_TOKEN)
    if held and datetime.fromisoformat(held["expires"]) - now > LIFETIME / 2:
        _publish(held)  # a restore may have taken it from the API
        return
    fresh = new_token(now)
    _publish(fresh)
    machine.bucket.swap(layout.JOIN_TOKEN, fresh, version)


def revoke_all(machine: Machine) -> None:
    """Publish a new join token, and delete the others, which a backup or a former admin may hold."""
    api, fresh = kube.as_master(), new_token(datetime.now(UTC))
    listed = api.get(f"{SECRETS}?fieldSelector=type%3D{TOKEN_TYPE}")["items"]
    _publish(fresh)
    machine.bucket.write(layout.JOIN_TOKEN, fresh)
    for secret in listed:
        if base64.b64decode(secret["data"].get("auth-extra-groups", "")) == layout.JOIN_GROUP.encode():
            api.send("DELETE", f"{SECRETS}/{secret['metadata']['name']}", tolerate=(404,))


def _publish(token: dict[str, Any]) -> None:
    token_id, secret = token["token"].split(".")
    document = {
        "metadata": {"name": f"bootstrap-token-{token_id}"},
        "type": TOKEN_TYPE,
        "stringData": {
            "token-id": token_id,
            "token-secret": secret,
            "expiration": token["expires"],
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": layout.JOIN_GROUP,
        },
    }
    kube.as_master().send("POST", SECRETS, document, tolerate=(409,))


def _grant() -> None:
    """Let the token's holders request certificates. If Pulumi did, nodes would wait for the load balancer."""
    binding = {
        "metadata": {"name": "keelson:join"},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "system:node-bootstrapper"},
        "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": layout.JOIN_GROUP}],
    }
    kube.as_master().send("POST", f"/apis/{RBAC}/v1/clusterrolebindings", binding, tolerate=(409,))
