"""Finds all that this host lacks, and gives the fix as one line to paste or, with --install, applies it.

`make` runs this file before pip, with whatever python3 there is. So it imports only the standard library,
and keeps to what Python 3.6 can read: hence the quoted annotations.
"""

import sys

if __name__ == "__main__" and not sys.flags.isolated:
    del sys.path[0]  # this folder's `operator` would hide the standard library's

import argparse
import fcntl
import os
import platform
import re
import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

PYTHON = (3, 11)
LINUX = (5, 8)  # brought LOOP_CONFIGURE, which attaches the machines' disks
PROCESSORS = ("x86_64", "aarch64")
# The programs that build the machine image and boot machines, each with its Debian package.
PROGRAMS = {
    "debootstrap": "debootstrap",
    "ip": "iproute2",
    "mkfs.ext4": "e2fsprogs",
    "mount": "mount",
    "nft": "nftables",
    "nsenter": "util-linux",
    "setpriv": "util-linux",
    "unshare": "util-linux",
    "wget": "wget",
}
# Commands that use a kernel feature, for namespaces that vanish with them. They run in a scratch folder.
PROBES = {
    "overlay": "mount -n -t overlay -o lowerdir=a:b overlay a",
    "veth": "ip link add type veth",
    "nf_tables": "nft add table ip probe",
}
UNSHARE = "unshare --mount --net --pid --fork"
# Every machine's systemd, kubelet and containers count against the one allowance of the host's root.
INOTIFY = {"max_user_instances": 512, "max_user_watches": 65536}
CACHE_GIB = 6  # the tools and the machine image take 5.2
LOOP_CTL_GET_FREE = 0x4C82


class Goal(NamedTuple):
    programs: "dict[str, str]"  # what it runs even without machines
    memory_gib: int = 0  # for its machines; 0 if it boots none
    disk_gib: int = 0


GOALS = {
    "setup": Goal({}),
    "quick": Goal({"git": "git"}),
    "start": Goal({}, memory_gib=3, disk_gib=4),
    "demo": Goal({}, memory_gib=3, disk_gib=5),
    "test": Goal({"git": "git", "make": "make"}, memory_gib=7, disk_gib=10),
}


class Lack(NamedTuple):
    """One thing that is missing, with the package or the command that supplies it, if any does."""

    text: str
    package: str = ""
    command: str = ""
    stops: bool = True


class Host:
    """The machine to check. Its files are read below `root`, and its programs are those on `path`."""

    def __init__(self, root: Path = Path("/"), path: str = "") -> None:
        self.root = root
        self.path = path or os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
        self.is_root = os.geteuid() == 0
        self.system, self.release, self.processor = platform.system(), platform.release(), platform.machine()
        self.python = tuple(sys.version_info[:2])
        self.can_get_pip = bool(
            find_spec("ensurepip") or (sys.prefix != sys.base_prefix and find_spec("pip"))
        )
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.cache = Path(os.environ.get("KEELSON_SANDBOX_CACHE") or caches / "keelson-sandbox").absolute()
        self.state = Path(os.environ.get("KEELSON_SANDBOX_STATE") or self.cache / "state").absolute()

    def has(self, program: str) -> bool:
        return bool(shutil.which(program, path=self.path))

    def read(self, file: str) -> str:
        """Return the file's text, which is empty if it can't be read."""
        try:
            return (self.root / file).read_text()
        except OSError:
            return ""

    def failure_of(self, command: str) -> str:
        """Run a probe, and return the first line of its error, which is empty if it worked."""
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as errors:
            for name in "ab":
                Path(scratch, name).mkdir()
            try:
                failed = subprocess.call(
                    command.split(), cwd=scratch, env={"PATH": self.path}, stderr=errors, timeout=20
                )
            except subprocess.TimeoutExpired:
                return f"`{command}` did not end within 20 s"
            errors.seek(0)
            return (errors.readline().strip() or f"`{command}` failed") if failed else ""


def python_lacks(host: Host) -> "list[Lack]":
    found, wanted = (".".join(map(str, version)) for version in (host.python, PYTHON))
    if host.python < PYTHON:
        newer = [name for name in (f"python3.{minor}" for minor in range(PYTHON[1], 20)) if host.has(name)]
        fix = f"Give make PYTHON={newer[0]}" if newer else "Install one, and give make PYTHON=ITS_PATH"
        return [Lack(f"Python {wanted} or later: this is {found}. {fix}, after deleting any .venv")]
    if host.can_get_pip:
        return []
    is_default = Path(sys.executable).resolve() == (host.root / "usr/bin/python3").resolve()
    return [Lack("Python's venv module", "python3-venv" if is_default else f"python{found}-venv")]


def program_lacks(host: Host, programs: "dict[str, str]") -> "list[Lack]":
    return [Lack(f"the program {name}", package) for name, package in programs.items() if not host.has(name)]


def machine_lacks(host: Host, goal: Goal) -> "list[Lack]":
    lacks = program_lacks(host, PROGRAMS)
    if not any(host.root.glob("usr/share/keyrings/debian-archive-keyring.*")):
        lacks.append(Lack("the keys of Debian's archive", "debian-archive-keyring"))
    if host.processor not in PROCESSORS:
        lacks.append(Lack(f"an {' or '.join(PROCESSORS)} processor: this is {host.processor}"))
    if tuple(map(int, re.findall(r"\d+", host.release)[:2])) < LINUX:
        lacks.append(Lack(f"Linux {LINUX[0]}.{LINUX[1]} or later: this is {host.release}"))
    return lacks + _kernel_lacks(host) + _loop_lacks(host) + _inotify_lacks(host) + _room_lacks(host, goal)


def _kernel_lacks(host: Host) -> "list[Lack]":
    """Find missing kernel features by trying them where possible, since no list of them is complete."""
    can_probe = host.is_root and host.has("unshare")
    refusal = host.failure_of(f"{UNSHARE} true") if can_probe else ""
    if refusal:
        return [Lack(f"the right to make namespaces, which a container has only if privileged ({refusal})")]
    lacks = []
    for module, probe in PROBES.items():
        if can_probe and host.has(probe.split()[0]):
            failure = host.failure_of(f"{UNSHARE} {probe}")
        else:
            failure = _absence_of(host, module)
        if failure:
            lacks.append(_module_lack(host, module, failure))
    return lacks


def _absence_of(host: Host, module: str) -> str:
    """Report a module that the kernel lists neither as built in nor as loadable, if it has such lists."""
    listed = "".join(host.read(f"lib/modules/{host.release}/modules.{kind}") for kind in ("dep", "builtin"))
    is_absent = listed and f"/{module}.ko" not in listed and not (host.root / "sys/module" / module).exists()
    return "this kernel was built without it" if is_absent else ""


def _module_lack(host: Host, module: str, failure: str) -> Lack:
    text = f"the kernel's {module} driver ({failure})"
    is_loadable = f"/{module}.ko" in host.read(f"lib/modules/{host.release}/modules.dep")
    if not is_loadable or (host.root / "sys/module" / module).exists():
        return Lack(text)
    return Lack(text, "" if host.has("modprobe") else "kmod", f"modprobe {module}")


def _loop_lacks(host: Host) -> "list[Lack]":
    """Ask the driver for a device, since /dev/loop-control is there even while the module is unloaded."""
    failure = _absence_of(host, "loop")
    if host.is_root:
        try:
            with (host.root / "dev/loop-control").open("r+b", buffering=0) as control:
                device = host.root / f"dev/loop{fcntl.ioctl(control, LOOP_CTL_GET_FREE)}"
            (host.root / "sys/module/loop/parameters/max_part").read_text()
            if device.exists():  # the sandbox makes its own nodes, but a container may forbid their use
                device.open("rb").close()
        except OSError as error:
            failure = f"{error.filename or '/dev/loop-control'}: {error.strerror}"
    return [_module_lack(host, "loop", failure)] if failure else []


def _inotify_lacks(host: Host) -> "list[Lack]":
    lacks = []
    for name, wanted in INOTIFY.items():
        found = int(host.read(f"proc/sys/fs/inotify/{name}") or wanted)
        if found < wanted:
            text = f"fs.inotify.{name} of {wanted}, until the next reboot: with {found}, machines may fail"
            command = f"sysctl -w fs.inotify.{name}={wanted}"
            lacks.append(Lack(text, "" if host.has("sysctl") else "procps", command, stops=False))
    return lacks


def _room_lacks(host: Host, goal: Goal) -> "list[Lack]":
    lacks = []
    sizes = [int(kib) * 1024 for kib in re.findall(r"MemTotal: *(\d+)", host.read("proc/meminfo"))]
    # A container sees the host's memory, and its own limit at the top of the cgroup tree.
    limits = (host.read(f"sys/fs/cgroup/{file}") for file in ("memory.max", "memory/memory.limit_in_bytes"))
    sizes += [int(limit) for limit in limits if limit.strip().isdigit()]
    if sizes and min(sizes) < goal.memory_gib * 2**30:
        lacks.append(Lack(f"{goal.memory_gib} GiB of memory: there are {min(sizes) / 2**30:.1f}"))
    cache_gib = 0 if (host.cache / "mirror").exists() else CACHE_GIB
    cache, state = (next(filter(Path.exists, [path, *path.parents])) for path in (host.cache, host.state))
    needs = [(state, "STATE", goal.disk_gib), (cache, "CACHE", cache_gib)]
    if cache.stat().st_dev == state.stat().st_dev:
        needs = [(cache, "CACHE", goal.disk_gib + cache_gib)]
    for folder, variable, wanted in needs:
        free = shutil.disk_usage(folder).free / 2**30
        if free < wanted:
            fix = f"Free some, or set KEELSON_SANDBOX_{variable} to a folder on another disk"
            lacks.append(Lack(f"{wanted} GiB of free disk in {folder}: there are {free:.1f}. {fix}"))
    return lacks


def find_lacks(host: Host, goal: str) -> "list[Lack]":
    lacks = ([] if goal == "start" else python_lacks(host)) + program_lacks(host, GOALS[goal].programs)
    if not GOALS[goal].memory_gib or host.system != "Linux" or (goal == "start" and not host.is_root):
        return lacks
    for_machines = machine_lacks(host, GOALS[goal])
    if host.is_root:
        return lacks + for_machines
    # Without root no machine boots, so these can wait until the user comes back as root.
    return lacks + [
        lack._replace(text=f"to boot machines, {lack.text}", stops=False) for lack in for_machines
    ]


def fixes(lacks: "list[Lack]") -> "list[str]":
    packages = " ".join(sorted({lack.package for lack in lacks if lack.package}))
    installs = ["apt-get update", f"apt-get install --yes --no-install-recommends {packages}"]
    return (installs if packages else []) + [lack.command for lack in lacks if lack.command]


def report(host: Host, lacks: "list[Lack]") -> str:
    heading = "This host lacks:" if any(lack.stops for lack in lacks) else "Going on, though this host lacks:"
    lines = [heading, *(f"  - {lack.text}" for lack in lacks)]
    line = " && ".join(("" if host.is_root else "sudo ") + command for command in fixes(lacks))
    if "apt-get" in line and not host.has("apt-get"):
        lines += ["Use this system's package manager to do what this does on Debian:", f"  {line}"]
    elif line:
        lines += [
            "Paste this line:" if all(fixes([lack]) for lack in lacks) else "In part, the fix is:",
            f"  {line}",
        ]
    return "\n".join(lines)


def install(host: Host, lacks: "list[Lack]") -> None:
    """Run the fixes, naming each. A failure is left for the next check to find."""
    _say("\n".join(["Setting up what this host lacks:", *(f"  - {lack.text}" for lack in lacks)]))
    environment = dict(os.environ, PATH=host.path, DEBIAN_FRONTEND="noninteractive")
    for command in fixes(lacks):
        _say(f"+ {command}")
        # A host that has just booted is often still installing its own updates.
        options = ["--quiet", "-oDPkg::Lock::Timeout=300"] if command.startswith("apt-get") else []
        if host.has(command.split()[0]):
            subprocess.call(command.split() + options, env=environment, stdin=subprocess.DEVNULL)


def check(host: Host, goal: str, may_install: bool = False) -> bool:
    """Tell the user what is missing, and return whether the goal can be reached all the same."""
    lacks = find_lacks(host, goal)
    is_hopeless = any(lack.stops and not fixes([lack]) for lack in lacks)
    if may_install and host.is_root and host.has("apt-get") and fixes(lacks) and not is_hopeless:
        install(host, [lack for lack in lacks if fixes([lack])])
        lacks = find_lacks(host, goal)
    if lacks:
        _say(report(host, lacks))
    return not any(lack.stops for lack in lacks)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check that this host has what a goal needs.")
    parser.add_argument("goal", choices=sorted(GOALS))
    parser.add_argument("--install", action="store_true", help="as root on Debian or Ubuntu, apply the fixes")
    arguments = parser.parse_args()
    sys.exit(0 if check(Host(), arguments.goal, arguments.install) else 1)
