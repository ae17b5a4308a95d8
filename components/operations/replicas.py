"""Finds out which workloads have pods on which machines, so that no batch of restarts takes most of one."""

import time
from collections import Counter, defaultdict

from ..plan.group_facts import Replicas
from .cluster_api import ClusterApi

FRESH_SECONDS = 60  # listing a large cluster's pods is costly


class ReplicaWatch:
    def __init__(self, api: ClusterApi) -> None:
        self._api, self._found, self._until = api, Replicas(), 0.0

    def look(self) -> Replicas:
        if time.monotonic() >= self._until:
            self._found, self._until = self._listed(), time.monotonic() + FRESH_SECONDS
        return self._found

    def _listed(self) -> Replicas:
        """Count only pods with a readiness probe. A kubelet that restarts has yet to probe them."""
        by_address: dict[str, Counter[str]] = defaultdict(Counter)
        for pod in self._api.each("/api/v1/pods", "fieldSelector=status.phase%3DRunning"):
            owners = [one for one in pod["metadata"].get("ownerReferences", []) if one.get("controller")]
            is_probed = any("readinessProbe" in container for container in pod["spec"]["containers"])
            if is_probed and owners and owners[0]["kind"] not in ("DaemonSet", "Node"):
                by_address[pod["status"].get("hostIP")][owners[0]["uid"]] += 1
        totals: Counter[str] = Counter()
        for counts in by_address.values():
            totals.update(counts)
        return Replicas(dict(by_address), totals)
