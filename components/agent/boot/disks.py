"""Formats and mounts the volumes that a group's launch template adds to the root volume."""

import ctypes
import fcntl
import struct
from functools import partial
from pathlib import Path

from ...protocol.errors import Failure
from ..file_systems import ensure_file_system, mount_file_system
from ..machine import Machine
from ..system import run, wait_for, write

FSTAB = Path("/etc/fstab")
DEVICES = Path("/dev")
# Debian's containerd starts by itself after a reboot, so it must not find the folder empty.
OPTIONS = "noatime,nofail,x-systemd.before=containerd.service"
NVME_ADMIN_COMMAND, IDENTIFY, OF_CONTROLLER = 0xC0484E41, 6, 1
IDENTITY_BYTES, EBS_NAME = 4096, slice(3072, 3104)


def mount_all(machine: Machine) -> None:
    for name, path in machine.settings.volumes.items():
        device, folder = wait_for(f"the volume {name}", partial(find, name), 60), Path(path)
        if folder.exists() and folder.stat().st_dev == device.stat().st_rdev:
            continue
        ensure_file_system(device, name, Path(name).name)
        identity = run("blkid", "--probe", "--output=value", "--match-tag=UUID", device).strip()
        entries = FSTAB.read_text().splitlines() if FSTAB.exists() else []
        if (entry := f"UUID={identity} {path} ext4 {OPTIONS} 0 2") not in entries:
            write(FSTAB, "\n".join([*entries, entry, ""]), 0o644)
        mount_file_system(device, folder)


def find(name: str) -> Path:
    """Return the disk that was attached under this name. Nitro machines number their disks as they like."""
    short = Path(name).name
    if (DEVICES / short).exists():
        return DEVICES / short
    for disk in sorted(DEVICES.glob("nvme*n1")):
        if attached_name(disk).removeprefix("/dev/") == short:
            return disk
    raise Failure("no disk has that name")


def attached_name(disk: Path) -> str:
    """Ask an NVMe disk for its identity, in whose vendor's part EBS puts the name."""
    identity = ctypes.create_string_buffer(IDENTITY_BYTES)
    # The kernel's nvme_admin_cmd: the opcode, the buffer's address and length, and the command's tenth word.
    command = struct.pack(
        "=B23xQ4xII28x", IDENTIFY, ctypes.addressof(identity), IDENTITY_BYTES, OF_CONTROLLER
    )
    with disk.open("rb") as file:
        fcntl.ioctl(file, NVME_ADMIN_COMMAND, bytearray(command))
    return identity.raw[EBS_NAME].decode(errors="replace").strip(" \0")
