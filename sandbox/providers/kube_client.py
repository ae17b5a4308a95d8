"""A minimal Kubernetes client, which applies, reads and deletes any kind of object."""

import base64
import json
import ssl
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
import yaml

from ..errors import SandboxError

Manifest = dict[str, Any]

# About half a minute in all: long enough for a load balancer to drop a server that has gone.
RETRIES = urllib3.Retry(
    total=8,
    backoff_factor=0.25,
    backoff_max=8,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=None,
    raise_on_status=False,
)
TIMEOUT = urllib3.Timeout(connect=5, read=30)


class Unreachable(SandboxError):
    """The cluster gave no answer."""


def active_context(kubeconfig: str, name: str | None) -> Manifest:
    """Return a kubeconfig's context with its cluster and user filled in. `kubeconfig` is text or a path."""
    try:
        config = yaml.safe_load(kubeconfig)
        if isinstance(config, str):
            config = yaml.safe_load(Path(config).expanduser().read_text())

        def entry(kind: str, wanted: str) -> Manifest:
            return dict({item["name"]: item[kind] for item in config[f"{kind}s"]}[wanted])

        context = entry("context", name or config["current-context"])
        return context | {kind: entry(kind, context[kind]) for kind in ("cluster", "user")}
    except yaml.YAMLError as error:  # its message would quote the keys
        raise SandboxError("The Kubernetes provider's kubeconfig is not YAML.") from error
    except (OSError, LookupError, TypeError) as error:
        raise SandboxError(f"The Kubernetes provider has no usable kubeconfig: {error!r}") from error


def _pem(section: Manifest, key: str) -> bytes:
    if f"{key}-data" in section:
        return base64.b64decode(section[f"{key}-data"])
    return Path(section[key]).read_bytes() if key in section else b""


def _tls(cluster: Manifest, user: Manifest) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if cluster.get("insecure-skip-tls-verify"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority := _pem(cluster, "certificate-authority"):
        context.load_verify_locations(cadata=authority.decode())
    else:
        context.load_default_certs()
    if certificate := _pem(user, "client-certificate"):
        with tempfile.NamedTemporaryFile() as chain:
            chain.write(certificate + b"\n" + _pem(user, "client-key"))
            chain.flush()
            context.load_cert_chain(chain.name)
    return context


class Client:
    def __init__(self, context: Manifest) -> None:
        cluster, user = context["cluster"], context["user"]
        if unsupported := sorted(user.keys() & {"exec", "auth-provider", "username", "tokenFile", "as"}):
            raise SandboxError(f"The sandbox's Kubernetes provider can't log in with {unsupported[0]}.")
        self.default_namespace: str = context.get("namespace", "default")
        self._server = cluster["server"].rstrip("/")
        self._headers = {"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
        self._discovered: dict[tuple[str, str], Manifest] = {}
        self._pool = urllib3.PoolManager(
            maxsize=32,
            ssl_context=_tls(cluster, user),
            server_hostname=cluster.get("tls-server-name"),
            retries=RETRIES,
            timeout=TIMEOUT,
        )

    def apply(self, manifest: Manifest, manager: str, force: bool, dry_run: bool = False) -> Manifest:
        options = {"fieldManager": manager, "force": str(force).lower(), "fieldValidation": "Strict"}
        query = urlencode(options | ({"dryRun": "All"} if dry_run else {}))
        applied = self._request("PATCH", f"{self._path(manifest)}?{query}", manifest)
        assert applied is not None
        return applied

    def get(self, manifest: Manifest) -> Manifest | None:
        return self._request("GET", self._path(manifest))

    def delete(self, manifest: Manifest) -> None:
        self._request("DELETE", f"{self._path(manifest)}?propagationPolicy=Background")

    def _path(self, manifest: Manifest) -> str:
        version, kind, metadata = manifest["apiVersion"], manifest["kind"], manifest["metadata"]
        group = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (version, kind) not in self._discovered:
            listed = (self._request("GET", group) or {}).get("resources", [])
            self._discovered |= {(version, item["kind"]): item for item in listed if "/" not in item["name"]}
        if not (resource := self._discovered.get((version, kind))):
            raise SandboxError(f"The cluster has no kind {kind} in {version}.")
        if resource["namespaced"]:
            group += f"/namespaces/{quote(metadata.get('namespace') or self.default_namespace, safe='')}"
        return f"{group}/{resource['name']}/{quote(metadata['name'], safe=':')}"

    def _request(self, method: str, path: str, manifest: Manifest | None = None) -> Manifest | None:
        """Send a request and return its answer, or None if there is nothing to get or delete at that path."""
        headers = self._headers | ({"Content-Type": "application/apply-patch+yaml"} if manifest else {})
        body = json.dumps(manifest, ensure_ascii=False).encode() if manifest else None
        try:
            response = self._pool.request(method, self._server + path, body=body, headers=headers)
        except urllib3.exceptions.MaxRetryError as error:
            raise Unreachable(f"The cluster at {self._server} can't be reached: {error.reason}") from error
        if response.status == 404 and not manifest:
            return None
        if response.status >= 400:
            is_status = response.headers.get("Content-Type") == "application/json"
            reason = response.json().get("message") if is_status else response.data.decode(errors="replace")
            raise SandboxError(f"{method} {path.partition('?')[0]} failed with {response.status}: {reason}")
        return dict(response.json())
