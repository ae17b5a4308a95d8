"""Evicts pods through the API, which honours disruption budgets."""

from collections.abc import Callable
from typing import Any

from .errors import Failure


def must_leave(pod: dict[str, Any]) -> bool:
    """True if a drain must evict the pod: it has not ended, and is no DaemonSet's pod or static pod."""
    metadata = pod["metadata"]
    stays = any(owner["kind"] in ("DaemonSet", "Node") for owner in metadata.get("ownerReferences", []))
    return not stays and pod["status"].get("phase") not in ("Succeeded", "Failed")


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
