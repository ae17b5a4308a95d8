"""Points image names and Debian's security archive at the stack's mirrors."""

from ..spec.models.cluster import ClusterSpec


def mirrored(spec: ClusterSpec, image: str) -> str:
    """Return the image's name with its registry replaced by the stack's mirror, if it has one."""
    return f"{spec.mirrors.images}/{image.partition('/')[2]}" if spec.mirrors.images else image


def security_archive(spec: ClusterSpec) -> str | None:
    mirrors = spec.mirrors
    return mirrors.security_packages or (mirrors.packages and f"{mirrors.packages}-security")
