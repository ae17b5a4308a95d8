"""Serves instance metadata. It tells machines apart by their source address, which the router has checked."""

import hmac
import json
import secrets
import socket
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address, ip_network
from typing import Any

from ..aws.identity import ACCOUNT_ID
from ..world import Instance
from .addresses import owned_by
from .serving import Background
from .view import VpcView

TOKEN_HEADER = "X-aws-ec2-metadata-token"
LIFETIME_HEADER = "X-aws-ec2-metadata-token-ttl-seconds"
LONGEST_LIFETIME = 21600


def documents(instance: Instance, view: VpcView) -> dict[str, bytes]:
    """Return the instance's metadata by path, leaving out the entries that don't apply to it."""
    interface = instance.interface
    subnet = view.subnets[interface.subnet_id]
    network = f"meta-data/network/interfaces/macs/{interface.mac}"
    identity = {
        "accountId": ACCOUNT_ID,
        "availabilityZone": subnet.zone,
        "imageId": instance.image_id,
        "instanceId": instance.id,
        "instanceType": instance.machine_type,
        "privateIp": interface.address,
        "region": instance.region,
        "version": "2017-09-30",
    }
    end = f"{instance.interrupted_at:%Y-%m-%dT%H:%M:%SZ}" if instance.interrupted_at else None
    texts = {
        "dynamic/instance-identity/document": json.dumps(identity, indent=2),
        "meta-data/ami-id": instance.image_id,
        "meta-data/autoscaling/target-lifecycle-state": instance.target_lifecycle_state,
        "meta-data/hostname": instance.private_dns_name,
        "meta-data/instance-id": instance.id,
        "meta-data/instance-life-cycle": "spot" if instance.is_spot else "on-demand",
        "meta-data/instance-type": instance.machine_type,
        "meta-data/local-hostname": instance.private_dns_name,
        "meta-data/local-ipv4": interface.address,
        "meta-data/mac": interface.mac,
        "meta-data/placement/availability-zone": subnet.zone,
        "meta-data/placement/region": instance.region,
        "meta-data/public-ipv4": interface.public_address,
        "meta-data/spot/instance-action": end and json.dumps({"action": "terminate", "time": end}),
        "meta-data/spot/termination-time": end,
        f"{network}/interface-id": interface.id,
        f"{network}/ipv4-prefix": "\n".join(interface.prefixes),
        f"{network}/local-ipv4s": interface.address,
        f"{network}/subnet-id": subnet.id,
        f"{network}/subnet-ipv4-cidr-block": subnet.cidr,
        f"{network}/vpc-id": view.vpc.id,
        f"{network}/vpc-ipv4-cidr-block": view.vpc.cidr,
        f"{network}/vpc-ipv4-cidr-blocks": view.vpc.cidr,
    }
    found = {path: text.encode() for path, text in texts.items() if text}
    return found | ({"user-data": instance.user_data} if instance.user_data else {})


def read(path: str, available: dict[str, bytes]) -> bytes | None:
    """Return the document at a metadata path, or the listing if the path is a folder."""
    if path in available:
        return available[path]
    below = (each.removeprefix(f"{path}/") for each in available if each.startswith(f"{path}/"))
    return "\n".join(sorted({"".join(each.partition("/")[:2]) for each in below})).encode() or None


class MetadataServer(Background):
    def __init__(
        self,
        listener: socket.socket,
        view: Callable[[], VpcView],
        credentials: Callable[[str], dict[str, Any]],
    ) -> None:
        self.view = view
        self.credentials = credentials
        self._key = secrets.token_bytes()
        super().__init__(listener, _Handler)

    def token(self, instance: Instance, expiry: str) -> str:
        return f"{expiry}-{hmac.digest(self._key, f'{instance.id} {expiry}'.encode(), 'sha256').hex()}"

    def accepts(self, instance: Instance, token: str | None) -> bool:
        if token is None:
            return not instance.requires_metadata_token
        expiry = token.partition("-")[0]
        return token == self.token(instance, expiry) and time.time() < float(expiry)


class _Handler(BaseHTTPRequestHandler):
    server: MetadataServer
    protocol_version = "HTTP/1.1"  # keeps connections alive
    disable_nagle_algorithm = True
    timeout = 30

    def do_PUT(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))  # or it would pass for the next request
        instance = self._caller(self.server.view())
        lifetime = self.headers.get(LIFETIME_HEADER, "")
        if instance is None or self.path != "/latest/api/token" or "X-Forwarded-For" in self.headers:
            self._respond(HTTPStatus.FORBIDDEN)
        elif not lifetime.isdecimal() or not 1 <= int(lifetime) <= LONGEST_LIFETIME:
            self._respond(HTTPStatus.BAD_REQUEST)
        else:
            # As on EC2, the limit is this response's time to live: one hop too many and it is dropped.
            self.connection.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, instance.metadata_hop_limit)
            token = self.server.token(instance, str(time.time() + int(lifetime)))
            self._respond(HTTPStatus.OK, token.encode(), {LIFETIME_HEADER: lifetime})

    def do_GET(self) -> None:
        view = self.server.view()
        instance = self._caller(view)
        if instance is None or not self.server.accepts(instance, self.headers.get(TOKEN_HEADER)):
            self._respond(HTTPStatus.UNAUTHORIZED)
            return
        path = self.path.strip("/").partition("/")[2]  # without the API's version
        available = documents(instance, view)
        if instance.role_name and path.startswith("meta-data/iam"):
            credentials = json.dumps(self.server.credentials(instance.id)).encode()
            available[f"meta-data/iam/security-credentials/{instance.role_name}"] = credentials
        body = read(path, available)
        self._respond(HTTPStatus.NOT_FOUND if body is None else HTTPStatus.OK, body or b"")

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, where the base class would log every request."""

    def _caller(self, view: VpcView) -> Instance | None:
        address = ip_address(self.client_address[0])
        for instance in view.instances:
            if any(address in ip_network(cidr) for cidr in owned_by(instance.interface)):
                return instance
        return None

    def _respond(self, status: HTTPStatus, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
