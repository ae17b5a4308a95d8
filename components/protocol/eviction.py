"""Evicts pods through the API, which honours disruption budgets."""

from collections.abc import Callable, Iterable
from typing import Any

from .errors import Failure


def must_leave(pod: dict[str, Any]) -> bool:
    """True if a drain must evict the pod: it has not ended, and is no DaemonSet's pod or static pod."""
    metadata = pod["metadata"]
    stays = any(owner["kind"] in ("DaemonSet", "Node") for owner in metadata.get("ownerReferences", []))
    return not stays and pod["status"].get("phase") not in ("Succeeded", "Failed")


class Drain:
    """Follows the pods that were on a node when its drain began.

    A successor that tolerates the cordon may land on the same node, so evicting later pods would never end.
    """

    def __init__(self, may_stay: Callable[[dict[str, Any]], bool] = lambda _pod: False) -> None:
        self._may_stay = may_stay
        self._first: set[str] | None = None

    def remaining(self, pods: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return the node's pods that have yet to leave. Call it once the node is cordoned."""
        found = {pod["metadata"]["uid"]: pod for pod in pods if must_leave(pod) and not self._may_stay(pod)}
        if self._first is None:
            self._first = set(found)
        return [pod for uid, pod in found.items() if uid in self._first]


def pods_on(node_name: str) -> str:
    """Return the query that selects a node's pods from /api/v1/pods."""
    return f"fieldSelector=spec.nodeName%3D{node_name}"


def evict(send: Callable[..., object], pod: dict[str, Any]) -> str | None:
    """Ask the API to evict the pod. Return the reason if it refuses, and None otherwise.

    `send` is an API client's method, and must not retry a refusal.
    """
    metadata = pod["metadata"]
    if "deletionTimestamp" in metadata:
        return None
    namespace, name = metadata["namespace"], metadata["name"]
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace},
    }
    try:
        send("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", eviction, (404,))
    except Failure as refusal:  # the API's answer names the budget
        return f"pod {namespace}/{name} can't be evicted: {str(refusal).partition(': ')[2] or refusal}"
    return None
