"""Runs the checks of `keelson verify` in order. One that needs what has failed is reported as not tried."""

from collections.abc import Callable, Iterator
from functools import partial

from ...protocol import nodes
from ...spec.models.cluster import ClusterSpec
from ..batches import in_parallel
from ..cluster_api import Node
from ..connection import ClusterConnection
from ..errors import OPERATIONAL_ERRORS, OperationFailed
from . import addons, basics, policies
from .probes import PULL_FAILURES, START_SECONDS, Probe, Workspace, sample, until_none, why_waiting
from .results import Result, Verdict, judged

CLEAN_UP_SECONDS = 300
FROM_A_POD = (
    "pods across nodes",
    "pods across zones",
    "Services",
    "DNS",
    "the way out",
    "no node credentials",
)

Row = tuple[str, Result]


def verify(
    space: Workspace, spec: ClusterSpec, connection: ClusterConnection, outside: tuple[str, int]
) -> list[Row]:
    with space.opened():
        rows = list(_checks(space, spec, connection, outside))

    def left() -> str | None:
        return space.name if space.api.send("GET", space.path, tolerate=(404,)) else None

    faults = [f"the namespace {space.name} is still there after {CLEAN_UP_SECONDS} s"]
    return [
        *rows,
        ("clean-up", judged(faults if until_none(left, CLEAN_UP_SECONDS) else [], "nothing is left")),
    ]


def _checks(
    space: Workspace, spec: ClusterSpec, connection: ClusterConnection, outside: tuple[str, int]
) -> Iterator[Row]:
    every = space.api.items("/api/v1/nodes")
    started, probes = _start(space, sample(every))
    yield (
        "pods start",
        Result(
            started.verdict,
            f"{started.text}, of the cluster's {len(every)}"
            if started.verdict is Verdict.PASSED
            else started.text,
        ),
    )
    space.say("Trying logs, exec and the network")
    yield "logs", basics.logs(space, probes) if probes else Result(Verdict.NOT_TRIED, "no pod started")
    entered, usable = _enter(space, probes)
    yield "exec", entered
    later = addons.checks(space, spec, usable)
    if usable:
        yield from _from_pods(space, spec, connection, outside, usable, probes)
        if later:
            space.say(f"Trying {', '.join(later)}. This can take {addons.BALANCER_SECONDS // 60} minutes")
        yield from zip(later, in_parallel(_reported, later.values()), strict=True)
        if enforced := policies.enforcement(space, spec, usable):  # last, since it closes the namespace
            yield "NetworkPolicy", enforced
    else:
        yield from (
            (name, Result(Verdict.NOT_TRIED, "it needs exec in a pod")) for name in (*FROM_A_POD, *later)
        )
    if result := addons.roles(space, spec, connection):
        yield "pods' roles", result


def _start(space: Workspace, chosen: list[Node]) -> tuple[Result, list[Probe]]:
    space.say(f"Starting a pod on each of {len(chosen)} nodes, in the namespace {space.name}")
    by_name = {f"probe-{index}": node for index, node in enumerate(chosen)}
    for name, node in by_name.items():
        space.start_pod(name, node)

    def pods() -> dict[str, Node]:
        return {pod["metadata"]["name"]: pod for pod in space.api.items(f"{space.path}/pods")}

    until_none(lambda: next(filter(None, map(why_waiting, pods().values())), None), START_SECONDS)
    probes, faults = [], [] if chosen else ["no node is Ready and open to pods"]
    found = pods()
    for name, node in by_name.items():
        if reason := why_waiting(found[name]) if name in found else "its pod was deleted":
            advice = ". Name a busybox that it can pull with --image" if reason in PULL_FAILURES else ""
            faults.append(f"{node['metadata']['name']} after {START_SECONDS} s: {reason}{advice}")
        else:
            probes.append(Probe(name, found[name]["status"]["podIP"], node))
    return judged(faults, f"on {len(probes)} nodes"), probes


def _enter(space: Workspace, probes: list[Probe]) -> tuple[Result, list[Probe]]:
    """Try exec, and return the probes in which it works."""

    def fault(probe: Probe) -> str | None:
        try:
            return (
                None
                if space.run(probe, "echo", probe.name).output.strip() == probe.name
                else f"{probe}: no output"
            )
        except OperationFailed as error:
            return f"{probe}: {error}"

    if not probes:
        return Result(Verdict.NOT_TRIED, "no pod started"), []
    faults = in_parallel(fault, probes)
    usable = [probe for probe, found in zip(probes, faults, strict=True) if not found]
    return judged(list(filter(None, faults)), f"on {len(probes)} nodes"), usable


def _from_pods(
    space: Workspace,
    spec: ClusterSpec,
    connection: ClusterConnection,
    outside: tuple[str, int],
    usable: list[Probe],
    probes: list[Probe],
) -> Iterator[Row]:
    address = space.start_service("probes")["spec"]["clusterIP"]
    name = f"probes.{space.name}.svc.{spec.network.cluster_domain}"
    machines = {machine.id: machine for machine in connection.fleet.machines()}

    def metadata_endpoint(probe: Probe) -> str | None:
        machine = machines.get(nodes.instance_id(probe.node) or "")
        status = machine and connection.agents.status(machine)
        return status.metadata_endpoint if status else None

    yield from basics.pod_network(space, usable, probes).items()
    tries = {
        "Services": partial(basics.service, space, usable, address),
        "DNS": partial(basics.dns, space, usable, name, address),
        "the way out": partial(basics.way_out, space, usable, *outside),
        "no node credentials": partial(basics.no_node_credentials, space, usable, metadata_endpoint),
    }
    yield from ((subject, _reported(check)) for subject, check in tries.items())


def _reported(check: Callable[[], Result]) -> Result:
    """Run a check. An error in it fails that check, and not the others."""
    try:
        return check()
    except OPERATIONAL_ERRORS as error:
        return Result(Verdict.FAILED, str(error))
