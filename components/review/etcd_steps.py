"""Works out which etcd members a change adds, replaces and removes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from ..spec.models.cluster import ClusterSpec
from ..spec.topology import etcd_clusters, etcd_hosts

Action = Literal["found", "join", "replace", "leave", "delete"]

WORDING: dict[Action, str] = {
    "found": "start the cluster, empty. Earlier events are not carried over.",
    "join": "join one at a time as learners, and vote once they have caught up.",
    "replace": "restart on new machines one at a time, the leader last. They keep their volumes.",
    "leave": "leave one at a time, once no API server needs them. **Their volumes are deleted.**",
    "delete": "stop, and the cluster ends. **Its volumes, and the events on them, are deleted.**",
}


@dataclass(frozen=True)
class EtcdStep:
    cluster: str
    action: Action
    members: list[str]


def etcd_steps(old: ClusterSpec, new: ClusterSpec, rolled: Collection[str]) -> list[EtcdStep]:
    """Return the membership changes in their order: additions, then replacements, then removals."""
    steps = [
        step
        for cluster in etcd_clusters(old) | etcd_clusters(new)
        for step in _steps(cluster, _members(old, cluster), _members(new, cluster), rolled)
        if step.members
    ]
    return sorted(steps, key=lambda step: list(WORDING).index(step.action))


def _members(spec: ClusterSpec, cluster: str) -> list[str]:
    return [host.name for host in etcd_hosts(spec, cluster)]


def _steps(cluster: str, old: list[str], new: list[str], rolled: Collection[str]) -> Iterator[EtcdStep]:
    yield EtcdStep(cluster, "join" if old else "found", [name for name in new if name not in old])
    yield EtcdStep(cluster, "replace", [name for name in new if name in old and name in rolled])
    yield EtcdStep(cluster, "leave" if new else "delete", [name for name in old if name not in new])
