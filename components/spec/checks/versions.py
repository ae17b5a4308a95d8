"""Warns of versions of Kubernetes and containerd that have known faults, or that Keelson doesn't know."""

from ..findings import Report, listed
from ..models.cluster import ClusterSpec
from ..tables import table
from ..versions import release

DEBIANS_CONTAINERD = "1.7.24"
NEWEST_CONTAINERD = {1: 9, 2: 7, 3: 4}  # the patch, by the minor of version 2
# By Kubernetes' minor, the first release of each line that containerd's RELEASES.md recommends.
CONTAINERD_FOR = {
    32: ("1.7.24", "2.1.0"),
    33: ("1.7.24", "2.1.0"),
    34: ("1.7.28", "2.1.3"),
    35: ("1.7.28", "2.1.5"),
    36: ("2.2.0",),
}
# By minor, the first patch whose kube-proxy can read what Debian 13's nft writes (kubernetes#136786).
READS_DEBIANS_SETS = {33: 11, 34: 7, 35: 4, 36: 0}


def check_versions(spec: ClusterSpec, report: Report) -> None:
    minor, patch = release(spec.kubernetes_version).minor, numbers(spec.kubernetes_version)[2]
    newest = table("patches")[str(minor)]
    if patch > newest:
        _warn_unknown("kubernetesVersion", f"1.{minor}.{newest}", report)
    elif patch < READS_DEBIANS_SETS.get(minor, patch + 1):
        fix = (
            f"use 1.{minor}.{newest}" if minor in READS_DEBIANS_SETS else f"1.{minor} has no fix, so add none"
        )
        fault = "its kube-proxy crashes on a node that has an nftables set of your own (kubernetes#136786)"
        report.warn("kubernetesVersion", f"{fault}; {fix}")
    _check_containerd(spec, minor, report)


def _check_containerd(spec: ClusterSpec, minor: int, report: Report) -> None:
    version = spec.containerd_version or DEBIANS_CONTAINERD
    major, line, patch = running = numbers(version)
    known = [f"2.{each}.{newest}" for each, newest in NEWEST_CONTAINERD.items()]
    if not any(first[0] == major and first <= running for first in map(numbers, CONTAINERD_FOR[minor])):
        least = CONTAINERD_FOR[minor][-1]
        subject = version if spec.containerd_version else f"is unset, so nodes run Debian's {version}, which"
        choices = listed(each for each in known if numbers(each) >= numbers(least))
        message = f"{subject} is older than containerd recommends for Kubernetes 1.{minor}; set {choices}"
        report.warn("containerdVersion", message)
    elif major == 2 and patch > NEWEST_CONTAINERD.get(line, -1):
        _warn_unknown("containerdVersion", known[min(line, len(known)) - 1], report)


def _warn_unknown(path: str, newest: str, report: Report) -> None:
    report.warn(
        path, f"the newest patch that Keelson knows is {newest}; machines boot only if this one exists"
    )


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
