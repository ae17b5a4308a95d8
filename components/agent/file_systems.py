"""Formats a blank disk as ext4, and mounts it. A disk that holds anything else is left alone."""

from pathlib import Path

from ..protocol.errors import PermanentFailure
from .system import attempt, run

BLANK_PROBE_BYTES = 1 << 20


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


def mount_file_system(device: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    run("mount", "--types", "ext4", "--options", "noatime", device, folder)
