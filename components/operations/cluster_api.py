"""A client of the cluster's Kubernetes API that keeps working while API servers are replaced."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..protocol import nodes
from ..protocol.instances import Instance
from ..protocol.kube_api import Api, ApiFailure
from .plan import Credentials, Plan
from .remote_api import RemoteApi

NODES = "/api/v1/nodes"
PAGE_SIZE = 500
FEW_NODES = 20  # for more, listing all Nodes is quicker than asking for each
RETRY_SECONDS = 60
TOO_MANY_REQUESTS = 429

Node = dict[str, Any]


class ClusterApi:
    def __init__(self, servers: list[Api]) -> None:
        self._servers = servers
        self._naming: dict[str, int] = {}  # by group: which kind of name its Nodes had last time

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        tolerate: tuple[int, ...] = (),
        seconds: float = RETRY_SECONDS,
    ) -> Any:
        """Try each address, and retry for up to `seconds`: a load balancer is slow to drop a dead target."""
        deadline, pause = time.monotonic() + seconds, 1.0
        while True:
            for server in self._servers:
                try:
                    answer = server.send(method, path, body, tolerate)
                except ApiFailure as failure:
                    last = failure
                    if failure.code == TOO_MANY_REQUESTS:
                        pause = min(2 * pause, 8)
                        break
                    if failure.code is not None and failure.code < 500:
                        raise
                else:
                    self._servers = [server, *(other for other in self._servers if other is not server)]
                    return answer
            if time.monotonic() >= deadline:
                raise last
            time.sleep(pause)

    def each(
        self, path: str, query: str = "", seconds: float = RETRY_SECONDS, page_size: int = PAGE_SIZE
    ) -> Iterator[dict[str, Any]]:
        """Yield the items of a list, fetching one page at a time."""
        cursor = ""
        while True:
            page = self.send("GET", f"{path}?limit={page_size}&continue={cursor}&{query}", seconds=seconds)
            yield from page["items"]
            if not (cursor := page["metadata"].get("continue")):
                return

    def items(self, path: str, query: str = "", seconds: float = RETRY_SECONDS) -> list[dict[str, Any]]:
        return list(self.each(path, query, seconds))

    def nodes(self, seconds: float = RETRY_SECONDS) -> dict[str | None, Node]:
        """Return every Node, by instance id."""
        return {nodes.instance_id(node): node for node in self.each(NODES, seconds=seconds)}

    def nodes_of(self, machines: list[Instance], seconds: float = RETRY_SECONDS) -> dict[str, Node]:
        """Return the Nodes of these machines, by instance id. Machines without one are left out."""
        if len(machines) > FEW_NODES:
            every = self.nodes(seconds)
            return {machine.id: every[machine.id] for machine in machines if machine.id in every}
        return {machine.id: node for machine in machines if (node := self._node_of(machine, seconds))}

    def _node_of(self, machine: Instance, seconds: float) -> Node | None:
        names = [machine.address, machine.id, machine.private_dns_name]
        likeliest = names[self._naming.get(machine.group, 0)]
        for name in filter(None, dict.fromkeys([likeliest, *names])):
            node: Node | None = self.send("GET", f"{NODES}/{name}", tolerate=(404,), seconds=seconds)
            if node and nodes.instance_id(node) == machine.id:
                self._naming[machine.group] = names.index(name)
                return node
        return None

    def ring(self, worker: Instance) -> None:
        """Make a worker's agent look for requests."""
        for node in self.nodes_of([worker]).values():
            self.send("PATCH", f"{NODES}/{node['metadata']['name']}", nodes.ring_patch(), tolerate=(404,))

    def problem(self) -> str | None:
        """Return why the API is not ready, or None if it is."""
        try:
            self.send("GET", "/readyz", seconds=0)
        except ApiFailure as failure:
            return str(failure)
        return None


def log_in(credentials: Credentials, folder: Path) -> tuple[Path, Path]:
    """Have the client whose folder this is use these credentials from its next request on."""
    authority, client = folder / "ca.pem", folder / "client.pem"
    authority.write_text(credentials.authority)
    client.write_text(credentials.certificate + credentials.key)
    return authority, client


def connect(plan: Plan, folder: Path) -> ClusterApi:
    """Return a client for the plan's API. Its credentials go in `folder`, since Python's TLS needs files."""
    authority, client = log_in(plan.credentials, folder)
    return ClusterApi(
        [RemoteApi(url, (str(client), str(client)), authority=authority) for url in plan.api_urls]
    )
