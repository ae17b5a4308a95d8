"""Lists the images and charts of the in-cluster objects, by their upstream names and not a mirror's."""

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
    """Return the Helm charts' URLs. The computer that runs Pulumi fetches them, not the machines."""
    return [release.chart for release in plugins.releases(spec)]
