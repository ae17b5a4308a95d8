"""Where a stack's images come from."""

from ..spec.model import ClusterSpec


def mirrored(spec: ClusterSpec, image: str) -> str:
    """`image` names its registry, which the mirror takes the place of."""
    return f"{spec.mirrors.images}/{image.partition('/')[2]}" if spec.mirrors.images else image
