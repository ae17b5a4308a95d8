"""The little of the Kubernetes API that Keelson needs. The operator's side uses the client too."""

import json
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import api_proxy, kubeconfig, layout, web
from .errors import Failure

LOCAL_URL = f"https://127.0.0.1:{layout.API_PORT}"
KUBELET_PKI = Path("/var/lib/kubelet/pki")
KUBELET_CERTIFICATE = KUBELET_PKI / "kubelet-client-current.pem"
AUTHORITY = Path(layout.PKI) / "ca.crt"
WATCH_SECONDS = 60


class ApiFailure(Failure):
    def __init__(self, message: str, code: int | None) -> None:
        super().__init__(message)
        self.code = code  # None if nothing answered


@dataclass(frozen=True)
class Api:
    url: str
    certificate: tuple[str, str] | None = None
    token: str | None = None
    authority: Path = AUTHORITY

    def get(self, path: str) -> Any:
        return self.send("GET", path)

    def next_event(self, query: str, version: str) -> Any:
        """Waits for the first change to a list after `version`. None if there was none for a while."""
        return (
            self.get(f"{query}&watch=true&resourceVersion={version}&timeoutSeconds={WATCH_SECONDS}") or None
        )

    def send(self, method: str, path: str, body: object = None, tolerate: tuple[int, ...] = ()) -> Any:
        """The answer's document, or None if its status is one to tolerate."""
        headers = {
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"
        }
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        try:
            answer = self._exchange(
                method, path, headers, None if body is None else json.dumps(body).encode()
            )
        except OSError as error:
            cause = type(error).__name__
            raise ApiFailure(f"no API server answers behind {self.url} ({cause})", None) from None
        if answer.status in tolerate:
            return None
        text = answer.body.decode()
        content = json.loads(text) if text and "json" in answer.headers.get("content-type", "") else text
        if answer.status >= 400:
            raise ApiFailure(f"{method} {path}: {answer.status} {_reason(content)}", answer.status)
        return content

    def _exchange(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> web.Answer:
        from . import kube_session  # it loads what a worker's upkeep must not

        is_watch = "&watch=true" in path
        options = {"headers": headers, "data": body, "cert": self.certificate, "verify": str(self.authority)}
        return kube_session.request(
            method, self.url + path, 30 + WATCH_SECONDS * is_watch, is_watch, **options
        )


class _LoopbackApi(Api):
    """Needs only the standard library. Every API server's certificate names 127.0.0.1."""

    def _exchange(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> web.Answer:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(self.authority)
        if self.certificate:
            tls.load_cert_chain(*self.certificate)
        return web.request(method, self.url + path, headers, body, tls)


def _reason(content: str | dict[str, Any]) -> str:
    if isinstance(content, str):  # /readyz lists every check, and only the failed ones tell anything
        return " ".join(line for line in content.splitlines() if not line.startswith("[+]"))[:400]
    causes = [cause.get("message", "") for cause in content.get("details", {}).get("causes", [])]
    return " ".join([content.get("message", ""), *causes])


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
