"""Gives Nodes their groups' labels and taints, and deletes the Nodes of terminated machines."""

import json
import logging
from typing import Any

from ...protocol import instances, layout
from ...protocol.kube_api import ApiFailure
from ...protocol.nodes import (
    evicts,
    has_taint,
    instance_id,
    is_ready,
    managed,
    patch_for,
    ring_patch,
    without_new_evictions,
)
from .. import kube
from ..kube import CONFIG_MAPS
from ..machine import Machine

# What each group last put on its Nodes. Not kept on the Node, where its own kubelet could rewrite it.
APPLIED = "keelson-node-groups"

log = logging.getLogger(__name__)


def reconcile(machine: Machine) -> None:
    api = kube.as_master()
    # Nodes first: a machine that registers in between must not look like one that is gone.
    nodes = api.get("/api/v1/nodes?resourceVersion=0")["items"]
    owners = instances.by_name(instances.alive(machine.ec2, machine.settings.cluster))
    by_group: dict[str, list[dict[str, Any]]] = {}
    unowned = []
    for node in nodes:
        owner = owners.get(node["metadata"]["name"])
        if owner is None:
            unowned.append(node)
        elif instance_id(node) == owner.id:
            by_group.setdefault(owner.group, []).append(node)
        else:
            _delete(api, node)
    for node in _without_machine(machine, unowned):
        _delete(api, node)
    _apply_groups(machine, api, by_group)


def readiness() -> dict[str, bool]:
    """Return whether each Node is Ready, by its instance's id."""
    listed = kube.as_master().get("/api/v1/nodes?resourceVersion=0")["items"]
    return {owner: is_ready(node) for node in listed if (owner := instance_id(node))}


def ring(instance: str) -> bool:
    """Make a worker's agent look for requests. Return False if it has no Node to watch."""
    api = kube.as_master()
    listed = api.get("/api/v1/nodes?resourceVersion=0")["items"]
    names = [node["metadata"]["name"] for node in listed if instance_id(node) == instance]
    return any(api.send("PATCH", f"/api/v1/nodes/{name}", ring_patch(), tolerate=(404,)) for name in names)


def label_new_node(name: str, group: dict[str, Any]) -> None:
    """Give a new Node the labels that its kubelet may not set. If this fails, `reconcile` does it later."""
    api, path = kube.as_master(), f"/api/v1/nodes/{name}"
    for _ in range(5):  # a new Node changes often
        node = api.send("GET", path, tolerate=(404,))
        patch = node and patch_for(node, group, {"labels": [], "taints": []})
        if not patch or api.send("PATCH", path, patch, tolerate=(404, 409)):
            return


def _apply_groups(machine: Machine, api: kube.Api, by_group: dict[str, list[dict[str, Any]]]) -> None:
    stored = api.send("GET", f"{CONFIG_MAPS}/{APPLIED}", tolerate=(404,))
    stored = stored or api.send("POST", CONFIG_MAPS, {"metadata": {"name": APPLIED}})
    busy = []
    for name, members in by_group.items():
        if (group := machine.bucket.read(layout.group_config(name))) is None:
            continue
        before = json.loads(stored.get("data", {}).get(name, '{"labels": [], "taints": []}'))
        usual = [
            taint
            for taint in filter(evicts, group["taints"])
            if taint in before.get("evicting", []) or all(has_taint(node, taint) for node in members)
        ]
        patches = {
            node["metadata"]["name"]: patch_for(node, without_new_evictions(node, group, usual), before)
            for node in members
        }
        after = managed(group) | ({"evicting": usual} if usual else {})
        missed = [
            node
            for node, patch in patches.items()
            if patch and not api.send("PATCH", f"/api/v1/nodes/{node}", patch, tolerate=(404, 409))
        ]
        if not missed and before != after:
            api.send("PATCH", f"{CONFIG_MAPS}/{APPLIED}", {"data": {name: json.dumps(after)}})
        busy += missed
    if busy:
        raise ApiFailure(f"the Nodes {', '.join(busy)} changed meanwhile, and were not patched", 409)


def free_name(name: str, owner_id: str) -> bool:
    """Delete the Node that an earlier machine left under this name. Return False if `owner_id` has it."""
    api = kube.as_master()
    node = api.send("GET", f"/api/v1/nodes/{name}", tolerate=(404,))
    if node and instance_id(node) == owner_id:
        return False
    if node:
        _delete(api, node)
    return True


def _without_machine(machine: Machine, nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the Nodes whose instance is gone. EC2 is asked by id, since Keelson may not have launched it."""
    claims = [(node, claimed) for node in nodes if (claimed := instance_id(node))]
    states = instances.states(machine.ec2, (claimed for _, claimed in claims))
    return [
        node
        for node, claimed in claims
        if (states[claimed] not in instances.ALIVE if claimed in states else not is_ready(node))
    ]


def _delete(api: kube.Api, node: dict[str, Any]) -> None:
    name = node["metadata"]["name"]
    log.info("removing Node %s, whose machine %s is gone", name, instance_id(node))
    only_this_one = {"preconditions": {"uid": node["metadata"]["uid"]}}
    api.send("DELETE", f"/api/v1/nodes/{name}", only_this_one, tolerate=(404, 409))
