"""Empties nodes through the eviction API, which honours disruption budgets."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..protocol import eviction, nodes
from ..protocol.instances import Instance
from . import marks
from .batches import in_parallel
from .cluster_api import NODES, ClusterApi, Node
from .errors import OperationFailed
from .waiting import Pending, Say, list_briefly, wait_until


def drain(api: ClusterApi, machines: list[Instance], seconds: float, say: Say) -> None:
    """Cordon the machines' Nodes and evict their pods. If that times out, uncordon them again.

    A Node that isn't Ready is skipped, since it can't stop its pods. So are all if no other Node is Ready to
    take the pods.
    """
    leaving = list(filter(nodes.is_ready, api.nodes_of(machines).values()))
    if not leaving or not _another_is_ready(api, machines):
        return
    marks.CORDON.put(api, leaving)
    try:
        empty(api, leaving, seconds, say)
    except OperationFailed:
        marks.CORDON.lift(api, api.nodes_of(machines).values())
        raise


def empty(
    api: ClusterApi,
    cordoned: list[Node],
    seconds: float,
    say: Say,
    may_stay: Callable[[dict[str, Any]], bool] = lambda _pod: False,
) -> None:
    """Evict the pods of these Nodes, and wait until they have stopped."""
    names = [node["metadata"]["name"] for node in cordoned]
    drains = {name: eviction.Drain(may_stay) for name in names}

    def probe() -> dict[str, Pending]:
        found = dict(zip(names, in_parallel(partial(_evict, api, drains), names), strict=True))
        names[:] = [name for name in names if found[name]]
        return {f"node {name}": pending for name, pending in found.items() if pending}

    wait_until(f"{list_briefly(names)} to drain", probe, seconds, say)


def delete_nodes(api: ClusterApi, machines: list[Instance]) -> None:
    """Delete the Nodes of terminated machines now, without waiting for the masters to do it."""

    def delete(node: dict[str, Any]) -> None:
        only_this_one = {"preconditions": {"uid": node["metadata"]["uid"]}}
        api.send("DELETE", f"{NODES}/{node['metadata']['name']}", only_this_one, tolerate=(404, 409))

    in_parallel(delete, api.nodes_of(machines).values())


def _another_is_ready(api: ClusterApi, machines: list[Instance]) -> bool:
    leaving = {machine.id for machine in machines}
    listed = api.each(NODES, page_size=len(leaving) + 10)  # so that the first page usually settles it
    return any(nodes.is_ready(node) and nodes.instance_id(node) not in leaving for node in listed)


def _evict(api: ClusterApi, drains: dict[str, eviction.Drain], name: str) -> Pending | None:
    pods = drains[name].remaining(api.items("/api/v1/pods", eviction.pods_on(name)))
    if not pods:
        return None
    node = api.send("GET", f"{NODES}/{name}", tolerate=(404,))
    if not (node and nodes.is_ready(node)):  # it died meanwhile, as a spot machine may
        return None
    blocked = [reason for pod in pods if (reason := eviction.evict(partial(api.send, seconds=0), pod))]
    return Pending(blocked[0] if blocked else "draining", partial(list, blocked[1:]))
