"""Runs one instance under QEMU, on Debian's own kernel. QEMU itself is confined as a container is."""

import json
import os
import socket
import time
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from moto.ec2.models.instance_types import INSTANCE_TYPES

from ..errors import SandboxError
from ..mirror import image, vm
from ..world import Instance
from . import container, guest, loop
from .machine import DEVICE, Machine
from .namespace import Namespace
from .network import Network
from .system import COMMAND_SECONDS, run, wait_until

SHUTDOWN_SECONDS = 45
MOST_MEMORY_MIB = 3072  # QEMU needs the rest of a machine's limit
MOST_PROCESSORS = 2
KVM = Path("/dev/kvm")
_DEVICES = {"/dev/net/tun": (10, 200), str(KVM): (10, 232)}
_JOURNAL = "journal.txt"


class VirtualMachine(Machine):
    """Its folder `vm` is QEMU's /mnt, and has the root disk, the journal and QEMU's sockets."""

    def __init__(self, instance: Instance, network: Network, uses_kvm: bool) -> None:
        super().__init__(instance, network)
        self._uses_kvm = uses_kvm
        self._shared = self._folder / "vm"

    def shut_down(self) -> None:
        if self.pid is not None and self.kill_at is None:
            self.kill_at = time.monotonic() + SHUTDOWN_SECONDS
            with suppress(OSError, SandboxError):  # it is killed when its time is up
                self._tell("system_powerdown")

    def journal(self) -> str:
        found = [self._shared / _JOURNAL, self._folder / "runc.log"]
        return "".join(file.read_text(errors="replace").replace("\r", "") for file in found if file.exists())

    def exec_argv(self, terminal: bool) -> list[str]:
        return [*super().exec_argv(terminal), "/mnt/guest-exec"]

    def volume_appeared(self, node: Path, serial: str) -> None:
        disk = {"driver": "host_device", "filename": f"/dev/{node.name}", "node-name": serial}
        self._tell("blockdev-add", **disk)
        self._tell("device_add", driver="nvme", id=serial, drive=serial, serial=serial)

    def withdraw_volume(self, serial: str) -> None:
        # The guest lets go of the device in its own time, and only then can its disk be closed.
        for command, arguments in (("device_del", {"id": serial}), ("blockdev-del", {"node-name": serial})):
            with suppress(OSError, SandboxError):
                self._tell(command, **arguments)

    def _make_disk(self) -> None:
        folder, file = self._folder, self._shared / "root.img"
        for path in (folder / "disk", folder / "root", self._shared):
            path.mkdir(parents=True)
        run("cp", "--sparse=always", "--reflink=auto", vm.folder() / "root.img", file)
        self._disk = loop.Loop(self._root_minor, file)
        run("mount", "-n", "-t", "ext4", "-o", "noinit_itable", self._disk.node, folder / "disk")
        view = self._network.view_around(self.instance.interface)
        guest.install_in_vm(folder / "disk", self.instance, view)
        run("umount", "-n", folder / "disk")
        client = self._shared / "guest-exec"
        client.write_bytes((files(__package__) / "data" / client.name).read_bytes())
        client.chmod(0o755)
        # By relative names, since a comma or colon in a path would break the option.
        (folder / "image").symlink_to(image.root())
        (folder / "qemu").symlink_to(vm.folder() / "qemu")
        run(
            "mount",
            "-n",
            "-t",
            "overlay",
            "-o",
            "lowerdir=qemu:image",
            "overlay",
            folder / "root",
            cwd=folder,
        )

    def _connect(self, namespace: Namespace) -> None:
        """Join the router's link to QEMU by a bridge. A router between would cost metadata's one hop."""
        self._network.plug(self.instance.interface, namespace, DEVICE)
        namespace.ip(
            [
                f"address flush dev {DEVICE}",
                f"link set {DEVICE} address fe:ff:ff:ff:ff:fe",  # the guest has the interface's own
                "tuntap add tap mode tap user 0",
                "link add name wire type bridge",
                *(f"link set dev {port} master wire up" for port in (DEVICE, "tap")),
                "link set dev wire up",
            ]
        )

    def _config(self, settings: container.Settings) -> dict[str, Any]:
        config = super()._config(settings)
        config["process"] |= {"args": self._qemu(), "capabilities": {}}
        shared = {"/mnt": (self._shared, "rw"), "/boot": (vm.folder(), "ro")}
        config["mounts"] = [
            *(mount for mount in config["mounts"] if not mount["destination"].startswith("/var/")),
            *(container.bound(place, source, access) for place, (source, access) in shared.items()),
        ]
        devices = [
            {"path": path, "type": "c", "major": major, "minor": minor, "fileMode": 0o600}
            for path, (major, minor) in _DEVICES.items()
            if self._uses_kvm or path != str(KVM)
        ]
        config["linux"]["devices"] = devices
        config["linux"]["resources"]["devices"] += [
            each | {"allow": True, "access": "rwm"} for each in devices
        ]
        return config

    def _qemu(self) -> list[str]:
        facts = INSTANCE_TYPES[self.instance.machine_type]
        options = [
            # Emulating newer processors' vector instructions is slower than doing without them.
            ("accel", "kvm" if self._uses_kvm else "tcg,tb-size=512"),
            ("cpu", "host" if self._uses_kvm else "Westmere"),
            ("smp", min(facts["VCpuInfo"]["DefaultVCpus"], MOST_PROCESSORS, os.cpu_count() or 1)),
            ("m", min(facts["MemoryInfo"]["SizeInMiB"], MOST_MEMORY_MIB)),
            ("kernel", "/boot/vmlinuz"),
            ("initrd", "/boot/initrd.img"),
            ("append", "root=/dev/nvme0n1 rw console=ttyS0 quiet"),
            ("drive", "id=root,if=none,format=raw,cache=unsafe,file=/mnt/root.img"),
            ("device", "nvme,drive=root,serial=root"),
            ("netdev", "tap,id=net,ifname=tap,script=no,downscript=no"),
            ("device", f"virtio-net-pci,netdev=net,addr=5,romfile=,mac={self.instance.interface.mac}"),
            ("device", "virtio-rng-pci"),
            ("device", "virtio-serial-pci"),
            ("chardev", "socket,id=agent,path=/mnt/agent,server=on,wait=off"),
            ("device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
            ("chardev", f"file,id=journal,path=/mnt/{_JOURNAL},append=on"),
            ("device", "virtconsole,chardev=journal"),
            ("serial", "file:/dev/console"),
            ("qmp", "unix:/mnt/monitor,server=on,wait=off"),
            ("display", "none"),
        ]
        words = [word for name, value in options for word in (f"-{name}", str(value))]
        return ["/usr/bin/qemu-system-x86_64", "-nodefaults", "-no-reboot", *words]

    def _tell(self, command: str, **arguments: object) -> None:
        """Send one command to QEMU's monitor."""
        path = Path(f"/proc/{self.pid}/root/mnt/monitor")  # a socket's path must be short
        wait_until(lambda: path.exists() or self.has_ended(), "QEMU to start", COMMAND_SECONDS)
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(COMMAND_SECONDS)
            monitor.connect(str(path))
            answers = map(json.loads, monitor.makefile())
            for request in ({"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments}):
                monitor.sendall(json.dumps(request).encode())
                answer = next((each for each in answers if each.keys() & {"return", "error"}), None)
                if answer is None or "error" in answer:
                    raise SandboxError(f"QEMU refused {command}: {answer}")
