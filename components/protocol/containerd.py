"""Builds containerd's config from Keelson's settings and the stack's drop-ins, for the agent and for `check`.

Keelson merges the drop-ins itself. Through `imports`, containerd 1.7 would let one erase a plugin's whole
section, and 2.1 would lose the settings of a file whose format differs from the last one's.
"""

import json
import tomllib
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

Table = dict[str, Any]

CONFIG_FILE = "/etc/containerd/config.toml"
DROP_IN_FOLDER = "/etc/containerd/conf.d"
HOSTS_FOLDER = "/etc/containerd/certs.d"
CNI_BIN = "/opt/cni/bin"  # where network plugins' own installers expect it
CRI, IMAGES, RUNTIME = (
    "io.containerd.grpc.v1.cri",
    "io.containerd.cri.v1.images",
    "io.containerd.cri.v1.runtime",
)
_OF_IMAGES = (
    "discard_unpacked_layers",
    "image_pull_progress_timeout",
    "max_concurrent_downloads",
    "stats_collect_period",
)


class BadDropIn(Exception):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path} {problem}")
        self.path = path


def config(
    release: str | None,
    pause_image: str,
    drop_ins: Mapping[str, str],
    settings: Mapping[str, Any] = {},
    logins: Mapping[str, Table] = {},
) -> Table:
    """Return the config for a release, or for Debian's package. `drop_ins` has each file's text by path."""
    tables = {path: _parse(path, text) for path, text in sorted(drop_ins.items())}
    version = _common_format(release, tables)
    placed = [{"plugins": _placed(version, key, value)} for key, value in settings.items()]
    merged = reduce(_merged, [*tables.values(), *placed], _own(version, pause_image))
    registry = merged["plugins"][CRI if version == 2 else IMAGES].setdefault("registry", {})
    # containerd refuses a folder of hosts beside these older settings.
    if not (registry.get("mirrors") or any("tls" in host for host in registry.get("configs", {}).values())):
        registry.setdefault("config_path", HOSTS_FOLDER)
    # hosts.toml has no logins. These go only to the host that they name, and serve the pause image too.
    for host, login in logins.items():
        registry.setdefault("configs", {}).setdefault(host, {})["auth"] = login
    return merged


def server_of(name: str, registry: Table) -> str:
    """Return the URL that containerd asks after a registry's mirrors."""
    return str(registry.get("server") or f"https://{'registry-1.docker.io' if name == 'docker.io' else name}")


def host_of(url: str) -> str:
    return url.split("/")[2]


def logins(registries: Mapping[str, Table]) -> dict[str, Table]:
    """Return the `auth` of each registry and mirror that has one, by the host that is dialled."""
    return {
        host_of(url): host["auth"]
        for name, registry in registries.items()
        for url, host in [
            (server_of(name, registry), registry),
            *((m["url"], m) for m in registry.get("host", [])),
        ]
        if "auth" in host
    }


def host_files(registry: Table) -> dict[str, str]:
    """Return a registry's hosts.toml and the CAs that it names, by their names in its folder."""
    files: dict[str, str] = {}

    def fields(host: Table) -> Table:
        found = {key: value for key, value in host.items() if key not in ("auth", "host", "url")}
        if "ca" in found:
            files[name := f"ca-{len(files)}.crt"] = found["ca"]
            found["ca"] = name
        return found

    mirrors = {m["url"]: {"capabilities": ["pull", "resolve"]} | fields(m) for m in registry.get("host", [])}
    text = to_toml(fields(registry) | ({"host": mirrors} if mirrors else {}))
    return files | {"hosts.toml": text}


def to_toml(document: Table) -> str:
    return "".join(f"{line}\n" for line in _lines(document, ()))


def _own(version: int, pause_image: str) -> Table:
    runc = {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": True}}
    plugins = {"bin_dir": CNI_BIN} if version == 2 else {"bin_dirs": [CNI_BIN]}
    runtime = {"cni": plugins | {"conf_dir": "/etc/cni/net.d"}, "containerd": {"runtimes": {"runc": runc}}}
    if version == 2:
        return {"version": 2, "plugins": {CRI: runtime | {"sandbox_image": pause_image}}}
    return {
        "version": version,
        "plugins": {IMAGES: {"pinned_images": {"sandbox": pause_image}}, RUNTIME: runtime},
    }


def _placed(version: int, key: str, value: object) -> Table:
    """Return a setting of the CRI plugin under the names that this format has for its tables."""
    if version == 2:
        return {CRI: {"containerd": {key: value}} if key == "discard_unpacked_layers" else {key: value}}
    return {IMAGES if key in _OF_IMAGES else RUNTIME: {key: value}}


def _parse(path: str, text: str) -> Table:
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadDropIn(path, f"is not valid TOML: {error}") from None
    plugins = table.get("plugins", {})
    if not (isinstance(plugins, dict) and all(isinstance(plugin, dict) for plugin in plugins.values())):
        raise BadDropIn(path, "must have a table for each of its plugins")
    if short := [name for name in plugins if not name.startswith("io.containerd.")]:
        raise BadDropIn(path, f'names the plugin {short[0]}; write its whole name in quotes, such as "{CRI}"')
    return table


def _common_format(release: str | None, tables: Mapping[str, Table]) -> int:
    """Return the version of the config's format that the drop-ins are in. containerd 2 reads both."""
    chosen: tuple[int, str] | None = None
    for path, table in tables.items():
        plugins = table.get("plugins", {})
        version = table.get(
            "version", 3 if plugins.keys() & {IMAGES, RUNTIME} else 2 if CRI in plugins else None
        )
        if version is None:
            continue
        if version not in (2, 3):
            raise BadDropIn(path, f"has version = {version}; write it for version 2 or 3")
        if version == 3 and release is None:
            raise BadDropIn(path, "is in the format of containerd 2; set containerdVersion")
        chosen = chosen or (version, path)
        if version != chosen[0]:
            raise BadDropIn(path, f"is in format {version}, and {chosen[1]} in {chosen[0]}; use one for both")
    return chosen[0] if chosen else 3 if release else 2


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}


def _lines(table: Table, path: tuple[str, ...]) -> Iterator[str]:
    """Yield a table as TOML. Debian's image has no library that writes it."""
    inner = {key: value for key, value in table.items() if isinstance(value, dict)}
    if path and (len(inner) < len(table) or not table):
        yield f"[{'.'.join(map(_value, path))}]"
    yield from (f"{_value(key)} = {_value(value)}" for key, value in table.items() if key not in inner)
    for key, value in inner.items():
        yield from _lines(value, (*path, key))


def _value(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_value(key)} = {_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)
