"""The agent's clients of the Kubernetes API, and the kubeconfigs that it writes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from ..protocol import kube_api, kubeconfig, layout
from ..protocol.kube_api import Response

LOCAL_URL = f"https://127.0.0.1:{layout.API_PORT}"
PROXY_URL = f"https://127.0.0.1:{layout.API_PROXY_PORT}"  # haproxy, in front of every API server
KUBELET_PKI = Path("/var/lib/kubelet/pki")
KUBELET_CERTIFICATE = KUBELET_PKI / "kubelet-client-current.pem"
KUBELET_SERVING_CERTIFICATE = KUBELET_PKI / "kubelet-server-current.pem"
CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
AUTHORITY = Path(layout.PKI) / "ca.crt"
CONNECT_SECONDS, ANSWER_SECONDS, WATCH_SECONDS = 3, 30, 60
WATCH = "&watch=true&timeoutSeconds="


@dataclass(frozen=True)
class Api(kube_api.Api):
    authority: Path = AUTHORITY

    def next_event(self, query: str, version: str, seconds: int = WATCH_SECONDS) -> Any:
        """Wait for the first change to a list after resource version `version`. Return None on timeout."""
        return self.get(f"{query}&resourceVersion={version}{WATCH}{seconds}") or None

    def _exchange(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Response:
        _, is_watch, seconds = path.partition(WATCH)
        with requests.Session() as session:
            session.trust_env = False  # API servers are on the loopback or in the VPC, never behind a proxy
            with session.request(
                method,
                self.url + path,
                headers=headers,
                data=body,
                cert=self.certificate,
                verify=str(self.authority),
                timeout=(CONNECT_SECONDS, ANSWER_SECONDS + int(seconds or 0)),
                stream=bool(is_watch),
            ) as answer:
                # A watch sends one event on each line, and only the first is wanted.
                content = next(answer.iter_lines(), b"") if is_watch and answer.ok else answer.content
                return Response(answer.status_code, answer.headers, content)


def as_kubelet() -> Api:
    """Return a client with the kubelet's identity, which reaches any API server through haproxy."""
    return Api(PROXY_URL, (str(KUBELET_CERTIFICATE), str(KUBELET_CERTIFICATE)))


def as_master() -> Api:
    """Return a client of this master's own API server, with full rights."""
    pair = f"{layout.PKI}/{layout.AGENT_CERTIFICATE}"
    return Api(LOCAL_URL, (f"{pair}.crt", f"{pair}.key"))


def kubeconfig_text(url: str, authority: Path, certificate: Path, key: Path) -> str:
    """Return a kubeconfig that refers to its certificate by path, so that a renewal needs no restart."""
    user = {"client-certificate": str(certificate), "client-key": str(key)}
    return json.dumps(
        kubeconfig.document("here", {"server": url, "certificate-authority": str(authority)}, user)
    )
