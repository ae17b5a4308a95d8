"""Validates the cloud-config that a stack adds to Keelson's. cloud-init would only log most mistakes."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from ..findings import listed, suggestion
from ..tables import table
from . import values
from .values import Location, Reader, list_of, record

_OWNED_KEYS = {
    "manage_etc_hosts": "Keelson keeps etcd's names in /etc/hosts",
    "swap": "Keelson sets it from the group's swapSize",
    "power_state": "a machine that stops while it joins counts as broken",
    "disable_ec2_metadata": "a machine gets its identity and credentials there",
    **dict.fromkeys(("merge_how", "merge_type"), "Keelson merges this into its own cloud-config"),
    **dict.fromkeys(
        ("cloud_init_modules", "cloud_config_modules", "cloud_final_modules"),
        "it would replace the modules that set the machine up",
    ),
}
_OWNED_FILES = (
    "/etc/cni/net.d/10-keelson.conflist",
    "/etc/containerd/config.toml",
    "/etc/haproxy/haproxy.cfg",
    "/etc/keelson",
    "/etc/keelson/*",
    "/etc/kubernetes/*.conf",
    "/etc/kubernetes/audit/policy.yaml",
    "/etc/kubernetes/config/*",
    "/etc/kubernetes/manifests/kube-apiserver.yaml",
    "/etc/kubernetes/manifests/kube-controller-manager.yaml",
    "/etc/kubernetes/manifests/kube-scheduler.yaml",
    "/etc/kubernetes/pki/*",
    "/etc/systemd/networkd.conf.d/keelson.conf",
    "/etc/systemd/system/containerd.service.d/10-keelson.conf",
    "/etc/systemd/system/etcd-*.service",
    "/etc/systemd/system/keelson-*.service",
    "/etc/systemd/system/kubelet.service",
    "/opt/keelson-agent.pyz",
    "/usr/local/bin/etcd",
    "/usr/local/bin/etcdctl",
    "/usr/local/bin/etcdutl",
    "/usr/local/bin/kubeadm",
    "/usr/local/bin/kubelet",
    "/usr/local/lib/keelson/*",
    "/var/lib/etcd/*",
    "/var/lib/keelson/*",
    "/var/lib/kubelet/pki/*",
)
_TYPES: dict[str, tuple[type, str]] = {
    "array": (list, "a list"),
    "boolean": (bool, "true or false"),
    "integer": (int, "a whole number"),
    "null": (type(None), "null"),
    "object": (dict, "a map"),
    "string": (str, "text"),
}
# Plain gzip is left out: a stack's config can't hold bytes.
_ENCODINGS = ("text/plain", "b64", "base64", "gz+b64", "gz+base64", "gzip+b64", "gzip+base64")
_SECRET_KEYS = r"password|(plain[_-]text[_-]|hashed[_-])?passwd|\w+_private|private_key"
_NO_SECRET = "and anyone who may describe the machine can read its user data; use secretFiles instead"


def _lines(value: object) -> str:
    return value if isinstance(value, str) else values.text(value)


def _command(value: object) -> str | list[str]:
    if isinstance(value, dict):
        raise ValueError("must be a command, but YAML read the `: ` in it as a map; quote the line")
    return list_of(_lines)(value) if isinstance(value, list) else _lines(value)


def _package(value: object) -> object:
    if isinstance(value, dict):
        return record({"apt": list_of(_package), "snap": list_of(_package)})(value)
    if isinstance(value, list) and len(value) != 2:
        raise ValueError("must be a package's name, or [name, version]")
    return list_of(values.text)(value) if isinstance(value, list) else values.text(value)


def writable_path(value: object) -> str:
    path = values.matching("/.*[^/]", "a file's absolute path")(value)
    if any(fnmatchcase(posixpath.normpath("/" + path.lstrip("/")), owned) for owned in _OWNED_FILES):
        raise ValueError(f"{path} is written by Keelson; choose another file, such as a drop-in")
    return path


def _permissions(value: object) -> str:
    # As a number, 644 and 0644 are different modes, and the spelling is lost by now.
    if not (isinstance(value, str) and re.fullmatch("(0o?)?[0-7]{3,4}", value)):
        raise values.expected('an octal mode in quotes, such as "0644"', value)
    return value


_file_fields = record(
    {
        "path": writable_path,
        "content": _lines,
        "source": record({"uri": values.text, "headers": values.as_map}, required=["uri"]),
        "owner": values.text,
        "permissions": _permissions,
        "encoding": values.one_of(*_ENCODINGS),
        "append": values.boolean,
        "defer": values.boolean,
    },
    required=["path"],
)


def _file(value: object) -> dict[str, Any]:
    file = _file_fields(value)
    if file["path"] == "/etc/hosts" and not file.get("append"):
        raise ValueError("would overwrite /etc/hosts, where Keelson keeps etcd's names; set append: true")
    if file.get("owner", "root").partition(":")[0] == "admin" and not file.get("defer"):
        raise ValueError("would be written before its owner exists; set defer: true")
    return file


_LISTS: dict[str, Reader[Any]] = {
    "bootcmd": _command,
    "packages": _package,
    "runcmd": _command,
    "ssh_authorized_keys": values.text,
    "write_files": _file,
}


def _secrets(value: object, location: Location) -> Iterator[tuple[Location, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            if item and (re.fullmatch(_SECRET_KEYS, key) or (*location, key) == ("chpasswd", "list")):
                yield (*location, key), f"is a password or a private key, {_NO_SECRET}"
            else:
                yield from _secrets(item, (*location, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _secrets(item, (*location, index))
    elif isinstance(value, str) and re.search("-----BEGIN [A-Z ]*PRIVATE KEY", value):
        yield location, f"holds a private key, {_NO_SECRET}"


def _entry(key: str, value: object) -> object:
    known = table("cloud_config")
    if key in _OWNED_KEYS:
        raise ValueError(f"can't be set: {_OWNED_KEYS[key]}")
    if key not in known:
        raise ValueError(f"is not a key of cloud-config{suggestion(key, known)}")
    if key in _LISTS:
        return list_of(_LISTS[key])(value)
    allowed = dict(_TYPES[name] for name in known[key]["types"])
    if type(value) not in allowed:
        raise values.expected(listed(allowed.values()), value)
    return value


def cloud_config(value: object) -> dict[str, Any]:
    if isinstance(value, str) and value.startswith("#"):
        raise ValueError("must be a map of cloud-config's keys, not a file's text; a script goes in runcmd")
    document = values.as_map(value)
    # Secrets are reported first and alone, so that no other message quotes one.
    if secrets := list(_secrets(document, ())):
        raise values.NestedErrors(secrets)
    return values.map_of(_entry)(document)
