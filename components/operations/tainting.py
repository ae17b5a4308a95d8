"""Gives Nodes a new NoExecute taint one at a time, once the pods that it would delete have been evicted."""

from functools import partial
from typing import Any

from ..protocol import nodes
from ..protocol.instances import Instance
from . import drain, marks
from .cluster_api import Node
from .errors import OperationFailed
from .monitor import ClusterMonitor
from .progress import Progress


def spread_evicting_taints(monitor: ClusterMonitor, group: str, machines: list[Instance]) -> None:
    api, plan, say = monitor.api, monitor.plan, monitor.connection.say
    wanted = [taint for taint in plan.groups[group].taints if nodes.evicts(taint)]
    found = api.nodes_of(machines) if wanted else {}
    due, progress = [m for m in machines if m.id in found and _lacking(found[m.id], wanted)], Progress()
    for done, machine in enumerate(due):
        say(f"{plan.groups[group].pool}: tainting {machine.id}. {progress.text(len(due) - done)}")
        for node in api.nodes_of([machine]).values():
            taints = _lacking(node, wanted)
            marks.CORDON.put(api, [node])
            try:
                drain.empty(api, [node], plan.drain_seconds, say, partial(_outlasts, taints))
                for taint in taints:
                    marks.Taint(**taint).put(api, api.nodes_of([machine]).values())
            except OperationFailed as failure:
                advice = "The other nodes keep their pods. Make room for these, or remove the taint."
                raise OperationFailed(f"{failure}\n{advice}") from None
            finally:
                marks.CORDON.lift(api, api.nodes_of([machine]).values())


def _lacking(node: Node, taints: list[dict[str, str]]) -> list[dict[str, str]]:
    return [taint for taint in taints if not nodes.has_taint(node, taint)]


def _outlasts(taints: list[dict[str, str]], pod: dict[str, Any]) -> bool:
    """True if the pod tolerates every taint with no time limit."""

    def covers(toleration: dict[str, Any], taint: dict[str, str]) -> bool:
        has_value = toleration.get("operator") == "Exists" or toleration.get("value", "") == taint["value"]
        return has_value and all(toleration.get(key) in (None, "", taint[key]) for key in ("key", "effect"))

    # Kubernetes goes by the first toleration that matches.
    first = [
        next((one for one in pod["spec"].get("tolerations", []) if covers(one, t)), None) for t in taints
    ]
    return all(toleration and "tolerationSeconds" not in toleration for toleration in first)
