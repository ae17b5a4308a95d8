"""Reads Node objects, and works out the patch that gives one its group's labels and taints."""

import secrets
from typing import Any

from .layout import RING


def instance_id(node: dict[str, Any]) -> str | None:
    provider_id = node["spec"].get("providerID", "")
    return provider_id.rpartition("/")[2] if provider_id.startswith("aws://") else None


def is_ready(node: dict[str, Any]) -> bool:
    conditions = node.get("status", {}).get("conditions", [])
    return any(found["type"] == "Ready" and found["status"] == "True" for found in conditions)


def ring_patch() -> dict[str, Any]:
    """Return the patch of a worker's Node that makes its agent look for requests."""
    return {"metadata": {"annotations": {RING: secrets.token_hex(4)}}}


def managed(group: dict[str, Any]) -> dict[str, list[Any]]:
    """Return what identifies the labels and taints that a group puts on its Nodes: all but their values."""
    return {"labels": sorted(group["labels"]), "taints": list(map(_identity, group["taints"]))}


def evicts(taint: dict[str, str]) -> bool:
    return taint["effect"] == "NoExecute"


def has_taint(node: dict[str, Any], taint: dict[str, str]) -> bool:
    return _plain([taint])[0] in _plain(node["spec"].get("taints", []))


def without_new_evictions(node: dict[str, Any], group: dict[str, Any], usual: list[Any]) -> dict[str, Any]:
    """Return the group, but for the NoExecute taints that a roll has yet to put on all of its Nodes.

    Such a taint deletes pods whatever their disruption budgets, so the Node keeps what it has under that key.
    """
    new = [taint for taint in group["taints"] if evicts(taint) and taint not in usual]
    held = [taint for taint in node["spec"].get("taints", []) if _identity(taint) in map(_identity, new)]
    return group | {"taints": [taint for taint in group["taints"] if taint not in new] + held}


def patch_for(
    node: dict[str, Any], group: dict[str, Any], before: dict[str, list[Any]]
) -> dict[str, Any] | None:
    """Return the patch that gives a Node its group's labels and taints, or None if it has them.

    `before` is what `managed` returned for the group earlier; the patch removes what the group has dropped
    since. Labels and taints that others put on the Node stay.
    """
    metadata, held = node["metadata"], node["spec"].get("taints", [])
    labels = dict.fromkeys(before["labels"]) | group["labels"]
    ours = before["taints"] + managed(group)["taints"]
    taints = [taint for taint in held if _identity(taint) not in ours] + group["taints"]
    labels_hold = all(metadata.get("labels", {}).get(key) == value for key, value in labels.items())
    if labels_hold and _plain(taints) == _plain(held):
        return None
    return {
        "metadata": {"resourceVersion": metadata["resourceVersion"], "labels": labels},
        "spec": {"taints": taints},
    }


def _plain(taints: list[dict[str, str]]) -> list[list[str]]:
    return sorted([*_identity(taint), taint.get("value", "")] for taint in taints)


def _identity(taint: dict[str, str]) -> list[str]:
    return [taint["key"], taint["effect"]]
