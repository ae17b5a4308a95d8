"""Builds kubeconfigs, for people and for Keelson's own clients."""

import base64
from collections.abc import Mapping
from typing import Any

from ..protocol.kubeconfig import document
from ..spec.models.trust import OidcSpec
from .documents import to_yaml

ENDPOINT_RECORD = "state/endpoint.json"  # in the cluster's bucket, for `keelson kubeconfig`


def kubeconfig(
    cluster: str, server: str, server_name: str | None, authority: str, user: Mapping[str, Any]
) -> str:
    endpoint = {"server": server, "certificate-authority-data": _encoded(authority)}
    if server_name:
        endpoint["tls-server-name"] = server_name
    return to_yaml(document(cluster, endpoint, user))


def certificate_user(certificate: str, key: str) -> dict[str, str]:
    return {"client-certificate-data": _encoded(certificate), "client-key-data": _encoded(key)}


def oidc_user(oidc: OidcSpec) -> dict[str, Any] | None:
    """Return a kubeconfig user that logs in through the kubelogin plugin, or None without OIDC."""
    if not oidc.issuer_url:
        return None
    arguments = [f"--oidc-issuer-url={oidc.issuer_url}", f"--oidc-client-id={oidc.client_id}"]
    if oidc.username_claim == "email":
        arguments.append("--oidc-extra-scope=email")
    if oidc.certificate_authority:
        arguments.append(f"--certificate-authority-data={_encoded(oidc.certificate_authority)}")
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "kubectl",
        "args": ["oidc-login", "get-token", *arguments],
        "interactiveMode": "IfAvailable",
    }
    return {"exec": plugin}


def _encoded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()
