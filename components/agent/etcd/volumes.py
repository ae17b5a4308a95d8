"""Attaches and mounts an etcd member's EBS volume."""

from pathlib import Path

from botocore.exceptions import ClientError

from ...protocol.bucket import error_code
from ...protocol.errors import Failure
from ..file_systems import ensure_file_system, mount_file_system
from ..machine import Machine
from ..system import run, wait_for

DEVICE_NAMES = {"main": "/dev/xvdf", "events": "/dev/xvdg"}


def mount(machine: Machine, cluster: str, volume_id: str, folder: Path) -> None:
    """Attach the volume, format it only if it is blank, and mount it."""
    if folder.is_mount():
        return
    device = wait_for(f"{volume_id} to attach", lambda: _attach(machine, cluster, volume_id), 60)
    ensure_file_system(device, volume_id, f"etcd-{cluster}")
    mount_file_system(device, folder)
    folder.chmod(0o700)


def grow(cluster: str, volume_id: str) -> None:
    """Grow the file system to fill a volume that was enlarged."""
    if device := _device(cluster, volume_id):
        run("resize2fs", device.resolve(), timeout=600)


def _device(cluster: str, volume_id: str) -> Path | None:
    # Nitro machines number their disks as they like, but give the volume's id as the serial.
    by_serial = Path(f"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_{volume_id.replace('-', '')}")
    return next((path for path in (by_serial, Path(DEVICE_NAMES[cluster])) if path.exists()), None)


def _attach(machine: Machine, cluster: str, volume_id: str) -> Path:
    if device := _device(cluster, volume_id):
        return device
    try:
        machine.ec2.attach_volume(
            VolumeId=volume_id, InstanceId=machine.identity.instance_id, Device=DEVICE_NAMES[cluster]
        )
    except ClientError as error:
        # In use by the machine before this one, or already on its way here.
        if error_code(error) not in ("VolumeInUse", "IncorrectState", "InvalidParameterValue"):
            raise
        raise Failure(str(error)) from None
    raise Failure("the device has not appeared")
