"""Lists the objects and add-ons that a cluster gets."""

from ..spec.models.cluster import ClusterSpec
from . import access, autoscaler, cloud_controller, coredns, ebs_csi, kube_proxy, metrics_server
from .addon import Addon
from .objects import Object


def cluster_objects(spec: ClusterSpec) -> list[Object]:
    """Return the objects that every cluster has: RBAC, kube-proxy and CoreDNS."""
    return [*access.objects(spec), *kube_proxy.objects(spec), *coredns.objects(spec)]


def addons(spec: ClusterSpec) -> list[Addon]:
    offered = [
        (spec.addons.cloud_controller, cloud_controller.ADDON),
        (spec.addons.ebs_csi, ebs_csi.ADDON),
        (spec.addons.cluster_autoscaler, autoscaler.ADDON),
        (spec.addons.metrics_server, metrics_server.ADDON),
    ]
    return [addon for settings, addon in offered if settings.enabled]
