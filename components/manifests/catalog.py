"""Lists the objects and add-ons that a cluster gets."""

from ..render.names import Names
from ..spec.models.cluster import ClusterSpec
from . import (
    access,
    autoscaler,
    cloud_controller,
    coredns,
    ebs_csi,
    kube_proxy,
    metrics_server,
    network_policy,
)
from .addon import Addon, Site
from .objects import Object, path_of
from .versions import addon_settings
from .workloads import resources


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
    settings = addon_settings(spec)
    every = (
        cloud_controller.ADDON,
        ebs_csi.ADDON,
        autoscaler.ADDON,
        metrics_server.ADDON,
        network_policy.ADDON,
    )
    return [(addon, settings[addon.programs[0]].enabled) for addon in every]


def addon_objects(addon: Addon, site: Site) -> list[Object]:
    """Return an add-on's objects, with the stack's flags and resources in its main program's container."""
    settings, found = addon_settings(site.spec)[addon.programs[0]], addon.objects(site)
    (workload,) = (
        one for one in found if one["apiVersion"] == "apps/v1" and one["metadata"]["name"] == addon.account
    )
    main = workload["spec"]["template"]["spec"]["containers"][0]
    kept = [word for word in main["args"] if word.lstrip("-").partition("=")[0] not in settings.extra_args]
    # Kubernetes would expand $(NAME) in an argument.
    own = [f"--{flag}={value.replace('$', '$$')}" for flag, value in sorted(settings.extra_args.items())]
    main |= {"args": [*kept, *own], "resources": resources(main["resources"], settings.resources)}
    return found
