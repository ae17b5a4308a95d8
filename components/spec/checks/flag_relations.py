"""Checks the rules that relate a component's flags to each other. Each flag is already valid by itself."""

from ..findings import Report, join, listed
from ..flag_values import FALSE
from ..gates import Gates
from ..models.cluster import ClusterSpec
from ..readers import units

_TAKEN_PORTS = {6443: "the API's", 7443: "the API proxy's", 10250: "the kubelet's", 10256: "kube-proxy's"}
_ECDSA_CIPHER = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"


def _check_shared(path: str, flags: dict[str, str], gates: Gates, report: Report) -> None:
    elections = {"leader-elect": True, "coordinated-leadership": gates.enabled("CoordinatedLeaderElection")}
    for prefix, is_held in elections.items():
        defaults = {
            f"{prefix}-lease-duration": "15s",
            f"{prefix}-renew-deadline": "10s",
            f"{prefix}-retry-period": "2s",
        }
        timings = {flag: flags.get(flag, default) for flag, default in defaults.items()}
        lease, renew, retry = map(units.seconds, timings.values())
        # The API server checks the order of its timings even if it holds no election.
        if not (lease > renew > 1.2 * retry > 0 if is_held else lease > renew > retry):
            report.error(
                join(path, next(flag for flag in timings if flag in flags)),
                "the lease must outlast the renew deadline, which must be over 1.2 retry periods, "
                f"but they are {listed(timings.values(), 'and')}",
                [join(path, flag) for flag in timings],
            )
    longest = "service-account-max-token-expiration"
    if 0 < units.seconds(flags.get(longest, "")) < 3600:
        report.error(join(path, longest), "must be at least 1h")
    if (compaction := "etcd-compaction-interval") in flags and not units.seconds(flags[compaction]):
        report.warn(
            join(path, compaction), "zero turns the API server's compaction off, and etcd can fill up"
        )
    if flags.get("kube-api-burst") == "0" and float(flags.get("kube-api-qps", 1)) > 0:
        report.error(join(path, "kube-api-burst"), "must be at least 1, or no request could ever be sent")
    if flags.get("logging-format") == "json" and flags.get("vmodule"):
        report.error(join(path, "vmodule"), "works only with logging-format text")
    if flags.get("contention-profiling", "false") not in FALSE and flags.get("profiling", "false") in FALSE:
        message = "has no effect while profiling is off, which is Keelson's default; set profiling to true"
        report.warn(join(path, "contention-profiling"), message, [join(path, "profiling")])


def _check_api_server(path: str, flags: dict[str, str], report: Report) -> None:
    limits = ("max-requests-inflight", "max-mutating-requests-inflight")
    if (
        all(flags.get(limit) == "0" for limit in limits)
        and flags.get("enable-priority-and-fairness") not in FALSE
    ):
        message = f"with {limits[1]} at 0 too, priority and fairness has no seats to share out; raise one"
        report.error(join(path, limits[0]), message)
    for backend in ("log", "webhook"):
        sizes = {
            f"audit-{backend}-truncate-max-batch-size": 10 * 2**20,
            f"audit-{backend}-truncate-max-event-size": 100 * 2**10,
        }
        batch, event = (int(flags.get(flag, default)) for flag, default in sizes.items())
        if not batch >= event > 0:
            report.error(
                join(path, next(flag for flag in sizes if flag in flags)),
                f"a batch must hold an event of 1 byte or more, but their limits are {batch} and {event}",
                [join(path, flag) for flag in sizes],
            )
    ciphers = flags.get("tls-cipher-suites")
    if ciphers and _ECDSA_CIPHER not in ciphers.split(",") and flags.get("tls-min-version") != "VersionTLS13":
        why = "the API's certificate is ECDSA, so no client of TLS 1.2 could connect, nor the health check"
        report.error(join(path, "tls-cipher-suites"), f"must include {_ECDSA_CIPHER}: {why}")
    low, high = node_ports(flags)
    if covered := [f"{owner} {port}" for port, owner in _TAKEN_PORTS.items() if low <= port <= high]:
        message = f"covers {listed(covered, 'and')}, which a Service could then take over on every node"
        report.warn(join(path, "service-node-port-range"), f"{message}; begin above 10259")
    if (port := int(flags.get("kubernetes-service-node-port", 0))) and not low <= port <= high:
        using = [join(path, "service-node-port-range")]
        report.error(join(path, "kubernetes-service-node-port"), f"must be from {low} to {high}", using)


def node_ports(flags: dict[str, str]) -> tuple[int, int]:
    """Return the first and the last node port, given the API server's flags."""
    low, _, high = flags.get("service-node-port-range", "30000-32767").partition("-")
    return int(low), int(high)


def check_node_ports(spec: ClusterSpec, flags: dict[str, str], report: Report) -> None:
    low, high = node_ports(flags)
    if spec.access.node_port_cidrs and low <= max(_TAKEN_PORTS):
        message = f"would open ports {low} to {high}, where the machines' own programs listen"
        report.error("access.nodePortCidrs", f"{message}; begin service-node-port-range above 10259")


def check_relations(component: str, path: str, flags: dict[str, str], gates: Gates, report: Report) -> None:
    _check_shared(path, flags, gates, report)
    if component == "kube-apiserver":
        _check_api_server(path, flags, report)
