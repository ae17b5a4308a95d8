"""Reads EC2's instance metadata service (IMDSv2)."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

import requests

DEFAULT_ENDPOINT = "http://169.254.169.254"
TOKEN_SECONDS = 21600


def read(path: str) -> str | None:
    def get() -> requests.Response:
        return _ask("GET", f"meta-data/{path}", {"X-aws-ec2-metadata-token": _token()})

    answer = get()
    if answer.status_code == 401:  # the token has run out
        _token.cache_clear()
        answer = get()
    return None if answer.status_code == 404 else _text(answer, path)


@cache
def _token() -> str:
    lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": str(TOKEN_SECONDS)}
    return _text(_ask("PUT", "api/token", lifetime), "a token")


def exempt_from_proxies() -> None:
    """Add the metadata service to `no_proxy`, or botocore would fetch the role's keys through a proxy."""
    exempt = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if exempt != "*":
        hosts = ",".join(filter(None, [exempt, urlsplit(endpoint()).hostname]))
        os.environ.update(no_proxy=hosts, NO_PROXY=hosts)


def proxy_environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the stack's proxy variables in both cases, as programs differ, with instance metadata exempt."""
    found = {**variables, "NO_PROXY": f"{variables['NO_PROXY']},{urlsplit(endpoint()).hostname}"}
    return found | {name.lower(): value for name, value in found.items()}


def endpoint() -> str:
    # The AWS SDKs' own setting, so that the agent and botocore ask the same server.
    return os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", DEFAULT_ENDPOINT).rstrip("/")


def _ask(method: str, path: str, headers: dict[str, str]) -> requests.Response:
    with requests.Session() as session:
        session.trust_env = False  # a proxy would answer with its own machine's metadata
        return session.request(method, f"{endpoint()}/latest/{path}", headers=headers, timeout=(3, 5))


def _text(answer: requests.Response, what: str) -> str:
    if answer.status_code != 200:
        raise ConnectionError(f"instance metadata answered {answer.status_code} when asked for {what}")
    return answer.text.strip()


def require(path: str) -> str:
    value = read(path)
    if value is None:
        raise LookupError(f"instance metadata has no {path}")
    return value


def ec2_name(local_hostname: str, region: str) -> str:
    """Return the machine's private DNS name as EC2's API gives it, which is what the masters check.

    Instance metadata gives the name in the domains of the VPC's DHCP options instead.
    """
    host = local_hostname.split()[0].partition(".")[0]
    return f"{host}.ec2.internal" if region == "us-east-1" else f"{host}.{region}.compute.internal"


@dataclass(frozen=True)
class Identity:
    instance_id: str
    address: str
    private_dns_name: str
    zone: str
    machine_type: str
    mac: str

    @classmethod
    def discover(cls) -> "Identity":
        return cls(
            instance_id=require("instance-id"),
            address=require("local-ipv4"),
            private_dns_name=ec2_name(require("local-hostname"), require("placement/region")),
            zone=require("placement/availability-zone"),
            machine_type=require("instance-type"),
            mac=require("mac"),
        )

    @property
    def provider_id(self) -> str:
        return f"aws:///{self.zone}/{self.instance_id}"
