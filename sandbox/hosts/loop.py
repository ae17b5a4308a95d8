"""Loop devices that let go of their file by themselves when their last user is gone.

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

from ..paths import state_dir
from .system import wait_until

MAJOR = 7
CONTROL = Path("/dev/loop-control")

# From linux/loop.h.
_SET_CAPACITY, _CONFIGURE, _ADD, _REMOVE = 0x4C07, 0x4C0A, 0x4C80, 0x4C81
_AUTOCLEAR = 4
_LOOP_CONFIG = struct.Struct("=I56xI240x")  # of struct loop_config, only fd and info.lo_flags

_reserved: set[int] = set()


def reserve_minors(count: int) -> list[int]:
    """Chosen at random from half a million, which keeps sandboxes apart without their meeting."""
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
        _records().mkdir(exist_ok=True)
        (_records() / str(minor)).touch()  # by this, `stop` finds the device after a crash
        self.make_node(self.node)
        with _control() as control:
            fcntl.ioctl(control, _ADD, minor // _minors_per_device())
        self._device = self.node.open("r+b", buffering=0)
        with file.open("r+b") as backing:
            fcntl.ioctl(self._device, _CONFIGURE, _LOOP_CONFIG.pack(backing.fileno(), _AUTOCLEAR))

    def make_node(self, path: Path) -> None:
        os.mknod(path, stat.S_IFBLK | 0o660, os.makedev(MAJOR, self.minor))

    def notice_growth(self) -> None:
        fcntl.ioctl(self._device, _SET_CAPACITY)

    def release(self) -> bool:
        """False while something still has the device open or mounted: ask again later."""
        self._device.close()
        return _remove(self.minor)


def remove_leftovers() -> None:
    minors = [int(record.name) for record in _records().glob("*")]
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
    (_records() / str(minor)).unlink(missing_ok=True)
    (nodes_dir() / str(minor)).unlink(missing_ok=True)
    return True


def nodes_dir() -> Path:
    """The daemon mounts a tmpfs here, as the state's own file system may forbid device nodes."""
    return state_dir() / "devices"


def _records() -> Path:
    return state_dir() / "loops"


def _sysfs(minor: int) -> Path:
    return Path(f"/sys/dev/block/{MAJOR}:{minor}")


def _minors_per_device() -> int:
    return int(Path("/sys/module/loop/parameters/max_part").read_text()) + 1


@contextmanager
def _control() -> Iterator[int]:
    with CONTROL.open("r+b", buffering=0) as control:
        yield control.fileno()
