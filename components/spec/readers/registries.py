"""Reads the settings of a proxy, and of registries, which have the fields of containerd's hosts.toml."""

import re
from typing import Any

from . import names, values
from .secrets import reference
from .values import list_of, record

EVERY_REGISTRY = "_default"  # containerd's name for the registries that have no entry
_HOST = r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:\d{1,5})?"
_name = values.matching(rf"{_HOST}|{EVERY_REGISTRY}", "a registry's host with no scheme, such as docker.io")
_FIELDS = ("auth", "ca", "capabilities", "host", "override_path", "server", "skip_verify")


def _without_login(value: object, advice: str) -> object:
    if re.match(r"(\w+://)?[^/]*@", str(value)):
        raise ValueError(f"holds a login, which would end up in user data; {advice}")
    return value


def _url(value: object) -> str:
    read = values.matching(rf"https?://{_HOST}(/[\w./~-]*)?", "a URL such as https://mirror.example.com")
    return read(_without_login(value, "give it in auth")).rstrip("/")


def _certificates(value: object) -> str:
    if not (isinstance(value, str) and "BEGIN CERTIFICATE" in value and "PRIVATE KEY" not in value):
        raise ValueError("must be the CA's certificates in PEM form, with no private key, and not a path")
    return value


_OF_A_HOST: dict[str, values.Reader[Any]] = {
    "auth": record({"username": values.text, "password": reference}, required=["username", "password"]),
    "ca": _certificates,
    "capabilities": list_of(values.one_of("pull", "resolve"), unique=True),
    "override_path": values.boolean,
    "skip_verify": values.boolean,
}


def _mirrors(value: object) -> list[dict[str, Any]]:
    """Read the mirrors. Pulumi sorts a map's keys, so several need a list to keep their order."""
    if isinstance(value, dict):
        if len(value) > 1:
            raise ValueError("a map loses its order in Pulumi; list the mirrors as [{url: URL}, {url: URL}]")
        value = [values.as_map(fields) | {"url": url} for url, fields in value.items()]
    return list_of(record({"url": _url} | _OF_A_HOST, required=["url"]))(value)


def _rejoined(entries: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Rejoin the hosts that `pulumi config set --path` has split at their dots."""
    found: dict[str, Any] = {}
    for key, value in entries.items():
        is_split = value and isinstance(value, dict) and "." not in key and value.keys().isdisjoint(_FIELDS)
        if is_split and all(isinstance(inner, dict) for inner in value.values()):
            found |= _rejoined(value, f"{prefix}{key}.")
        else:
            found[prefix + key] = value
    return found


def registries(value: object) -> dict[str, Any]:
    def read(name: str, fields: object) -> dict[str, Any]:
        _name(_without_login(name, "give it in auth"))
        found = record({"server": _url, "host": _mirrors} | _OF_A_HOST)(fields)
        if name == EVERY_REGISTRY and "auth" in found and "server" not in found:
            raise values.NestedErrors([(("auth",), "would be for every registry; give it under a mirror")])
        return found

    plain = values.as_map(value)
    whole = {name: fields for name, fields in plain.items() if "." in name}
    split = _rejoined({name: fields for name, fields in plain.items() if name not in whole})
    if twice := sorted(whole.keys() & split.keys()):
        raise ValueError(f'{twice[0]} is set twice, once split at its dots; write ["{twice[0]}"] in a --path')
    return values.map_of(read)(whole | split)


def proxy_url(value: object) -> str:
    read = values.matching(rf"https?://{_HOST}/?", "a URL such as http://proxy.example.com:3128")
    advice = "machines need the proxy before they can read a secret, so have it admit the VPC's addresses"
    return read(_without_login(value, advice)).rstrip("/")


def exempt_host(value: object) -> str:
    text = values.text(value)
    if "/" in text:
        return str(names.cidr(text))
    if text.startswith("*."):  # which only some programs understand
        text = text[1:]
    what = "one host, a domain such as .example.com, or an address range"
    return values.matching(r"\.?[a-z0-9]([a-z0-9.-]*[a-z0-9])?", what)(text.lower())
