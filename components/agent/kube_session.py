"""The way to the API through requests, which brings the operator's proxy settings and compression."""

from typing import Any

import requests
from requests.adapters import HTTPAdapter

from . import layout, web


class _NamedServer(HTTPAdapter):
    """Expects the certificate of "kubernetes", which every API server has, whatever address is dialled."""

    def build_connection_pool_key_attributes(self, *arguments: Any, **named: Any) -> Any:
        host, tls = super().build_connection_pool_key_attributes(*arguments, **named)
        return host, {**tls, "server_hostname": layout.API_NAME}


def request(method: str, url: str, seconds: float, is_watch: bool, **options: Any) -> web.Answer:
    """Of a watch, only the first event is waited for."""
    with requests.Session() as session:
        session.mount("https://", _NamedServer())
        timeout = (web.CONNECT_SECONDS, seconds)
        with session.request(method, url, timeout=timeout, stream=is_watch, **options) as answer:
            body = next(answer.iter_lines(), b"") if is_watch and answer.ok else answer.content
            return web.Answer(answer.status_code, {k.lower(): v for k, v in answer.headers.items()}, body)
