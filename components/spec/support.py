"""Says what in a stack has a newer version, or nears the end of its support, by this release's tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from .checks.versions import DEBIANS_CONTAINERD, NEWEST_CONTAINERD, numbers
from .models.cluster import ClusterSpec
from .tables import table

NEAR = timedelta(days=90)
# From Kubernetes' release schedule, and containerd's RELEASES.md.
KUBERNETES_ENDS = {
    32: date(2026, 2, 28),
    33: date(2026, 6, 28),
    34: date(2026, 10, 27),
    35: date(2027, 2, 28),
    36: date(2027, 6, 28),
}
CONTAINERD_ENDS = {
    "1.7": date(2026, 9, 30),
    "2.1": date(2026, 7, 3),
    "2.2": date(2026, 11, 6),
    "2.3": date(2028, 4, 30),
}


@dataclass(frozen=True)
class Update:
    path: str
    current: str
    newer: str | None  # None if this release of Keelson knows of nothing to move to
    why: str

    @property
    def command(self) -> str | None:
        return self.newer and f"pulumi config set {'--path ' * ('.' in self.path)}{self.path} {self.newer}"


def _ending(name: str, end: date, today: date) -> str | None:
    if end - today > NEAR:
        return None
    return f"{name}'s support {'ended' if end < today else 'ends'} in {end:%B %Y}"


def kubernetes_updates(spec: ClusterSpec, today: date) -> Iterator[Update]:
    _, minor, patch = numbers(spec.kubernetes_version)
    newest = {int(known): f"1.{known}.{last}" for known, last in table("patches").items()}
    if patch < numbers(newest[minor])[2]:
        yield Update("kubernetesVersion", spec.kubernetes_version, newest[minor], "a newer patch")
    if why := _ending(f"1.{minor}", KUBERNETES_ENDS[minor], today):
        yield Update("kubernetesVersion", spec.kubernetes_version, newest.get(minor + 1), why)


def containerd_updates(spec: ClusterSpec, today: date) -> Iterator[Update]:
    version = spec.containerd_version or DEBIANS_CONTAINERD
    major, line, patch = numbers(version)
    if major == 2 and patch < NEWEST_CONTAINERD.get(line, 0):
        yield Update("containerdVersion", version, f"2.{line}.{NEWEST_CONTAINERD[line]}", "a newer patch")
    end, last = CONTAINERD_ENDS.get(f"{major}.{line}"), max(NEWEST_CONTAINERD)
    if why := end and _ending(f"{major}.{line}", end, today):
        yield Update(
            "containerdVersion", version, f"2.{last}.{NEWEST_CONTAINERD[last]}" if line != last else None, why
        )
