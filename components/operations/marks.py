"""The cordons, annotations and taints that a roll puts on Nodes while it runs. It lifts only its own."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from ..protocol import layout
from ..protocol.nodes import managed, patch_for
from .batches import in_parallel
from .cluster_api import NODES, ClusterApi, Node
from .errors import OperationFailed

TRIES = 5


@dataclass(frozen=True)
class Mark:
    """A value in a Node's field, with an annotation (`signature`) that shows that Keelson set it."""

    signature: str  # an annotation
    path: tuple[str, ...]  # of the field that it sets
    value: object

    def put(self, api: ClusterApi, nodes: Iterable[Node]) -> None:
        self._patch(api, [node for node in nodes if self._read(node) != self.value], on=True)

    def lift(self, api: ClusterApi, nodes: Iterable[Node]) -> None:
        signed = [node for node in nodes if self.signature in node["metadata"].get("annotations", {})]
        self._patch(api, signed, on=False)

    def _read(self, node: Node) -> object:
        for key in self.path[:-1]:
            node = node.get(key, {})
        return node.get(self.path[-1])

    def _patch(self, api: ClusterApi, nodes: list[Node], *, on: bool) -> None:
        patch: dict[str, Any] = {"metadata": {"annotations": {self.signature: "true" if on else None}}}
        parent = patch
        for key in self.path[:-1]:
            parent = parent.setdefault(key, {})
        parent[self.path[-1]] = self.value if on else None
        paths = [f"{NODES}/{node['metadata']['name']}" for node in nodes]
        in_parallel(lambda path: api.send("PATCH", path, patch, tolerate=(404,)), paths)


@dataclass(frozen=True)
class Taint:
    """A taint of a roll's, whose key shows that Keelson set it, or one of a group's."""

    key: str
    effect: str
    value: str = ""

    @property
    def _document(self) -> dict[str, str]:
        return {name: text for name, text in asdict(self).items() if text}

    def put(self, api: ClusterApi, nodes: Iterable[Node]) -> None:
        in_parallel(partial(self._patch, api, taints=[self._document]), nodes)

    def lift(self, api: ClusterApi, nodes: Iterable[Node]) -> None:
        in_parallel(partial(self._patch, api, taints=[]), nodes)

    def _patch(self, api: ClusterApi, node: Node, *, taints: list[dict[str, str]]) -> None:
        """Set or remove the taint. A patch replaces all taints, so it is retried if the Node has changed."""
        name = node["metadata"]["name"]
        path, ours = f"{NODES}/{name}", managed({"labels": {}, "taints": [self._document]})
        for _ in range(TRIES):
            patch = patch_for(node, {"labels": {}, "taints": taints}, ours)
            if not patch or api.send("PATCH", path, patch, tolerate=(404, 409)):
                return
            if not (node := api.send("GET", path, tolerate=(404,))):
                return
        raise OperationFailed(
            f"Node {name} changed during each of {TRIES} tries to {'set' if taints else 'lift'} its taint "
            f"{self.key}. Stop what keeps writing to it, and run `pulumi up` again."
        )


CORDON = Mark(f"{layout.DOMAIN}/cordoned", ("spec", "unschedulable"), True)
# A roll's new nodes are empty at first, which is just what the cluster autoscaler looks for.
SHIELD = Mark(
    f"{layout.DOMAIN}/shielded",
    ("metadata", "annotations", "cluster-autoscaler.kubernetes.io/scale-down-disabled"),
    "true",
)
# Without this taint, an evicted pod would often land on a node that is drained next.
OUTDATED = Taint(f"{layout.DOMAIN}/outdated", "PreferNoSchedule")
