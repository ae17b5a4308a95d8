"""Restarts the pods that hold a retiring CA or token, by the rule in `plan.pod_renewal`."""

import time
from functools import partial

from ..plan import pod_renewal
from ..plan.pod_renewal import KEEP_RUNNING, ROOT_AUTHORITY, Pod
from ..protocol import eviction, keyring
from ..protocol.trust import Trust
from .batches import in_parallel
from .errors import OperationFailed
from .monitor import ClusterMonitor
from .waiting import Pending, Say, Waiting, list_briefly, wait_until

CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
REREAD_SECONDS = 70  # client-go reads its token again each minute
WAY_OUT = (
    f"Delete such pods yourself or, if they reread their credentials, annotate them with {KEEP_RUNNING}."
)


class PodRenewal:
    def __init__(self, monitor: ClusterMonitor, trust: Trust, warn: Say) -> None:
        self._monitor, self._api, self._trust, self._warn = monitor, monitor.api, trust, warn
        self._say = monitor.connection.say
        # A ConfigMap's creation marks the moment by the API's own clock, and for a run that resumes too.
        self._mark = f"keelson-rotation-{trust.authorities.new}-{trust.service_account_key.new}"

    def run(self) -> None:
        self._monitor.wait("every namespace to have the new CA", self._without_authority)
        made = self._api.send("POST", CONFIG_MAPS, {"metadata": {"name": self._mark}}, tolerate=(409,))
        mark = made or self._api.send("GET", f"{CONFIG_MAPS}/{self._mark}")
        until = time.monotonic() + (REREAD_SECONDS if made else 0)
        left = [pod for pod in self._evict(mark["metadata"]["creationTimestamp"]) if pod.is_outdated]
        if left:
            named = list_briefly(sorted(map(str, left)), 20)
            self._warn(
                "These pods belong to a Job or to no controller, and keep running. They get the new CA and "
                f"tokens as files, and lose the API unless they reread those: {named}."
            )

        def rereading() -> dict[str, Pending]:
            return {"running pods": Pending("rereading their tokens")} if time.monotonic() < until else {}

        wait_until("pods to reread their tokens", rereading, 2 * REREAD_SECONDS, self._say)

    def forget(self) -> None:
        self._api.send("DELETE", f"{CONFIG_MAPS}/{self._mark}", tolerate=(404,))

    def _without_authority(self) -> dict[str, Pending]:
        bucket = self._monitor.connection.bucket
        wanted = keyring.authorities(bucket, self._trust.authorities.new)["kubernetes"].strip()
        ending = {
            one["metadata"]["name"]
            for one in self._api.each("/api/v1/namespaces")
            if "deletionTimestamp" in one["metadata"]
        }
        return {
            f"namespace {namespace}": Pending(f"{ROOT_AUTHORITY} lacks it")
            for one in self._api.each("/api/v1/configmaps", f"fieldSelector=metadata.name%3D{ROOT_AUTHORITY}")
            if (namespace := one["metadata"]["namespace"]) not in ending
            and wanted not in one.get("data", {}).get("ca.crt", "")
        }

    def _evict(self, since: str) -> list[Pod]:
        """Evict until no workload has an outdated pod. Return the pods that stay."""
        tokens = self._api.each("/api/v1/secrets", "fieldSelector=type%3Dkubernetes.io/service-account-token")
        secrets = {(one["metadata"]["namespace"], one["metadata"]["name"]) for one in tokens}
        waiting, usual, fewest = Waiting(self._say), None, float("inf")
        while True:
            pods = [pod_renewal.read_pod(pod, since, secrets) for pod in self._api.each("/api/v1/pods")]
            workloads = pod_renewal.by_workload(pods)
            ready = {owner: sum(pod.is_ready for pod in some) for owner, some in workloads.items()}
            usual = ready if usual is None else usual
            outdated = [pod for some in workloads.values() for pod in some if pod.is_outdated]
            if not outdated:
                return [pod for pod in pods if not pod.is_leaving]
            if len(outdated) < fewest:
                fewest = len(outdated)
                waiting.restart()
            due = pod_renewal.next_evictions(workloads, usual)
            refusals = dict(zip(due, in_parallel(self._evict_one, due), strict=True))
            pending = {
                f"pod {pod}": Pending(refusals.get(pod, "waits for its workload to be ready") or "restarting")
                for pod in outdated
            }
            if report := waiting.check("pods to restart", pending, self._monitor.plan.drain_seconds):
                raise OperationFailed(f"{report}\n{WAY_OUT}")
            waiting.pause(2)

    def _evict_one(self, pod: Pod) -> str | None:
        self._monitor.connection.lease.check()
        document = {"metadata": {"namespace": pod.namespace, "name": pod.name}}
        return eviction.evict(partial(self._api.send, seconds=0), document)
