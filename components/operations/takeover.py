"""Makes the objects of a backup this cluster's own, before any add-on can act on them.

The cluster that the backup is from may still be alive, and its objects name its machines, volumes and load
balancers. Each step can be repeated.
"""

from collections.abc import Sequence
from typing import Any

from ..protocol import nodes
from . import records, restore
from .batches import in_parallel
from .cluster_api import NODES
from .monitor import ClusterMonitor
from .recovery import Note, read_note
from .waiting import Say, list_briefly

ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"
VOLUMES = "/api/v1/persistentvolumes"
NO_FINALIZERS = {"metadata": {"finalizers": None}}


class Takeover:
    def __init__(self, monitor: ClusterMonitor, warn: Say) -> None:
        self._connection, self._api, self._warn = monitor.connection, monitor.api, warn
        self._encrypts = monitor.plan.encrypts_secrets

    def run(self, unwanted: Sequence[str], releases: Sequence[str]) -> None:
        """`unwanted` holds the paths of Keelson's objects that this config lacks."""
        connection, note = self._connection, read_note(self._connection.bucket)
        if note is None or note.has_ended:
            return
        connection.say("Taking over the backup's objects")
        if others := set(note.issuers) - {connection.names.issuer}:
            self._keep_volumes()
            note = self._renew_load_balancers(note)
            self._warn(
                f"Service accounts' tokens now come from {connection.names.issuer}, and not from "
                f"{min(others)}. Roles and services outside this stack must be told to trust it."
            )
        self._remove_machines()
        restore.forget_retired_keys(connection, connection.control_plane())
        in_parallel(self._delete, unwanted)
        for release in releases:  # Helm installs only under a free name, and then adopts the objects
            for secret in self._api.items("/api/v1/secrets", f"labelSelector=owner%3Dhelm,name%3D{release}"):
                self._delete(_path("secrets", secret))
        # The masters rewrite the Secrets meanwhile, so that the recovery needn't wait for that.
        connection.bucket.write(records.SECRETS, {"encrypts": self._encrypts, "after": "", "done": True})
        self._save(note.model_copy(update={"has_ended": True}))

    def _keep_volumes(self) -> None:
        """Deleting a claim here must never delete the other cluster's disk."""
        kept = [
            volume["metadata"]["name"]
            for volume in self._api.each(VOLUMES)
            if volume["spec"].get("persistentVolumeReclaimPolicy") != "Retain"
        ]
        patch = {"spec": {"persistentVolumeReclaimPolicy": "Retain"}}
        in_parallel(lambda name: self._api.send("PATCH", f"{VOLUMES}/{name}", patch, tolerate=(404,)), kept)
        if kept:
            self._warn(
                f"These volumes are the former cluster's, and are set to Retain: {list_briefly(kept, 20)}."
            )

    def _renew_load_balancers(self, note: Note) -> Note:
        """Make each such Service again. Its load balancer is named after its uid, as the other's is."""
        if not note.services:
            listed = [
                one for one in self._api.each("/api/v1/services") if one["spec"]["type"] == "LoadBalancer"
            ]
            note = note.model_copy(update={"services": listed})
            self._save(note)  # first, so that none is lost between its deletion and its creation
        services: list[dict[str, Any]] = note.services
        for service in services:
            path, metadata = _path("services", service), service["metadata"]
            present = self._api.send("GET", path, tolerate=(404,))
            if present and present["metadata"]["uid"] == metadata["uid"]:
                self._delete(path, has_finalizers=True)
            kept = {
                key: metadata[key]
                for key in ("name", "labels", "annotations", "ownerReferences")
                if key in metadata
            }
            if not (present and present["metadata"]["uid"] != metadata["uid"]):
                self._api.send("POST", path.rpartition("/")[0], {"metadata": kept, "spec": service["spec"]})
        return note

    def _remove_machines(self) -> None:
        """Delete the former machines' Nodes, and their pods and attachments, which nothing would end."""
        for attachment in self._api.items(ATTACHMENTS):  # this cluster has no storage driver yet
            self._delete(f"{ATTACHMENTS}/{attachment['metadata']['name']}", has_finalizers=True)

        def delete(path: str, found: dict[str, Any]) -> None:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": found["metadata"]["uid"]}}
            self._api.send("DELETE", path, options, tolerate=(404, 409))

        listed = self._api.items(NODES)  # first, so that a Node which registers meanwhile has its machine
        ours = {machine.id for machine in self._connection.fleet.machines()}
        former = [node for node in listed if nodes.instance_id(node) not in ours]
        in_parallel(lambda node: delete(f"{NODES}/{node['metadata']['name']}", node), former)
        pods = self._api.items("/api/v1/pods")
        present = {None, *(node["metadata"]["name"] for node in self._api.each(NODES))}
        stranded = [pod for pod in pods if pod["spec"].get("nodeName") not in present]
        in_parallel(lambda pod: delete(_path("pods", pod), pod), stranded)

    def _delete(self, path: str, *, has_finalizers: bool = False) -> None:
        if has_finalizers:
            self._api.send("PATCH", path, NO_FINALIZERS, tolerate=(404,))
        self._api.send("DELETE", path, tolerate=(404,))

    def _save(self, note: Note) -> None:
        self._connection.bucket.write(records.RECOVERY, note.as_input())


def _path(kind: str, found: dict[str, Any]) -> str:
    return f"/api/v1/namespaces/{found['metadata']['namespace']}/{kind}/{found['metadata']['name']}"
