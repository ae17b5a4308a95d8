"""Offers Debian's AMIs, in place of the thousand or so that moto has."""

import hashlib
from datetime import datetime
from typing import Any

from moto.ec2.models.amis import Ami, AmiBackend

from .backends import replace

ROOT_DEVICE = "/dev/xvda"
ROOT_SIZE_GIB = 8

_DEBIAN = "136693071363"
_ARCHITECTURES = {"amd64": "x86_64", "arm64": "arm64"}
_BUILDS = ("20251006-2257", "20251117-2299")


@replace(AmiBackend, "_load_amis")
def _offer_debian(ec2: Any) -> None:
    for debian_architecture, architecture in _ARCHITECTURES.items():
        for build in _BUILDS:
            name = f"debian-13-{debian_architecture}-{build}"
            # As on AWS, an id is lasting and belongs to one region.
            image_id = "ami-" + hashlib.sha256(f"{ec2.region_name}/{name}".encode()).hexdigest()[:17]
            ec2.amis[image_id] = Ami(
                ec2,
                image_id,
                name=name,
                description=f"Debian 13 ({build})",
                owner_id=_DEBIAN,
                public=True,
                virtualization_type="hvm",
                architecture=architecture,
                creation_date=datetime.strptime(build[:8], "%Y%m%d"),
                hypervisor="xen",
                root_device_type="ebs",
                root_device_name=ROOT_DEVICE,
            )


def add_own(ec2: Any, image_id: str, architecture: str) -> None:
    """Add a private AMI to the account. It boots the same Debian as the others."""
    ec2.amis[image_id] = Ami(
        ec2,
        image_id,
        name=f"made-up-{image_id}",
        description="Debian 13",
        owner_id=ec2.account_id,
        virtualization_type="hvm",
        architecture=architecture,
        hypervisor="xen",
        root_device_type="ebs",
        root_device_name=ROOT_DEVICE,
    )


@replace(Ami, "block_device_mappings")
def _root_device(image: Any) -> list[dict[str, Any]]:
    volume = {"VolumeSize": ROOT_SIZE_GIB, "VolumeType": "gp3", "DeleteOnTermination": True}
    return [{"DeviceName": image.root_device_name, "Ebs": {"SnapshotId": image.ebs_snapshot.id, **volume}}]
