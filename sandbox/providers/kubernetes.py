"""A stand-in for pulumi-kubernetes: server-side apply, with no waiting for readiness.

It accepts two things without making them, and says so: Helm releases, and APIs that a pod would serve.
"""

import hashlib
import os
import time
from functools import cached_property
from typing import Any

from google.protobuf import empty_pb2
from pulumi.runtime.proto import provider_pb2

from ..errors import SandboxError
from . import helm
from .kube_client import Client, Manifest, Unreachable, active_context
from .plugin import Provider, diff_response, generated_name, type_token
from .values import UNKNOWN, Properties, at, differences, from_wire, to_wire

DELETE_DEADLINE_SECONDS = 300
AUTONAMED = "pulumi.com/autonamed"
MANAGER = "__fieldManager"
SETTINGS = {
    *("kubeconfig", "context", "namespace", "clusterIdentifier", "deleteUnreachable", "enablePatchForce"),
    *("enableConfigMapMutable", "enableSecretMutable", "enableServerSideApply", "upsertExistingObjects"),
    *("suppressDeprecationWarnings", "suppressHelmHookWarnings", "version"),
}
# The native plugin waits until these are ready, unless it is told not to.
AWAITED = {
    *("DaemonSet", "Deployment", "Ingress", "Job", "PersistentVolume", "PersistentVolumeClaim"),
    *("Pod", "ReplicaSet", "ReplicationController", "Service", "StatefulSet"),
}
# A change at or below one of these paths replaces the object, as it does with the native plugin.
REPLACED_BY = {
    "ClusterRoleBinding": ["roleRef"],
    "ConfigMap": ["data", "binaryData"],
    "DaemonSet": ["spec.selector"],
    "Deployment": ["spec.selector"],
    "Job": ["spec.selector", "spec.template"],
    "PriorityClass": ["value", "preemptionPolicy"],
    "RoleBinding": ["roleRef"],
    "Secret": ["type", "data", "stringData"],
    "Service": ["spec.clusterIP"],
    "StatefulSet": ["spec.selector", "spec.serviceName", "spec.volumeClaimTemplates"],
    "StorageClass": ["parameters", "provisioner", "reclaimPolicy", "volumeBindingMode"],
}
IDENTITY = [["metadata", "name"], ["metadata", "namespace"]]


class KubernetesProvider(Provider):
    """The Kubernetes provider. In a preview, Pulumi doesn't call it while its settings are unknown."""

    _settings: Properties

    def CheckConfig(self, request: Any) -> Any:
        settings = from_wire(request.news)
        ignored = [name for name in settings if name not in SETTINGS and not name.startswith("__")]
        if settings.get("enableServerSideApply") in (False, "false"):
            ignored.append("enableServerSideApply")
        if ignored:
            self.warn(
                f"The sandbox's Kubernetes provider does not rehearse {', '.join(ignored)}.", request.urn
            )
        return super().CheckConfig(request)

    def DiffConfig(self, request: Any) -> Any:
        old, new = from_wire(request.old_inputs or request.olds), from_wire(request.news)
        changed = [[name] for name in sorted(SETTINGS - {"version"}) if old.get(name) != new.get(name)]
        if "clusterIdentifier" in old and "clusterIdentifier" in new:
            replacing = [path for path in changed if path == ["clusterIdentifier"]]
        else:
            moving = [path for path in changed if path in (["kubeconfig"], ["context"])]
            replacing = moving if moving and _cluster(old) != _cluster(new) else []
        return diff_response(old, new, changed, replacing)

    def Configure(self, request: Any) -> Any:
        self._settings = from_wire(request.args)
        return provider_pb2.ConfigureResponse(supportsPreview=True)

    def Check(self, request: Any) -> Any:
        old, new = from_wire(request.olds), from_wire(request.news)
        token = type_token(request.urn)
        if token == helm.RELEASE:
            self.warn(helm.notice(new), request.urn)
            name = old.get("name") or generated_name(request)
            return provider_pb2.CheckResponse(inputs=to_wire({"name": name, "namespace": "default"} | new))
        if token.endswith(("Patch", "List")) or token.startswith("kubernetes:helm.sh"):
            raise SandboxError(f"The sandbox's Kubernetes provider can't rehearse {token}.")
        metadata = new.setdefault("metadata", {})
        if metadata is not UNKNOWN and "name" not in metadata:
            metadata["name"] = old["metadata"]["name"] if _marked(old, AUTONAMED) else generated_name(request)
            metadata.setdefault("annotations", {})[AUTONAMED] = "true"
        awaited = new.get("kind") in AWAITED and not _marked(new, "pulumi.com/skipAwait")
        if awaited or at(new, ["metadata", "annotations", "pulumi.com/waitFor"]):
            self.warn(
                "NOT REHEARSED: the native plugin would wait until this object is ready, "
                "and the sandbox's Kubernetes provider does not.",
                request.urn,
            )
        if _is_served_by_pods(new):
            self.warn(
                "NOT REHEARSED: the API server checks this APIService, but the sandbox does not keep it. "
                "With no pod to serve it, it would break discovery and the deletion of namespaces.",
                request.urn,
            )
        return provider_pb2.CheckResponse(inputs=to_wire(new))

    def Diff(self, request: Any) -> Any:
        old, new = from_wire(request.old_inputs), from_wire(request.news)
        changed = list(differences(old, new))
        if _is_release(request):
            renaming = [path for path in changed if path in (["name"], ["namespace"])]
            return diff_response(old, new, changed, renaming, delete_first=True)
        fixed = [path.split(".") for path in REPLACED_BY.get(new["kind"], ())]
        if self._enabled(f"enable{new['kind']}Mutable") and not old.get("immutable"):
            fixed = [path for path in fixed if path == ["type"]]
        replacing = [
            path for path in changed if any(path[: len(prefix)] == prefix for prefix in fixed + IDENTITY)
        ]
        same_name = not _marked(new, AUTONAMED) and not any(path in IDENTITY for path in changed)
        return diff_response(old, new, changed, replacing, delete_first=same_name)

    def Create(self, request: Any) -> Any:
        if request.preview:
            return provider_pb2.CreateResponse(properties=request.properties)
        manifest = from_wire(request.properties)
        if _is_release(request):
            identifier = f"{manifest['namespace']}/{manifest['name']}"
            return provider_pb2.CreateResponse(id=identifier, properties=self._substitute(manifest))
        if not self._enabled("upsertExistingObjects") and (existing := self._client.get(manifest)):
            raise SandboxError(
                f"{manifest['kind']} {_identifier(existing)} already exists. "
                "Import it, or set upsertExistingObjects on the provider."
            )
        outputs = self._apply(
            manifest, f"pulumi-kubernetes-{hashlib.sha256(request.urn.encode()).hexdigest()[:8]}"
        )
        return provider_pb2.CreateResponse(id=_identifier(outputs), properties=to_wire(outputs))

    def Update(self, request: Any) -> Any:
        if request.preview:
            return provider_pb2.UpdateResponse(properties=request.news)
        if _is_release(request):
            return provider_pb2.UpdateResponse(properties=self._substitute(from_wire(request.news)))
        manifest = from_wire(request.news)
        live = manifest if _is_served_by_pods(manifest) else self._client.get(manifest)
        if live is None:
            raise SandboxError(f'{manifest["kind"]} "{manifest["metadata"]["name"]}" not found')
        for *parents, field in (path.split(".") for path in request.ignoreChanges):
            if (present := at(live, [*parents, field])) is not None:
                at(manifest, parents)[field] = present
        outputs = self._apply(manifest, from_wire(request.olds)[MANAGER])
        return provider_pb2.UpdateResponse(properties=to_wire(outputs))

    def Read(self, request: Any) -> Any:
        known = from_wire(request.properties)
        if known and (_is_release(request) or _is_served_by_pods(known)):
            return provider_pb2.ReadResponse(
                id=request.id, properties=request.properties, inputs=request.inputs
            )
        if MANAGER not in known:
            raise SandboxError("The sandbox's Kubernetes provider reads only the objects that it made.")
        try:
            live = self._client.get(known)
        except Unreachable:
            if not self._enabled("deleteUnreachable"):
                raise
            live = None
        if live is None:
            return provider_pb2.ReadResponse()
        return provider_pb2.ReadResponse(
            id=request.id,
            properties=to_wire(_outputs(live, known[MANAGER])),
            inputs=to_wire(as_found(from_wire(request.inputs), live)),
        )

    def Delete(self, request: Any) -> Any:
        known = from_wire(request.properties)
        try:
            if not _is_release(request):
                self._delete(known, request.timeout or DELETE_DEADLINE_SECONDS)
            elif helm.brings_pod_network(known):
                for manifest in helm.substitute_network():
                    self._client.delete(manifest)
        except Unreachable:
            if not self._enabled("deleteUnreachable"):
                raise
        return empty_pb2.Empty()

    @cached_property
    def _client(self) -> Client:
        context = _context(self._settings)
        return Client(context | {key: self._settings[key] for key in self._settings.keys() & {"namespace"}})

    def _enabled(self, setting: str) -> bool:
        return self._settings.get(setting) in (True, "true")

    def _apply(self, manifest: Manifest, manager: str) -> Properties:
        force = self._enabled("enablePatchForce") or _marked(manifest, "pulumi.com/patchForce")
        return _outputs(self._client.apply(manifest, manager, force, _is_served_by_pods(manifest)), manager)

    def _substitute(self, release: Properties) -> Any:
        if helm.brings_pod_network(release):
            for manifest in helm.substitute_network():
                self._client.apply(manifest, helm.SUBSTITUTE, force=True)
        status = {"name": release["name"], "namespace": release["namespace"], "status": "not rehearsed"}
        return to_wire(release | {"status": status})

    def _delete(self, known: Manifest, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._client.delete(known)
        while at(self._client.get(known), ["metadata", "uid"]) == known["metadata"]["uid"]:
            if time.monotonic() > deadline:
                raise SandboxError(
                    f"{known['kind']} {_identifier(known)} is still there after {seconds:.0f} s."
                )
            time.sleep(0.5)


def _is_release(request: Any) -> bool:
    return type_token(request.urn) == helm.RELEASE


def _is_served_by_pods(manifest: Manifest) -> bool:
    return manifest.get("kind") == "APIService" and at(manifest, ["spec", "service"]) is not None


def as_found(wanted: Any, live: Any) -> Any:
    """Return the inputs with the cluster's present values, so that the next update undoes any drift."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        return {
            key: as_found(value, live[key]) if key in live else value
            for key, value in wanted.items()
            # The API leaves out what is empty, and never returns stringData.
            if key in live or not value or key == "stringData"
        }
    if isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        return list(map(as_found, wanted, live))
    return live


def _context(settings: Properties) -> Manifest:
    return active_context(settings.get("kubeconfig") or os.environ["KUBECONFIG"], settings.get("context"))


def _cluster(settings: Properties) -> Any:
    return UNKNOWN if UNKNOWN in settings.values() else _context(settings)["cluster"]


def _marked(manifest: Manifest, annotation: str) -> bool:
    return bool(at(manifest, ["metadata", "annotations", annotation]) == "true")


def _identifier(live: Manifest) -> str:
    return "/".join(filter(None, (live["metadata"].get("namespace"), live["metadata"]["name"])))


def _outputs(live: Manifest, manager: str) -> Properties:
    live["metadata"].pop("managedFields", None)  # long, and written again with every checkpoint
    return live | {MANAGER: manager}
