"""Waits for machines, the API and cluster DNS to be up, and reports what each is doing meanwhile."""

import math
import re
import time
from collections.abc import Callable, Mapping
from functools import partial

from ..protocol import nodes, requests
from ..protocol.instances import Instance
from ..protocol.kube_api import ApiFailure
from ..spec.topology import Role
from . import drain
from .cluster_api import ClusterApi
from .connection import ClusterConnection
from .errors import OperationFailed
from .fleet import GROUPS_PER_CALL, MEMBER_STATES, GroupState
from .plan import Plan
from .standings import Standings
from .waiting import Pending, wait_until

LAUNCH_QUERY_SECONDS = (
    10  # Auto Scaling's API has a low rate limit, so it is seldom asked why a launch is late
)


class ClusterMonitor:
    def __init__(self, connection: ClusterConnection, plan: Plan, api: ClusterApi) -> None:
        self.connection = connection
        self.plan = plan
        self.api = api
        self.standings = Standings(connection, plan)
        self._booted: set[str] = set()
        self._launch_problems: dict[str, tuple[float, str | None]] = {}

    def outdated(self, state: GroupState) -> list[Instance]:
        return self.standings.outdated(state.machines)

    def forget(self, machine: Instance) -> None:
        """Look at the machine afresh from now on, since it is about to change."""
        self._booted.discard(machine.id)
        self.standings.forget(machine)

    def wait_for_all(self) -> dict[str, GroupState]:
        """Wait until each group has as many machines up as its lowest desired size during the wait.

        A busy autoscaler always has some machine booting, so what it adds meanwhile isn't waited for.
        """
        states: dict[str, GroupState] = {}
        wanted: dict[str, int] = {}
        waiting = list(self.plan.groups)

        def probe() -> dict[str, Pending]:
            now = self.connection.fleet.states(waiting)
            states.update(now)
            pending = self.pending([machine for state in now.values() for machine in state.machines])
            found = {name: Pending("has no auto-scaling group") for name in waiting if name not in now}
            waiting[:], counts = found, {}
            for name, state in now.items():
                wanted[name] = min(wanted.get(name, state.size.desired), state.size.desired)
                down = {key: pending[key] for key in map(str, state.machines) if key in pending}
                if len(state.machines) - len(down) < wanted[name]:
                    waiting.append(name)
                    counts[name] = (len(state.machines), wanted[name])
                    found |= down
            return self.unlaunched(counts) | found

        pause = math.ceil(len(waiting) / GROUPS_PER_CALL)  # a second for each call to Auto Scaling
        wait_until("every machine to be up", probe, self.plan.boot_seconds, self.connection.say, pause)
        return states

    def wait_until_gone(self, machines: list[Instance]) -> None:
        """Wait until these control-plane machines have terminated, and delete their Nodes."""

        def probe() -> dict[str, Pending]:
            return {str(m): Pending("terminating") for m in self.connection.control_plane() if m in machines}

        self.wait("machines to terminate", probe)
        drain.delete_nodes(self.api, machines)

    def release(self, machines: list[Instance]) -> None:
        """Complete the lifecycle hook for drained, terminating workers, whose agents may be dead."""
        left = list(machines)

        def probe() -> dict[str, Pending]:
            states = self.connection.fleet.states({machine.group for machine in left})
            lifecycles = {key: now for state in states.values() for key, now in state.lifecycles.items()}
            for machine in left:
                if lifecycles.get(machine.id) == "Terminating:Wait":
                    self.connection.fleet.complete_drain(machine)
            left[:] = [machine for machine in left if _is_before_hook(lifecycles.get(machine.id, ""))]
            return {str(machine): Pending("terminating") for machine in left}

        self.wait("machines to terminate", probe)
        drain.delete_nodes(self.api, machines)

    def wait_for_api(self, seconds: float) -> None:
        def probe() -> dict[str, Pending]:
            problem = self.api.problem()
            return {"the API": Pending(problem, self._path_advice)} if problem else {}

        wait_until("the API to answer this computer", probe, seconds, self.connection.say)

    def wait_for_pod_network(self) -> None:
        """Wait until kube-proxy and CoreDNS are rolled out, and a master can look up a Service."""
        if not self.plan.has_pod_network:
            return
        self.wait("kube-proxy and CoreDNS", partial(self._system_pods, {}))
        name = f"kubernetes.default.svc.{self.plan.cluster_domain}."

        def probe() -> dict[str, Pending]:
            try:
                self.connection.agents.ask(
                    self.any_ready_master(), requests.Resolve(name, self.plan.cluster_dns)
                )
            except OperationFailed as failure:
                return {"cluster DNS": Pending("no answer yet", partial(list, [str(failure)]))}
            return {}

        self.wait(f"cluster DNS to answer for {name}", probe)

    def any_ready_master(self) -> Instance:
        for machine in self.connection.control_plane():
            is_up = machine.role == Role.MASTER and machine.id in self._booted
            if is_up and not self.standings.outdated([machine]):
                return machine
        raise OperationFailed("No master is up.")

    def wait(self, what: str, probe: Callable[[], Mapping[str, Pending]]) -> None:
        wait_until(what, probe, self.plan.boot_seconds, self.connection.say)

    def pending(self, machines: list[Instance]) -> dict[str, Pending]:
        """Return why each machine isn't up. One is up once it has booted and its Node is Ready."""
        booting = [machine for machine in machines if machine.id not in self._booted]
        found = self.connection.booting(booting)
        self._booted.update(machine.id for machine in booting if str(machine) not in found)
        return found | self.unready([machine for machine in machines if machine.id in self._booted])

    def unready(self, machines: list[Instance]) -> dict[str, Pending]:
        """Return why each of these booted machines has no Ready Node. etcd hosts need none."""
        if not (machines := [machine for machine in machines if not machine.role.startswith("etcd")]):
            return {}
        try:
            registered = self.api.nodes_of(machines, seconds=0)
        except ApiFailure as failure:
            return dict.fromkeys(
                map(str, machines), Pending(str(failure), self._path_advice, is_unknown=True)
            )
        found = {}
        for machine in machines:
            node = registered.get(machine.id)
            if node is None:
                found[str(machine)] = Pending("its Node is missing")
            elif self.plan.has_pod_network and not nodes.is_ready(node):
                said = [
                    c.get("message", "") for c in node["status"].get("conditions", []) if c["type"] == "Ready"
                ]
                found[str(machine)] = Pending("its Node is not Ready", partial(list, said))
        return found

    def unlaunched(self, counts: Mapping[str, tuple[int, int]]) -> dict[str, Pending]:
        """Return an entry for each group that lacks machines. `counts` gives (present, wanted) by group.

        Each call asks AWS for the reason for one group at most.
        """
        short, now = [group for group, (have, want) in counts.items() if have < want], time.monotonic()
        for group in counts.keys() - short:
            self._launch_problems.pop(group, None)
        asked = {group: self._launch_problems.setdefault(group, (now, None))[0] for group in short}
        if short and now - asked[oldest := min(short, key=asked.__getitem__)] > LAUNCH_QUERY_SECONDS:
            self._launch_problems[oldest] = (now, self.connection.fleet.launch_problem(oldest))
        found = {}
        for group in short:
            (have, want), problem = counts[group], self._launch_problems[group][1]
            state = f"can't launch: {problem}" if problem else f"launching {want - have} of {want}"
            if problem and re.search(r"Interface: .* in use", problem):  # the group tries again by itself
                state = "waiting for its last machine to let go of the network interface"
            found[group] = Pending(state)
        return found

    def _system_pods(self, fewest: dict[str, int]) -> dict[str, Pending]:
        """Report on kube-proxy and CoreDNS. `fewest` keeps their lowest counts, to ignore nodes that join."""
        found = {}
        for path, label in (("daemonsets/kube-proxy", "kube-proxy"), ("deployments/coredns", "kube-dns")):
            workload = self.api.send("GET", f"/apis/apps/v1/namespaces/kube-system/{path}")
            status = workload["status"]
            wanted = workload["spec"].get("replicas", status.get("desiredNumberScheduled", 0))
            updated = status.get("updatedReplicas", status.get("updatedNumberScheduled", 0))
            available = status.get("availableReplicas", status.get("numberAvailable", 0))
            seen = status.get("observedGeneration") == workload["metadata"]["generation"]
            if seen:
                wanted = fewest[label] = min(fewest.get(label, wanted), wanted)
            if not seen or min(updated, available) < wanted:
                state = f"{min(updated, available)} of {wanted} ready"
                found[workload["metadata"]["name"]] = Pending(state, partial(self._pod_problems, label))
        return found

    def _pod_problems(self, label: str) -> list[str]:
        lines = []
        for pod in self.api.items("/api/v1/namespaces/kube-system/pods", f"labelSelector=k8s-app%3D{label}"):
            status = pod["status"]
            states = [c["state"].get("waiting", {}) for c in status.get("containerStatuses", [])]
            said = [
                found["message"] for found in [*states, *status.get("conditions", [])] if found.get("message")
            ]
            lines += [f"{pod['metadata']['name']}: {message}" for message in said[:1]]
        return lines[:10]

    def _path_advice(self) -> list[str]:
        return [
            f"This computer needs a path to {', '.join(self.plan.api_urls)}: its address must be in "
            "api.allowedCidrs, and an API inside the VPC needs a VPN or the like."
        ]


def _is_before_hook(lifecycle: str) -> bool:
    return lifecycle == "Terminating" or lifecycle.startswith(MEMBER_STATES)
