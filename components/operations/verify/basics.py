"""The checks that hold for every cluster: logs, the pod network, Services, DNS, the way out and metadata."""

from collections.abc import Callable
from urllib.parse import urlsplit

from ...protocol.kube_api import ApiFailure
from ...render.names import Names
from ...spec.models.cluster import ClusterSpec
from ..batches import in_parallel
from .probes import PORT, Probe, Workspace, until_none
from .results import Result, Verdict, judged

SERVICE_SECONDS = 30  # kube-proxy and DNS take a moment to learn of a Service
# It sends its first argument to a host and port, and waits for the answer.
TALK = '(printf "$1"; sleep 2) | timeout 6 nc "$2" "$3"'
TOKEN_REQUEST = r"PUT /latest/api/token HTTP/1.0\r\nX-aws-ec2-metadata-token-ttl-seconds: 1\r\n\r\n"
PLAIN_REQUEST = r"GET /latest/meta-data/instance-id HTTP/1.0\r\n\r\n"


def logs(space: Workspace, probes: list[Probe]) -> Result:
    def fault(probe: Probe) -> str | None:
        try:
            text = space.api.send("GET", f"{space.path}/pods/{probe.name}/log", seconds=5)
        except ApiFailure as failure:
            return f"{probe}: {failure}"
        return None if probe.name in text else f"{probe}: the log lacks what the pod wrote"

    return _for_each(probes, fault, "read")


def pod_network(space: Workspace, sources: list[Probe], targets: list[Probe]) -> dict[str, Result]:
    def answers(source: Probe) -> set[str]:
        addresses = [f"{target.address}:{PORT}" for target in targets]
        found = space.fetch(source, *addresses)
        return found if len(found) == len(targets) else found | space.fetch(source, *addresses)

    reached = dict(zip(map(str, sources), in_parallel(answers, sources), strict=True))
    pairs = [(source, target) for source in sources for target in targets if source is not target]

    def judge(chosen: list[tuple[Probe, Probe]], alone: str) -> Result:
        if not chosen:
            return Result(Verdict.NOT_APPLICABLE, f"the pods are all {alone}")
        faults = [
            f"{one} can't reach {other}" for one, other in chosen if other.name not in reached[str(one)]
        ]
        return judged(faults, f"{len(chosen)} connections")

    return {
        "pods across nodes": judge(pairs, "on one node"),
        "pods across zones": judge([pair for pair in pairs if pair[0].zone != pair[1].zone], "in one zone"),
    }


def service(space: Workspace, probes: list[Probe], address: str) -> Result:
    def fault(probe: Probe) -> str | None:
        return None if space.fetch(probe, address) else f"{probe} can't reach {address}"

    return _for_each(probes, lambda probe: until_none(lambda: fault(probe), SERVICE_SECONDS), "reached")


def dns(space: Workspace, probes: list[Probe], name: str, address: str) -> Result:
    def fault(probe: Probe) -> str | None:
        answer = space.run(probe, "timeout", "10", "nslookup", "-type=a", f"{name}.").output
        return None if address in answer.split() else f"{probe} can't look up {name}"

    return _for_each(
        probes, lambda probe: until_none(lambda: fault(probe), SERVICE_SECONDS), "a Service's name found"
    )


def usual_way_out(spec: ClusterSpec, names: Names) -> tuple[str, int]:
    """Return the host and port that pods must reach. Behind a proxy, they may reach nothing else."""
    proxy = urlsplit(spec.egress_proxy.url or "")
    if proxy.hostname:
        return proxy.hostname, proxy.port or (443 if proxy.scheme == "https" else 80)
    return f"sts.{names.region}.{names.dns_suffix}", 443


def way_out(space: Workspace, probes: list[Probe], host: str, port: int) -> Result:
    # The dot keeps a name from the pod's search domains, but would spoil an address.
    target = host if host.replace(".", "").isdigit() else f"{host}."

    def fault(probe: Probe) -> str | None:
        ended = space.run(probe, "nc", "-w", "10", target, str(port), "-e", "true")
        return None if ended.is_success else f"{probe} can't reach {host}:{port} ({ended.output.strip()})"

    return _for_each(probes, fault, f"{host}:{port} reached")


def no_node_credentials(
    space: Workspace, probes: list[Probe], endpoint_of: Callable[[Probe], str | None]
) -> Result:
    """Ask for instance metadata where each node's own agent does. No credentials are asked for."""
    endpoints = {probe.name: urlsplit(endpoint_of(probe) or "") for probe in probes}

    def is_answered(probe: Probe, request: str, host: str, port: int) -> bool:
        return (
            " 200 "
            in space.run(probe, "sh", "-c", TALK, "sh", request, host, str(port)).output.partition("\n")[0]
        )

    def fault(probe: Probe) -> str | None:
        if not is_answered(probe, r"GET / HTTP/1.0\r\n\r\n", probe.address, PORT):
            return f"{probe}: the image's nc can't even ask the pod itself"
        host, port = str(endpoints[probe.name].hostname), endpoints[probe.name].port or 80
        is_open = any(is_answered(probe, request, host, port) for request in (TOKEN_REQUEST, PLAIN_REQUEST))
        return f"a pod on {probe} can read instance metadata" if is_open else None

    known = [probe for probe in probes if endpoints[probe.name].hostname]
    result = _for_each(known, fault, "instance metadata is closed")
    if result.verdict is Verdict.PASSED and len(known) < len(probes):
        return Result(Verdict.NOT_TRIED, "not every node has said where its metadata is. Run `pulumi up`")
    return result


def _for_each(probes: list[Probe], fault: Callable[[Probe], str | None], success: str) -> Result:
    return judged(list(filter(None, in_parallel(fault, probes))), f"{success}, on {len(probes)} nodes")
