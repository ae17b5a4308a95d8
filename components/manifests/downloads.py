"""What the objects in a cluster pull, by the names that it has before any mirror."""

from ..spec.models.cluster import ClusterSpec
from . import coredns, kube_proxy, plugins
from .catalog import addons
from .versions import pinned


def images(spec: ClusterSpec) -> list[str]:
    programs = [program for addon in addons(spec) for program in addon.programs]
    return [
        kube_proxy.image(spec),
        coredns.image(spec),
        *(image for release in plugins.releases(spec) for image in release.images),
        *(pinned(spec, program) for program in programs),
    ]


def charts(spec: ClusterSpec) -> list[str]:
    """These are fetched where Pulumi runs, not by machines."""
    return [release.chart for release in plugins.releases(spec)]
