"""Reaches an API server from the operator's computer, through any proxy that the environment names."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from ..protocol import layout
from ..protocol.kube_api import Api, Response

CONNECT_SECONDS, ANSWER_SECONDS = 3, 30


class _NamedServer(HTTPAdapter):
    """Expects the certificate of "kubernetes", which every API server has, whatever address is dialled."""

    def build_connection_pool_key_attributes(self, *arguments: Any, **named: Any) -> Any:
        host, tls = super().build_connection_pool_key_attributes(*arguments, **named)
        return host, {**tls, "server_hostname": layout.API_NAME}


@dataclass(frozen=True)
class RemoteApi(Api):
    authority: Path = field(kw_only=True)

    def _exchange(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Response:
        with requests.Session() as session:
            session.mount("https://", _NamedServer())
            answer = session.request(
                method,
                self.url + path,
                headers=headers,
                data=body,
                cert=self.certificate,
                verify=str(self.authority),
                timeout=(CONNECT_SECONDS, ANSWER_SECONDS),
            )
        return Response(answer.status_code, answer.headers, answer.content)
