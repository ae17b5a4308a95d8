"""A company's proxy, with a registry that wants a login and an authentication webhook behind it.

Usage: company.py PORT PASSWORD TOKEN_PATH. It prints each host that it is asked for.
"""

import base64
import json
import select
import socket
import sys
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

REGISTRY, WEBHOOK = "harbor.corp.example.com", "login.corp.example.com"


class Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        host, _, port = self.path.partition(":")
        print(host, flush=True)
        with socket.create_connection((host, int(port)), 10) as far, suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            self.close_connection, others = True, {far: self.connection, self.connection: far}
            while ready := select.select(list(others), [], [], 300)[0]:
                if not (data := ready[0].recv(1 << 20)):
                    return
                others[ready[0]].sendall(data)

    def do_GET(self):
        url = urlsplit(self.path)
        print(url.hostname, flush=True)
        login = "Basic " + base64.b64encode(f"robot:{sys.argv[2]}".encode()).decode()
        if url.hostname == REGISTRY and self.headers.get("Authorization") != login:
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="corp"'}, b"")
        far = HTTPConnection("registry-1.docker.io" if url.hostname == REGISTRY else url.netloc, timeout=30)
        far.request(self.command, url.path)
        got = far.getresponse()
        return self.answer(got.status, dict(got.getheaders()), got.read())

    do_HEAD = do_GET

    def do_POST(self):
        review, url = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), urlsplit(self.path)
        is_known = (url.hostname, url.path, review["spec"]["token"]) == (
            WEBHOOK,
            f"/{sys.argv[3]}",
            "visitor",
        )
        review["status"] = {"authenticated": is_known, "user": {"username": "a-visitor"} if is_known else {}}
        self.answer(200, {"Content-Type": "application/json"}, json.dumps(review).encode())

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("", int(sys.argv[1])), Proxy).serve_forever()
