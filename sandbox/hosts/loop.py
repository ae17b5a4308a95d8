"""Manages the loop devices behind machines' disks. Each releases its file when its last user closes it.

On cgroup v2 runc can't allow a running container another device. So each machine is given device
numbers of its own before it boots, far above those that the host hands out, and a disk takes one of them.
"""

import errno
import fcntl
import os
import random
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import registry
from ..paths import state_dir
from .system import wait_until

MAJOR = 7
CONTROL = Path("/dev/loop-control")

# From linux/loop.h.
_SET_CAPACITY, _CONFIGURE, _ADD, _REMOVE = 0x4C07, 0x4C0A, 0x4C80, 0x4C81
_AUTOCLEAR = 4
_DIRECT_IO = 16  # the machine caches its disk, so the host need not cache the file too
_LOOP_CONFIG = struct.Struct("=I56xI240x")  # of struct loop_config, only fd and info.lo_flags

_reserved: set[int] = set()


def reserve_minors(count: int) -> list[int]:
    """Reserve a run of device numbers, at random from half a million, so that sandboxes don't collide."""
    step = _minors_per_device()
    while True:
        first = random.randrange(2**19 // step, 2**20 // step - count)
        minors = [(first + offset) * step for offset in range(count)]
        if not any(minor in _reserved or _sysfs(minor).exists() for minor in minors):
            _reserved.update(minors)
            return minors


class Loop:
    def __init__(self, minor: int, file: Path) -> None:
        self.minor = minor
        self.node = nodes_dir() / str(minor)
        for folder in _record_folders():
            folder.mkdir(exist_ok=True)
            (folder / str(minor)).touch()
        self.make_node(self.node)
        with _control() as control:
            fcntl.ioctl(control, _ADD, minor // _minors_per_device())
        self._device = self.node.open("r+b", buffering=0)
        with file.open("r+b") as backing:
            fcntl.ioctl(
                self._device, _CONFIGURE, _LOOP_CONFIG.pack(backing.fileno(), _AUTOCLEAR | _DIRECT_IO)
            )

    def make_node(self, path: Path) -> None:
        os.mknod(path, stat.S_IFBLK | 0o660, os.makedev(MAJOR, self.minor))

    def notice_growth(self) -> None:
        fcntl.ioctl(self._device, _SET_CAPACITY)

    def release(self) -> bool:
        """Remove the device. Return False if it is still open or mounted, and should be tried again later."""
        self._device.close()
        return _remove(self.minor)


def remove_leftovers() -> None:
    """Remove every loop device that the sandbox still has, waiting for each to be unmounted."""
    minors = {int(record.name) for folder in _record_folders() for record in folder.glob("*")}
    wait_until(lambda: all(map(_remove, minors)), "the machines' disks to be released", 60)


def _remove(minor: int) -> bool:
    try:
        with _control() as control:
            fcntl.ioctl(control, _REMOVE, minor // _minors_per_device())
    except OSError as error:
        if error.errno == errno.EBUSY:
            return False
        if error.errno != errno.ENODEV:
            raise
    for folder in (*_record_folders(), nodes_dir()):
        (folder / str(minor)).unlink(missing_ok=True)
    return True


def nodes_dir() -> Path:
    """Return the folder for device nodes. It is a tmpfs, as the state's file system may forbid them."""
    return state_dir() / "devices"


def _record_folders() -> tuple[Path, Path]:
    """Return the folders that list the sandbox's devices. After a crash, `stop` needs only one of them."""
    return state_dir() / "loops", registry.entry() / "loops"


def _sysfs(minor: int) -> Path:
    return Path(f"/sys/dev/block/{MAJOR}:{minor}")


def _minors_per_device() -> int:
    return int(Path("/sys/module/loop/parameters/max_part").read_text()) + 1


@contextmanager
def _control() -> Iterator[int]:
    with CONTROL.open("r+b", buffering=0) as control:
        yield control.fileno()
