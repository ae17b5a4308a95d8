"""Where a stack's images and packages come from."""

from ..spec.models.cluster import ClusterSpec


def mirrored(spec: ClusterSpec, image: str) -> str:
    """`image` names its registry, which the mirror takes the place of."""
    return f"{spec.mirrors.images}/{image.partition('/')[2]}" if spec.mirrors.images else image


def security_archive(spec: ClusterSpec) -> str | None:
    mirrors = spec.mirrors
    return mirrors.security_packages or (mirrors.packages and f"{mirrors.packages}-security")
