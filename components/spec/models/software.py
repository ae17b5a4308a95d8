"""The settings that say what else runs in a cluster, and where its software comes from."""

from pydantic import Field

from . import fields
from .fields import Settings


class AddonSpec(Settings):
    enabled: fields.Switch = Field(default=False, description="Install it.")


class AddonsSpec(Settings):
    cloud_controller: AddonSpec = Field(
        default=AddonSpec(), description="AWS's cloud controller manager, for Services of type LoadBalancer."
    )
    ebs_csi: AddonSpec = Field(default=AddonSpec(), description="The EBS driver and a default storage class.")
    cluster_autoscaler: AddonSpec = Field(
        default=AddonSpec(), description="Sizes node groups between minSize and maxSize."
    )
    metrics_server: AddonSpec = Field(
        default=AddonSpec(), description="Serves `kubectl top` and pod scaling."
    )


class MirrorsSpec(Settings):
    files: fields.MirrorUrl = Field(
        default=None, description="https://HOST/PATH is fetched as <this>/HOST/PATH."
    )
    packages: fields.MirrorUrl = Field(default=None, description="A mirror of Debian's archive.")
    security_packages: fields.MirrorUrl = Field(
        default=None, description="A mirror of Debian's security archive. Unset: <packages>-security."
    )
    images: fields.Registry = Field(
        default=None, description="A registry, with an optional path, in place of each image's own."
    )
    certificate_authority: fields.Authority = Field(
        default=None, description="PEM certificates that machines trust, beside the public ones."
    )
