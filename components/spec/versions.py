"""Looks up what each supported Kubernetes release has: its images, flags, gates and kubelet fields."""

from typing import Any, NamedTuple

from .models.cluster import ClusterSpec
from .tables import table


class Release(NamedTuple):
    minor: int
    pause_image: str
    coredns_image: str

    def __str__(self) -> str:
        return f"Kubernetes 1.{self.minor}"

    def facts(self, name: str) -> dict[str, Any]:
        """Return this release's part of a table in data/."""
        found: dict[str, Any] = table(name)[str(self.minor)]
        return found


def release(version: str) -> Release:
    minor = version.split(".")[1]
    images = table("releases")[minor]
    return Release(int(minor), images["pause"], images["coredns"])


def releases() -> list[Release]:
    return [release(f"1.{minor}") for minor in table("releases")]


def component_gates(spec: ClusterSpec, component: str) -> dict[str, bool]:
    """Return the cluster's feature gates, overridden by the component's own."""
    own = {
        "kube-apiserver": spec.kube_api_server.feature_gates,
        "kube-controller-manager": spec.kube_controller_manager.feature_gates,
        "kube-scheduler": spec.kube_scheduler.feature_gates,
        "kube-proxy": spec.kube_proxy.feature_gates,
    }[component]
    return dict(sorted((spec.feature_gates | own).items()))


def why_missing(having: list[Release], current: Release) -> str:
    """Return the end of a message that says when something that `current` lacks was added or removed."""
    if having[0].minor > current.minor:
        return f"is not in {current}; it came with 1.{having[0].minor}"
    return f"was removed after 1.{having[-1].minor}, so {current} doesn't have it"
