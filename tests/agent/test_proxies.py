"""Instance metadata and the API servers are reached directly, whatever proxy the environment names."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from botocore.utils import get_environ_proxies

from pulumi_keelson.agent import kube, metadata
from pulumi_keelson.agent.metadata import read as read_metadata


class Echo(BaseHTTPRequestHandler):
    """Answers with the request's target: a path if it was asked directly, and a whole URL as a proxy."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.path}\n".encode())

    do_PUT = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def url(monkeypatch):
    """Of one server on the loopback, which the environment names as both the proxy and the metadata."""
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", address)
        for name, value in {"http_proxy": address, "no_proxy": ".example.com"}.items():
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        yield address
        server.shutdown()
    metadata._token.cache_clear()


def test_metadata_is_asked_directly(url):
    assert read_metadata("mac") == "/latest/meta-data/mac"


def test_an_api_server_is_asked_directly(url):
    assert kube.Api(url).get("/readyz") == "/readyz\n"


def test_botocore_gets_the_roles_keys_directly_and_other_exemptions_stay(url):
    assert get_environ_proxies(url)
    metadata.exempt_from_proxies()
    assert get_environ_proxies(url) == get_environ_proxies("http://files.example.com") == {}
    assert get_environ_proxies("http://example.org")["http"] == url
