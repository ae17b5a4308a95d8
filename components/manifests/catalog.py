"""Lists the objects and add-ons that a cluster gets."""

from ..render.names import Names
from ..spec.models.cluster import ClusterSpec
from . import access, autoscaler, cloud_controller, coredns, ebs_csi, kube_proxy, metrics_server
from .addon import Addon, Site
from .objects import Object, path_of


def cluster_objects(spec: ClusterSpec) -> list[Object]:
    """Return the objects that every cluster has: RBAC, kube-proxy and CoreDNS."""
    return [*access.objects(spec), *kube_proxy.objects(spec), *coredns.objects(spec)]


def addons(spec: ClusterSpec) -> list[Addon]:
    return [addon for addon, is_enabled in _offered(spec) if is_enabled]


def unwanted_paths(spec: ClusterSpec, names: Names) -> list[str]:
    """Return the API paths of the objects that another config could have, and this one doesn't."""
    site = Site(spec, names, "")
    found = [one for addon, is_enabled in _offered(spec) if not is_enabled for one in addon.objects(site)]
    found += [] if spec.access.oidc.admin_groups else [access.oidc_admins()]
    return list(map(path_of, found))


def _offered(spec: ClusterSpec) -> list[tuple[Addon, bool]]:
    offered = [
        (spec.addons.cloud_controller, cloud_controller.ADDON),
        (spec.addons.ebs_csi, ebs_csi.ADDON),
        (spec.addons.cluster_autoscaler, autoscaler.ADDON),
        (spec.addons.metrics_server, metrics_server.ADDON),
    ]
    return [(addon, settings.enabled) for settings, addon in offered]
