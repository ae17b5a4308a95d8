"""The settings that say what else runs in a cluster, and where its software comes from."""

from . import fields
from .effects import Scope, in_place, replaces, restarts, section, setting
from .fields import Settings

_UPDATES_ADDON = in_place("The add-on's pods are replaced.")


class AddonSpec(Settings):
    enabled: fields.Switch = setting(
        "Install the add-on.", in_place("The add-on is installed or removed."), default=False
    )
    version: fields.Release = setting(
        "The version of its main program. Unset: pinned for each Kubernetes version.",
        _UPDATES_ADDON,
        default=None,
    )
    extra_args: fields.Flags = setting(
        "Flags of that program, by name without dashes. They override Keelson's.", _UPDATES_ADDON, default={}
    )
    resources: fields.Resources = setting(
        "Its requests and limits, merged over Keelson's.", _UPDATES_ADDON, default={}
    )

    def uses(self, name: str) -> bool:
        return self.enabled


class AddonsSpec(Settings):
    cloud_controller: AddonSpec = section(
        AddonSpec, "AWS's cloud controller manager, for Services of type LoadBalancer."
    )
    ebs_csi: AddonSpec = section(AddonSpec, "The EBS driver and a default storage class.")
    cluster_autoscaler: AddonSpec = section(AddonSpec, "Sizes node groups between minSize and maxSize.")
    metrics_server: AddonSpec = section(AddonSpec, "Serves `kubectl top` and pod scaling.")
    network_policy: AddonSpec = section(AddonSpec, "Enforces NetworkPolicy with the vpc plugin.")


class MirrorsSpec(Settings):
    keep_in_bucket: fields.Switch = setting(
        "Have the masters keep what machines download in the cluster's bucket, and machines boot from there.",
        in_place("New machines boot from the bucket, or stop doing so."),
        default=False,
    )
    files: fields.MirrorUrl = setting(
        "https://HOST/PATH is fetched as <this>/HOST/PATH.", restarts(Scope.ALL), default=None
    )
    packages: fields.MirrorUrl = setting("A mirror of Debian's archive.", replaces(Scope.ALL), default=None)
    security_packages: fields.MirrorUrl = setting(
        "A mirror of Debian's security archive. Unset: <packages>-security.",
        replaces(Scope.ALL),
        default=None,
    )
    images: fields.Registry = setting(
        "A registry, with an optional path, in place of each image's own.",
        replaces(Scope.NODES),
        default=None,
    )
    certificate_authority: fields.Authority = setting(
        "PEM certificates that machines trust, beside the public ones.", replaces(Scope.ALL), default=None
    )
