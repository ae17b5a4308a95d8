"""Serves the download sites, apt archive and image registries, as one read-only WSGI application."""

import json
import re
import threading
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug.exceptions import HTTPException, NotFound, ServiceUnavailable
from werkzeug.routing import Map
from werkzeug.security import safe_join
from werkzeug.utils import send_file
from werkzeug.wrappers import Request, Response
from werkzeug.wsgi import FileWrapper

from . import containers, debian, kubernetes, oci, releases, routes, store
from .contents import Contents, prepare

_BLOCK_BYTES = 1 << 20
_REPOSITORIES = (*containers.PLAYED_BY, *(f"registry.k8s.io/{name}" for name in kubernetes.IMAGES))
_ORIGINAL_HOST = re.compile("|".join(re.escape(f"/{host}/") for host in routes.FILE_HOSTS))


class Site:
    """Serves the site that the Host header names, and records where it differed from the real one.

    Given a `mirror`, it answers under that name alone, as a closed network's own server would.

    Its server must keep connections alive or end TLS properly, and Werkzeug's does neither:
    apt discards a whole download that ends without the closing alert.
    """

    def __init__(self, contents: Contents | None = None, mirror: str | None = None) -> None:
        self.hosts = (mirror,) if mirror else routes.PUBLIC_HOSTS
        self.is_up = True  # if not, all but ECR answer that they are unavailable
        self._given = contents
        self._mirror = mirror
        self._routes = routes.closed(mirror) if mirror else routes.public()
        self._lock = threading.Lock()
        self._substitutions: set[str] = set()
        self._missing: set[str] = set()
        self._fetched: set[str] = set()

    def substitutions(self) -> list[str]:
        """List the requests that were answered with another version than the one asked for."""
        with self._lock:
            return sorted(self._substitutions)

    def missing(self) -> list[str]:
        """List the images and URLs that were asked for and that the mirror lacks."""
        with self._lock:
            return sorted(self._missing)

    def fetched(self) -> list[str]:
        """List the images and URLs that a closed network's mirror has served."""
        with self._lock:
            return sorted(self._fetched)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        answer = self._answer(self._routes, environ) if self.is_up else ServiceUnavailable()
        return answer(environ, start_response)

    def as_private_registry(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Serve only the container images, under any host name."""
        host = Request(environ).host.partition(":")[0].lower()
        return self._answer(routes.registry_alone(host), environ)(environ, start_response)

    def _answer(self, known: Map, environ: WSGIEnvironment) -> Response | HTTPException:
        # Werkzeug's 8 kB blocks make a large download cost several times the processor time.
        wrap = environ.get("wsgi.file_wrapper", FileWrapper)
        request = Request({**environ, "wsgi.file_wrapper": lambda file, _size: wrap(file, _BLOCK_BYTES)})
        host = request.host.partition(":")[0].lower()
        original = _ORIGINAL_HOST.search(request.path) if host == self._mirror else None
        path = request.path[original.start() :] if original else request.path
        try:
            endpoint, arguments = known.bind(host).match(path, request.method)
            response: Response = getattr(self, f"_serve_{endpoint}")(request, **arguments)
        except NotFound:
            response = self._lacks(f"https://{host}{request.path}")
        except HTTPException as refusal:
            return refusal
        else:
            if host == self._mirror and response.status_code < 400:
                self._note_fetch(request, endpoint, arguments)
        return response

    def _note_fetch(self, request: Request, endpoint: str, arguments: Mapping[str, str]) -> None:
        with self._lock:
            if endpoint == "manifest":
                image, reference = f"{self._mirror}/{arguments['name']}", arguments["reference"]
                if ":" not in reference:
                    self._fetched.add(f"{image}:{reference}")
                # A runtime looks a tag up, and then asks for its digest.
                elif not any(each.startswith(f"{image}:") for each in self._fetched):
                    self._fetched.add(f"{image}@{reference}")
            elif endpoint not in ("ping", "blob"):
                self._fetched.add(request.base_url)

    @cached_property
    def _contents(self) -> Contents:
        # Found on first use: a sandbox without machines has a site but never builds its contents.
        return self._given or prepare()

    def _substitute(self, wanted: str, served: str) -> None:
        with self._lock:
            self._substitutions.add(f"{wanted} is played by {served}")

    def _lacks(self, wanted: str) -> Response:
        with self._lock:
            self._missing.add(wanted)
        # A registry's form of error, which a container runtime passes on and a person can read.
        error = {"code": "NAME_UNKNOWN", "message": f"The sandbox's mirror does not have {wanted}"}
        return Response(json.dumps({"errors": [error]}), 404, mimetype="application/json")

    def _kubernetes_folder(self, version: str) -> Path | None:
        held = self._contents.nearest_kubernetes(version)
        if held is None:
            return None
        if held != version:
            self._substitute(f"Kubernetes {version}", held)
        return self._contents.kubernetes[held]

    def _serve_archive(self, request: Request, name: str) -> Response:
        if Path(name).name in ("InRelease", "Release.gpg"):
            return Response(status=404)  # apt always asks, and does without
        if name in debian.side_suites():
            # A closed network's mirror often has the main suite alone.
            return Response(status=404) if self._mirror else Response(debian.side_suites()[name])
        return _send(request, self._contents.archive, name)

    def _serve_security(self, _request: Request, name: str) -> Response:
        text = debian.security_archive().get(name)
        return Response(text, 404 if text is None else 200)

    def _serve_kubernetes(self, request: Request, version: str, architecture: str, name: str) -> Response:
        known = architecture in store.ARCHITECTURES and name.removesuffix(".sha256") in kubernetes.DOWNLOADS
        if not known or not (folder := self._kubernetes_folder(version)):
            raise NotFound
        return _send(request, folder / "bin", name)

    def _serve_etcd(self, request: Request, version: str, name: str) -> Response:
        return _send(request, self._release(releases.ETCD, self._contents.etcd, version, name), name)

    def _serve_containerd(self, request: Request, version: str, name: str) -> Response:
        folder = self._release(releases.CONTAINERD, self._contents.containerd, version, name)
        return _send(request, folder, name)

    def _release(self, project: releases.Project, programs: Path, version: str, name: str) -> Path:
        if name not in project.files(version):
            raise NotFound
        if (held := releases.version_in(programs)) != version:
            self._substitute(f"{project.name} {version}", held)
        return releases.release(project, programs, version)

    def _serve_ping(self, _request: Request) -> Response:
        return Response("{}", headers={"Docker-Distribution-API-Version": "registry/2.0"})

    def _serve_manifest(self, _request: Request, registry: str, name: str, reference: str) -> Response:
        asked = f"{registry}/{name}"
        repository = asked if registry in routes.REGISTRIES.values() else self._original(registry, name)
        pinned = ":" in reference
        manifest = self._pinned(repository, reference) if pinned else self._tagged(repository, reference)
        if manifest is None:
            return self._lacks(f"{asked}{'@' if pinned else ':'}{reference}")
        headers = {"Docker-Content-Digest": f"sha256:{store.sha256(manifest)}"}
        return Response(manifest.read_bytes(), headers=headers, content_type=oci.MANIFEST_TYPE)

    def _serve_blob(self, request: Request, _name: str, digest: str) -> Response:
        for folder in self._image_folders():
            if _file_in(folder / "blobs", digest):
                return _send(request, folder / "blobs", digest)
        raise NotFound

    def _original(self, registry: str, name: str) -> str:
        """Map a mirrored image's name to its original repository. In ECR, only the last part must match."""
        for repository in _REPOSITORIES:
            path = repository.partition("/")[2] if registry == self._mirror else repository.rpartition("/")[2]
            if f"/{name}".endswith(f"/{path}"):
                return repository
        return f"{registry}/{name}"

    def _image_folders(self) -> list[Path]:
        return [self._contents.containers, *self._contents.kubernetes.values()]

    def _pinned(self, repository: str, digest: str) -> Path | None:
        manifests = (_file_in(folder / "images", repository) for folder in self._image_folders())
        return next((path for path in manifests if path and f"sha256:{store.sha256(path)}" == digest), None)

    def _tagged(self, repository: str, tag: str) -> Path | None:
        if repository in containers.PLAYED_BY:
            self._substitute(f"{repository}:{tag}", containers.PLAYED_BY[repository])
            return self._contents.containers / "images" / repository
        if repository.removeprefix("registry.k8s.io/") in kubernetes.IMAGES:
            folder = self._kubernetes_folder(tag[1:]) if re.fullmatch(f"v{routes.VERSION}", tag) else None
            return folder / "images" / repository if folder else None
        return None


def _file_in(folder: Path, name: str) -> Path | None:
    path = safe_join(str(folder), name)
    return Path(path) if path and Path(path).is_file() else None


def _send(request: Request, folder: Path, name: str) -> Response:
    path = _file_in(folder, name)
    if path is None:
        raise NotFound
    # With a type given, Werkzeug doesn't declare a .tar.gz as gzip-encoded, which clients would undo.
    return send_file(path, request.environ, mimetype="application/octet-stream")
