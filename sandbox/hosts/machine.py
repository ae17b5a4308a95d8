"""Runs one instance: a root disk that lasts until it is terminated, and a container for each boot."""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from moto.ec2.models.instance_types import INSTANCE_TYPES

from .. import host_log, toolchain
from ..errors import SandboxError
from ..mirror import image, ssh
from ..paths import sandbox_name, state_dir
from ..world import Instance
from . import cgroups, container, guest, loop, pods
from .console import Console
from .namespace import Namespace
from .network import Network
from .system import COMMAND_SECONDS, run, wait_until

ROOT_DISK_BYTES = 40 * 2**30
VOLUME_SLOTS = 16
SHUTDOWN_SECONDS = 5
DEVICE = "ens5"


class Machine:
    def __init__(self, instance: Instance, network: Network) -> None:
        self.instance = instance
        self.boots = 0
        self.reboots_seen = instance.reboots
        self.pid: int | None = None  # of its init, while it is powered on
        self.kill_at: float | None = None  # set while it shuts down
        self._root_minor, *self.volume_minors = loop.reserve_minors(1 + VOLUME_SLOTS)
        self._network = network
        self._folder = state_dir() / "machines" / instance.id
        self._console = Console(instance.id)
        self._disk: loop.Loop | None = None
        self._namespace: Namespace | None = None
        self._init: int | None = None  # a pidfd

    def boot(self) -> None:
        host_log.note(f"{self.instance.id} ({self.instance.name}) is booting")
        try:
            if self.boots == 0:
                self._make_disk()
            else:
                self._remove_container()
            self._namespace = Namespace()
            self._connect(self._namespace)
            self._run_container(self._namespace)
        except BaseException:
            self.power_off()
            if self.boots == 0:
                self._remove_disk()
                self._remove_container()
            raise
        self.boots += 1

    def shut_down(self) -> None:
        """Ask the machine's systemd to power off, and give it until `kill_at` to do so."""
        if self.pid is not None and self.kill_at is None:
            self.kill_at = time.monotonic() + SHUTDOWN_SECONDS
            self._signal(signal.SIGRTMIN + 4)

    def has_ended(self) -> bool:
        """True if no process of the machine is left. The kernel ends its init last."""
        return self._init is None or bool(select.select([self._init], [], [], 0)[0])

    def is_due_to_power_off(self) -> bool:
        """True if the machine has shut down, or has had its time to."""
        overdue = self.kill_at is not None and time.monotonic() > self.kill_at
        return self.pid is not None and (overdue or self.has_ended())

    def power_off(self) -> None:
        """Cut the machine off the network, kill what still runs on it, and wait until that has ended."""
        if self._namespace:
            # The network goes first, because a machine that loses power closes no connections.
            self._network.unplug(self.instance.interface)
            self._namespace.close()
            self._namespace = None
        if self._init is not None:
            host_log.note(f"{self.instance.id} {'has shut down' if self.has_ended() else 'is being killed'}")
            self._signal(signal.SIGKILL)
            cgroups.thaw(self._cgroups())
            wait_until(self.has_ended, f"{self.instance.id} to power off", COMMAND_SECONDS)
            os.close(self._init)
        self.pid = self._init = self.kill_at = None

    def save_journal(self) -> None:
        """Copy the journal off the root disk, so that `logs` can show it after the machine is removed."""
        if self._disk and self.boots:
            saved = saved_journal(self.instance.id)
            saved.parent.mkdir(exist_ok=True)
            try:
                saved.write_text(self.journal())
            except SandboxError as error:
                saved.write_text(f"The journal could not be saved. {error}\n")

    def remove(self) -> None:
        """Remove a powered-off machine's mounts, loop device, files and cgroups, in that order."""
        self._remove_disk()
        self._remove_container()
        self._console.close()
        host_log.note(f"{self.instance.id} is unmounted and removed")

    def journal(self) -> str:
        before_systemd = (self._folder / "runc.log").read_text()
        return self._journalctl("--output=short-iso") + before_systemd

    def pods_without_images(self) -> set[str]:
        """Return the pods that the kubelet has failed to pull an image for in the last two minutes."""
        folders = {folder.name for folder in self._folder.glob("root/var/log/pods/*")}
        if not folders:
            return set()
        return pods.without_images(
            self._journalctl("--identifier=kubelet", "--since=-2min", "-ocat"), folders
        )

    def _journalctl(self, *options: str) -> str:
        # The machine's own journalctl, since the host's may be missing or too old for these files.
        root = f"--root={self._folder / 'root'}"
        arguments = ["--directory=/var/log/journal", "--no-pager", "--quiet", *options]
        return run("unshare", "--mount-proc", root, "/usr/bin/journalctl", *arguments)

    def exec_argv(self, terminal: bool) -> list[str]:
        options = ["--tty", "--env", "TERM=xterm"] if terminal else []
        return [*_runc(), "exec", *options, self.instance.id]

    def volume_appeared(self, node: Path, serial: str) -> None:
        """Act on a volume whose device is now at `node`. A container needs no more than that."""

    def withdraw_volume(self, serial: str) -> None:
        """Have the machine let go of a volume. It is called until the device is free."""

    def _connect(self, namespace: Namespace) -> None:
        self._network.plug(self.instance.interface, namespace, DEVICE)

    def _config(self, settings: container.Settings) -> dict[str, Any]:
        return container.config(settings, _this_host())

    def _make_disk(self) -> None:
        """Create and mount the root disk: a file system apart, so the kubelet ignores the host's space."""
        folder = self._folder
        file, disk, root = folder / "disk.img", folder / "disk", folder / "root"
        for path in (disk, root, folder / "proc"):
            path.mkdir(parents=True)
        file.touch()
        os.truncate(file, ROOT_DISK_BYTES)
        # It never outlives the sandbox, so it needs no journal.
        run("mkfs.ext4", "-q", "-m0", "-O", "^has_journal,^resize_inode", "-E", "lazy_itable_init=1", file)
        self._disk = loop.Loop(self._root_minor, file)
        run("mount", "-n", "-t", "ext4", "-o", "noinit_itable,noatime", self._disk.node, disk)
        for name in ("upper", "work", *container.OFF_THE_OVERLAY):
            (disk / name).mkdir(parents=True)
        guest.install(disk / "upper", self.instance, self._network.view_around(self.instance.interface).vpc)
        # By relative names, since a comma or colon in a path would break the option.
        (folder / "image").symlink_to(image.root())
        (folder / "ssh").symlink_to(ssh.layer())
        layers = "lowerdir=ssh:image,upperdir=disk/upper,workdir=disk/work"
        run("mount", "-n", "-t", "overlay", "-o", layers, "overlay", root, cwd=folder)
        memory_mib = INSTANCE_TYPES[self.instance.machine_type]["MemoryInfo"]["SizeInMiB"]
        for name, text in guest.proc_files(memory_mib, Path("/proc/meminfo").read_text()).items():
            (folder / "proc" / name).write_text(text)

    def _remove_disk(self) -> None:
        for mount in (self._folder / "root", self._folder / "disk"):
            if mount.is_mount():
                run("umount", "-n", mount)
        if self._disk:
            wait_until(self._disk.release, f"the root disk of {self.instance.id}", COMMAND_SECONDS)
            self._disk = None
        if self._folder.exists():
            shutil.rmtree(self._folder)

    def _run_container(self, namespace: Namespace) -> None:
        settings = container.Settings(
            hostname=guest.hostname(self.instance),
            folder=self._folder,
            cgroup=f"{sandbox_name()}/{self.instance.id}",
            network_namespace=namespace.path,
            console=self._console.path,
            volume_minors=self.volume_minors,
        )
        (self._folder / "config.json").write_text(json.dumps(self._config(settings)))
        pid_file, log_file = self._folder / "init.pid", self._folder / "runc.log"
        command = [*_runc(), "run", "--detach", f"--pid-file={pid_file}", self.instance.id]
        # The machine inherits these streams, so a pipe would never close.
        with log_file.open("w") as log:
            result = subprocess.run(
                command,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=COMMAND_SECONDS,
            )
        if result.returncode == 0:
            pid = int(pid_file.read_text())
            with suppress(ProcessLookupError):
                self._init, self.pid = os.pidfd_open(pid), pid
        if self.pid is None:
            raise SandboxError(f"The machine did not boot: {log_file.read_text().strip()}")

    def _remove_container(self) -> None:
        run(*_runc(), "delete", "--force", self.instance.id)
        cgroups.remove(self._cgroups())

    def _cgroups(self) -> list[Path]:
        return [
            found for group in cgroups.find(sandbox_name()) for found in cgroups.find(self.instance.id, group)
        ]

    def _signal(self, number: int) -> None:
        if self._init is not None:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._init, number)


def saved_journal(instance_id: str) -> Path:
    return state_dir() / "journals" / instance_id


def _runc() -> list[str]:
    return [str(toolchain.runc()), "--root", str(state_dir() / "runc")]


def _this_host() -> container.Host:
    bounding_set = re.findall(r"CapBnd:\s*(\w+)", Path("/proc/self/status").read_text())[0]
    return container.Host(cgroup_v2=cgroups.is_v2(), capability_bits=int(bounding_set, 16))
