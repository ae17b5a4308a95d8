"""The little of the Kubernetes API that Keelson needs."""

import json
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..protocol import kube_api, kubeconfig, layout
from ..protocol.kube_api import Answer
from . import api_proxy, web

LOCAL_URL = f"https://127.0.0.1:{layout.API_PORT}"
KUBELET_PKI = Path("/var/lib/kubelet/pki")
KUBELET_CERTIFICATE = KUBELET_PKI / "kubelet-client-current.pem"
AUTHORITY = Path(layout.PKI) / "ca.crt"
WATCH_SECONDS = 60


@dataclass(frozen=True)
class Api(kube_api.Api):
    authority: Path = AUTHORITY

    def next_event(self, query: str, version: str) -> Any:
        """Waits for the first change to a list after `version`. None if there was none for a while."""
        return (
            self.get(f"{query}&watch=true&resourceVersion={version}&timeoutSeconds={WATCH_SECONDS}") or None
        )

    def _exchange(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Answer:
        from . import kube_session  # it loads what a worker's upkeep must not

        is_watch = "&watch=true" in path
        options = {"headers": headers, "data": body, "cert": self.certificate, "verify": str(self.authority)}
        return kube_session.request(
            method, self.url + path, 30 + WATCH_SECONDS * is_watch, is_watch, **options
        )


class _LoopbackApi(Api):
    """Needs only the standard library. Every API server's certificate names 127.0.0.1."""

    def _exchange(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Answer:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(self.authority)
        if self.certificate:
            tls.load_cert_chain(*self.certificate)
        return web.request(method, self.url + path, headers, body, tls)


def as_kubelet() -> Api:
    return _LoopbackApi(api_proxy.URL, (str(KUBELET_CERTIFICATE), str(KUBELET_CERTIFICATE)))


def as_master() -> Api:
    pair = f"{layout.PKI}/{layout.AGENT_CERTIFICATE}"
    return Api(LOCAL_URL, (f"{pair}.crt", f"{pair}.key"))


def kubeconfig_text(url: str, authority: Path, certificate: Path, key: Path) -> str:
    """It names files rather than holding their content, so that a renewal needs no restart."""
    user = {"client-certificate": str(certificate), "client-key": str(key)}
    return json.dumps(
        kubeconfig.document("here", {"server": url, "certificate-authority": str(authority)}, user)
    )
