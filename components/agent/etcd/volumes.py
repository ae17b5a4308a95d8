"""Attaches and mounts an etcd member's EBS volume."""

from pathlib import Path

from botocore.exceptions import ClientError

from ...protocol.bucket import error_code
from ...protocol.errors import Failure, PermanentFailure
from ..machine import Machine
from ..system import attempt, run, wait_for

DEVICE_NAMES = {"main": "/dev/xvdf", "events": "/dev/xvdg"}
BLANK_PROBE_BYTES = 1 << 20


def mount(machine: Machine, cluster: str, volume_id: str, folder: Path) -> None:
    """Attach the volume, format it only if it is blank, and mount it."""
    if folder.is_mount():
        return
    device = wait_for(f"{volume_id} to attach", lambda: _attach(machine, cluster, volume_id), 60)
    ensure_file_system(device, volume_id, f"etcd-{cluster}")
    folder.mkdir(parents=True, exist_ok=True)
    run("mount", "--types", "ext4", "--options", "noatime", device, folder)
    folder.chmod(0o700)


def ensure_file_system(device: Path, name: str, label: str) -> None:
    """Format the disk if it is blank, and fail unless it then holds ext4."""
    # blkid exits with 2 both for "no signature" and for "can't read", so the read comes first.
    with device.open("rb") as disk:
        disk.read(BLANK_PROBE_BYTES)
    probe = attempt("blkid", "--probe", "--output", "value", "--match-tag", "TYPE", device)
    if probe.returncode == 2:
        run("mkfs.ext4", "-q", "-m", "0", "-L", label, device, timeout=300)
    elif probe.stdout.strip() != "ext4":
        found = probe.stdout.strip() or probe.stderr.strip() or "a partition table"
        raise PermanentFailure(f"{name} holds {found}, not ext4, and is left as it is")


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
