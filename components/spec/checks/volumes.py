"""Checks EBS volumes against their types' limits, and where a group mounts its own."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from ..findings import Report, join
from ..kubelet.capacity import IMAGE_BYTES
from ..machines import smallest
from ..models.machines import NodeSpec
from ..readers.units import GIB
from ..topology import Group

MAX_VOLUMES = 8
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
# A volume may neither hide one of these, which are in use when it is mounted, nor lie inside the first kind.
_SYSTEM = (
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/proc",
    "/run",
    "/sbin",
    "/sys",
    "/usr",
    "/var/run",
    *(f"/var/lib/{name}" for name in ("cloud", "dpkg", "etcd", "keelson", "systemd")),
)
_IN_USE = (
    "/home/admin",
    "/opt/keelson-agent.pyz",
    "/root/.ssh",
    "/tmp",
    "/var/cache/apt",
    "/var/log/journal",
)


class Iops(NamedTuple):
    least: int
    most: int
    per_gib: int


_IOPS = {"gp3": Iops(3000, 80_000, 500), "io1": Iops(100, 64_000, 50), "io2": Iops(100, 256_000, 1000)}
_GP3_THROUGHPUT = (125, 2000)
_GP3_IOPS_PER_MIB = 4


class _Disk:
    """A volume's four settings. In some sections their names have a prefix, as in rootVolumeIops."""

    def __init__(self, section: BaseModel, path: str, prefix: str) -> None:
        names = {key: f"{prefix}_{key}".lstrip("_") for key in ("type", "size", "iops", "throughput")}
        self.kind, self.size, self.iops, self.throughput = (getattr(section, name) for name in names.values())
        self.keys = {key: to_camel(name) for key, name in names.items()}
        self.paths = {key: f"{path}.{name}" for key, name in self.keys.items()}


def _check_iops(disk: _Disk, report: Report) -> None:
    kind, iops, size, path, using = disk.kind, disk.iops, disk.size, disk.paths["iops"], [disk.paths["type"]]
    limits = _IOPS.get(kind)
    if kind in ("io1", "io2") and size < 4:
        report.error(disk.paths["size"], f"must be at least 4 for {kind}, not {size}", using)
    if iops is None:
        if kind in ("io1", "io2"):
            report.error(path, f"is required for an {kind} volume", using)
    elif limits is None:
        report.error(path, f"can't be set for {kind}, whose IOPS follow its size; use gp3", using)
    elif not limits.least <= iops <= limits.most:
        report.error(path, f"must be from {limits.least} to {limits.most} for {kind}, not {iops}", using)
    elif iops > max(size * limits.per_gib, limits.least):
        message = f"{kind} allows {limits.per_gib} for each GiB, so {size * limits.per_gib} with {size} GiB"
        report.error(path, f"{message}; lower it, or raise {disk.keys['size']}", [*using, disk.paths["size"]])


def _check_throughput(disk: _Disk, report: Report) -> None:
    path, (least, most) = disk.paths["throughput"], _GP3_THROUGHPUT
    needed = disk.throughput * _GP3_IOPS_PER_MIB
    if disk.kind != "gp3":
        report.error(path, f"can be set only for gp3, not for {disk.kind}")
    elif not least <= disk.throughput <= most:
        report.error(path, f"must be from {least} to {most} MiB/s, not {disk.throughput}")
    elif needed > (disk.iops or _IOPS["gp3"].least):
        message = f"{disk.throughput} MiB/s needs {needed} IOPS; lower it, or raise {disk.keys['iops']}"
        report.error(path, message, [disk.paths["iops"]])


def check_disk(section: BaseModel, path: str, prefix: str, report: Report) -> None:
    disk = _Disk(section, path, prefix)
    _check_iops(disk, report)
    if disk.throughput is not None:
        _check_throughput(disk, report)


def _check_mount_point(group: Group, path: str, folder: PurePosixPath, report: Report) -> None:
    hidden = [used for used in (*_SYSTEM, *_IN_USE) if PurePosixPath(used).is_relative_to(folder)]
    if clash := [*hidden, *filter(folder.is_relative_to, _SYSTEM)]:
        report.error(path, f"the machine needs {clash[0]} on its root volume; choose a folder such as /data")
    for file in group.machine.cloud_config.get("write_files", []):
        if PurePosixPath(file["path"]).is_relative_to(folder):
            report.error(path, f"would hide {file['path']}, which cloudConfig writes before it is mounted")


def check_volumes(group: Group, report: Report) -> None:
    machine = group.machine
    check_disk(machine, group.path, "root_volume", report)
    if (machine.root_volume_iops or 0) > 32_000 and not smallest(group.machine_types).nitro:
        report.warn(f"{group.path}.rootVolumeIops", "has no effect above 32000 on a type that is not Nitro")
    if (
        isinstance(machine, NodeSpec)
        and machine.swap_size > machine.root_volume_size - 2 * IMAGE_BYTES // GIB
    ):
        message = (
            f"leaves too little of the root volume's {machine.root_volume_size} GiB; raise rootVolumeSize"
        )
        report.error(f"{group.path}.swapSize", message, [f"{group.path}.rootVolumeSize"])
    if len(machine.volumes) > MAX_VOLUMES:
        report.error(
            f"{group.path}.volumes", f"has {len(machine.volumes)}, and a machine takes {MAX_VOLUMES}"
        )
    mounted: dict[str, str] = {}
    for name, volume in machine.volumes.items():
        path = join(group.path, "volumes", name)
        if not _NAME.fullmatch(name):
            report.error(path, "a volume's name takes up to 40 letters, digits, '-' or '_'")
        check_disk(volume, path, "", report)
        _check_mount_point(group, f"{path}.path", PurePosixPath(volume.path), report)
        if mounted.setdefault(volume.path, name) != name:
            report.error(f"{path}.path", f"is also the path of {mounted[volume.path]}; choose another")
