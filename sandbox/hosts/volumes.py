"""Provides EBS volumes as sparse files, which appear in the attached machine under their NVMe names."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..errors import SandboxError
from ..paths import state_dir
from ..world import Volume
from .loop import Loop
from .machine import Machine
from .system import wait_until


@dataclass
class _Attachment:
    machine: Machine
    device: Loop
    requested_name: str
    detaching: bool = False


class Volumes:
    def __init__(self) -> None:
        self._folder = state_dir() / "volumes"
        self._folder.mkdir()
        self._attachments: dict[str, _Attachment] = {}

    def apply(self, volumes: Iterable[Volume], machines: Mapping[str, Machine]) -> None:
        wanted = {volume.id: volume for volume in volumes}
        for volume_id, attachment in list(self._attachments.items()):
            holder = machines.get(wanted[volume_id].instance_id or "") if volume_id in wanted else None
            # A machine that is shutting down keeps its volumes to the end.
            if attachment.detaching or (holder is not attachment.machine and not attachment.machine.kill_at):
                self._detach(volume_id)
        for file in self._folder.iterdir():
            if file.name not in wanted:
                file.unlink()
        for volume in wanted.values():
            self._grow(volume)
            machine = machines.get(volume.instance_id or "")
            if machine and machine.pid and not machine.kill_at:
                self._attach(volume.id, Path(volume.device or "").name, machine)

    def detach_all(self) -> None:
        """Release the loop device of every volume. The machines must be powered off."""
        wait_until(lambda: all(map(self._detach, list(self._attachments))), "the volumes to be released", 30)

    def holder(self, volume_id: str) -> Machine | None:
        attachment = self._attachments.get(volume_id)
        return attachment.machine if attachment else None

    def wipe(self, volume_id: str) -> None:
        """Erase a volume. No running machine may hold it."""
        if volume_id in self._attachments:
            wait_until(lambda: self._detach(volume_id), f"{volume_id} to be released", 30)
        (self._folder / volume_id).unlink(missing_ok=True)

    def _grow(self, volume: Volume) -> None:
        file, size = self._folder / volume.id, volume.size_gib * 2**30
        if not file.exists():
            file.touch()
        if file.stat().st_size < size:
            os.truncate(file, size)
            if (attachment := self._attachments.get(volume.id)) and not attachment.detaching:
                attachment.device.notice_growth()

    def _attach(self, volume_id: str, requested_name: str, machine: Machine) -> None:
        if volume_id not in self._attachments:
            taken = {each.device.minor for each in self._attachments.values()}
            free = [minor for minor in machine.volume_minors if minor not in taken]
            if not free:
                raise SandboxError(f"A sandbox machine takes {len(machine.volume_minors)} volumes at most.")
            device = Loop(free[0], self._folder / volume_id)
            self._attachments[volume_id] = _Attachment(machine, device, requested_name)
        attachment = self._attachments[volume_id]
        if attachment.machine is not machine or attachment.detaching:
            return  # its last holder has not let go yet
        node, alias, link = _names(volume_id, attachment)
        if not link.is_symlink():  # /dev is empty again after a reboot
            attachment.device.make_node(node)
            alias.unlink(missing_ok=True)
            alias.symlink_to(node.name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(f"../../{node.name}")
            machine.volume_appeared(node, _serial(volume_id))

    def _detach(self, volume_id: str) -> bool:
        """Detach a volume. Return False if the machine still has it mounted."""
        attachment = self._attachments[volume_id]
        if not attachment.detaching and attachment.machine.pid:
            for name in _names(volume_id, attachment):
                name.unlink(missing_ok=True)
        if attachment.machine.pid:
            attachment.machine.withdraw_volume(_serial(volume_id))
        attachment.detaching = True
        if released := attachment.device.release():
            del self._attachments[volume_id]
        return released


def _serial(volume_id: str) -> str:
    return volume_id.replace("-", "")


def _names(volume_id: str, attachment: _Attachment) -> tuple[Path, Path, Path]:
    """Return a volume's device, and the links that Debian's udev rules add: its requested name and its id."""
    devices = Path(f"/proc/{attachment.machine.pid}/root/dev")
    number = 1 + attachment.machine.volume_minors.index(attachment.device.minor)
    by_id = f"disk/by-id/nvme-Amazon_Elastic_Block_Store_{_serial(volume_id)}"
    return devices / f"nvme{number}n1", devices / attachment.requested_name, devices / by_id
