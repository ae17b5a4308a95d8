"""Says how to find a group's AMI in EC2."""

from dataclasses import dataclass

from ..spec.topology import Group

DEBIAN_ACCOUNT = "136693071363"


@dataclass(frozen=True)
class ImageQuery:
    owners: list[str] | None
    filters: dict[str, str]
    absence: str  # what to say if nothing matches


def image_query(image: str | None, architecture: str) -> ImageQuery:
    """Return the query for the `image` setting: an AMI's id, a name of Debian's, or any Debian 13."""
    wanted = image or f"debian-13-{architecture}-*"
    by_id = wanted.startswith("ami-")
    return ImageQuery(
        None if by_id else [DEBIAN_ACCOUNT],
        {"image-id" if by_id else "name": wanted, "architecture": architecture.replace("amd64", "x86_64")},
        f"found no {architecture} image {wanted} in this region. Name an AMI's id or one of Debian's images",
    )


def image_setting(group: Group, version: str | None) -> str:
    """Return the path of the setting that chooses the group's image."""
    return "machines.imageVersion" if version and not group.machine.image else f"{group.path}.image"
