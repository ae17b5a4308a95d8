"""Serves the AWS APIs and the mirror over HTTP and HTTPS."""

import functools
import socket
import ssl
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from cheroot import wsgi
from cheroot.makefile import MakeFile
from cheroot.server import HTTPConnection, HTTPRequest
from cheroot.ssl import Adapter

from .. import authority
from ..paths import state_dir

THREADS = 32
IDLE_SECONDS = 120


def serve(listener: socket.socket, app: WSGIApplication, tls: bool = False) -> None:
    """Serve the application in the background, for as long as the daemon lives."""

    def with_raw_uri(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ["RAW_URI"] = environ["REQUEST_URI"]  # moto reads S3 keys from it
        return app(environ, start_response)

    server = _Server(listener, with_raw_uri)
    if tls:
        server.ssl_adapter = _CertificateForEachName()
    server.prepare()
    threading.Thread(target=server.serve, daemon=True).start()


class _Request(HTTPRequest):
    def __init__(self, server: Any, connection: HTTPConnection) -> None:
        # The AWS provider reaches hosts with a prefix, such as S3 Control's, through us as its proxy.
        super().__init__(server, connection, proxy_mode=True)


class _Connection(HTTPConnection):
    RequestHandlerClass = _Request

    def close(self) -> None:
        # apt discards a download that ends without TLS's closing alert. The reply is not waited for.
        if isinstance(self.socket, ssl.SSLSocket):
            with suppress(OSError, ValueError):
                self.socket.setblocking(False)
                self.socket.unwrap()
        super().close()


class _Server(wsgi.Server):
    ConnectionClass = _Connection
    keep_alive_conn_limit = 1000

    def __init__(self, listener: socket.socket, app: WSGIApplication) -> None:
        super().__init__(
            listener.getsockname(), app, numthreads=THREADS, request_queue_size=256, timeout=IDLE_SECONDS
        )
        self._listener = listener

    def bind(self, family: int, type: int, proto: int = 0) -> socket.socket:
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = self._listener
        return self._listener


class _CertificateForEachName(Adapter):
    def __init__(self) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.sni_callback = self._choose

    def bind(self, sock: socket.socket) -> socket.socket:
        return sock

    def wrap(self, sock: socket.socket) -> tuple[ssl.SSLSocket, dict[str, str]]:
        # A worker shakes hands on its first read, so a machine that dies meanwhile holds up nobody else.
        connection = self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        return connection, self.get_environ()

    def get_environ(self) -> dict[str, str]:
        return {"wsgi.url_scheme": "https", "HTTPS": "on"}

    def makefile(self, sock: socket.socket, mode: str = "r", bufsize: int = 65536) -> Any:
        return MakeFile(sock, mode, bufsize)

    @staticmethod
    def _choose(connection: ssl.SSLSocket, name: str | None, _: ssl.SSLContext) -> None:
        if name:
            connection.context = _context_for(name)


@functools.cache
def _context_for(name: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile("w", dir=state_dir()) as pem:
        pem.write(authority.issue([name]))
        pem.flush()
        context.load_cert_chain(pem.name)
    return context
