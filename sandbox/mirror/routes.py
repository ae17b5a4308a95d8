"""Maps hosts and paths to the mirror's handlers, for an open network and for a closed one."""

from werkzeug.routing import BaseConverter, Map, Rule

from .image import ARCHIVE_HOST

VERSION = r"\d+\.\d+\.\d+"
# The last three have none of the mirror's images. They answer so that what they lack is reported.
REGISTRIES = {
    "registry.k8s.io": "registry.k8s.io",
    "registry-1.docker.io": "docker.io",
    "ghcr.io": "ghcr.io",
    "public.ecr.aws": "public.ecr.aws",
    "quay.io": "quay.io",
}

_ARCHIVES = (("/debian/<path:name>", "archive"), ("/debian-security/<path:name>", "security"))
_FILES = (
    ("dl.k8s.io", "/release/v<version:version>/bin/linux/<architecture>/<name>", "kubernetes"),
    ("github.com", "/etcd-io/etcd/releases/download/v<version:version>/<name>", "etcd"),
    ("github.com", "/containerd/containerd/releases/download/v<version:version>/<name>", "containerd"),
)
FILE_HOSTS = tuple(dict.fromkeys(host for host, _, _ in _FILES))
PUBLIC_HOSTS = (ARCHIVE_HOST, *FILE_HOSTS, *REGISTRIES)


class _Version(BaseConverter):
    regex = VERSION


def public() -> Map:
    rules = [_rule(ARCHIVE_HOST, *archive) for archive in _ARCHIVES] + [_rule(*file) for file in _FILES]
    for host, registry in REGISTRIES.items():
        rules += _registry(host, registry)
    return _map(rules)


def closed(mirror: str) -> Map:
    """Return a closed network's routes.

    There a file's path, less any prefix, starts with its original host.
    """
    rules = [_rule(mirror, *archive) for archive in _ARCHIVES]
    rules += [_rule(mirror, f"/{host}{path}", endpoint) for host, path, endpoint in _FILES]
    return _map(rules + _registry(mirror, mirror))


def registry_alone(host: str) -> Map:
    return _map(_registry(host, host))


def _registry(host: str, registry: str) -> list[Rule]:
    return [
        _rule(host, "/v2/", "ping"),
        _rule(host, "/v2/<path:name>/manifests/<reference>", "manifest", {"registry": registry}),
        _rule(host, "/v2/<path:_name>/blobs/<digest>", "blob"),
    ]


def _rule(host: str, path: str, endpoint: str, defaults: dict[str, str] | None = None) -> Rule:
    return Rule(path, host=host, endpoint=endpoint, methods=["GET"], defaults=defaults)


def _map(rules: list[Rule]) -> Map:
    return Map(rules, host_matching=True, redirect_defaults=False, converters={"version": _Version})
