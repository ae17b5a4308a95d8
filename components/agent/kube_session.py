"""The way to the API through requests, which brings the operator's proxy settings and compression."""

from typing import Any

import requests

from ..protocol.kube_api import Answer
from . import web


def request(method: str, url: str, seconds: float, is_watch: bool, **options: Any) -> Answer:
    """Of a watch, only the first event is waited for."""
    with requests.Session() as session:
        timeout = (web.CONNECT_SECONDS, seconds)
        with session.request(method, url, timeout=timeout, stream=is_watch, **options) as answer:
            body = next(answer.iter_lines(), b"") if is_watch and answer.ok else answer.content
            return Answer(answer.status_code, {k.lower(): v for k, v in answer.headers.items()}, body)
