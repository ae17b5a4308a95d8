"""One HTTP request with the standard library alone, which is all that a worker's upkeep loads."""

import http.client
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

from ..protocol.kube_api import Answer

CONNECT_SECONDS = 3


def request(
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes | None = None,
    tls: ssl.SSLContext | None = None,
    seconds: float = 30,
) -> Answer:
    """Raises OSError if there is no whole answer."""
    host = urlsplit(url).netloc
    connection = (
        http.client.HTTPSConnection(host, timeout=CONNECT_SECONDS, context=tls)
        if url.startswith("https:")
        else http.client.HTTPConnection(host, timeout=CONNECT_SECONDS)
    )
    try:
        connection.connect()
        connection.sock.settimeout(seconds)
        connection.request(method, url.partition(host)[2], body, dict(headers))
        answer = connection.getresponse()
        return Answer(answer.status, {k.lower(): v for k, v in answer.getheaders()}, answer.read())
    except http.client.HTTPException as error:
        raise ConnectionError(f"{host} broke off its answer: {error!r}") from None
    finally:
        connection.close()
