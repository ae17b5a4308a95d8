"""Builds a machine's runc configuration.

A machine shares the host's kernel, and its root runs a kubelet and privileged pods. What is set here,
in `data/machine-init` and in `guest` keeps them from changing or stopping the host by accident.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import loop
from .addresses import METADATA_URL
from .guest import INIT

# Swap is the whole kernel's, and CAP_SYS_ADMIN would let a machine turn it on or off.
NO_SWAP = {"names": ["swapon", "swapoff"], "action": "SCMP_ACT_ERRNO"}
# By bit number. Left out on purpose: SYS_BOOT, SYS_MODULE, SYS_TIME, SYS_RAWIO, SYSLOG, and
# SYS_RESOURCE, with which a machine could make the host's processes the first to be killed for memory.
CAPABILITIES = {
    0: "CAP_CHOWN",
    1: "CAP_DAC_OVERRIDE",
    2: "CAP_DAC_READ_SEARCH",
    3: "CAP_FOWNER",
    4: "CAP_FSETID",
    5: "CAP_KILL",
    6: "CAP_SETGID",
    7: "CAP_SETUID",
    8: "CAP_SETPCAP",
    10: "CAP_NET_BIND_SERVICE",
    11: "CAP_NET_BROADCAST",
    12: "CAP_NET_ADMIN",
    13: "CAP_NET_RAW",
    14: "CAP_IPC_LOCK",
    15: "CAP_IPC_OWNER",
    18: "CAP_SYS_CHROOT",
    19: "CAP_SYS_PTRACE",
    21: "CAP_SYS_ADMIN",
    23: "CAP_SYS_NICE",
    27: "CAP_MKNOD",
    29: "CAP_AUDIT_WRITE",
    31: "CAP_SETFCAP",
    39: "CAP_BPF",
}
MEMORY_LIMIT = 4 * 2**30
PROCESS_LIMIT = 4000
# An overlay can't hold another's layers, and the kubelet measures the disk that these are on.
OFF_THE_OVERLAY = ("var/lib/containerd", "var/lib/kubelet")


@dataclass(frozen=True)
class Host:
    """What differs between the hosts that machines run on."""

    cgroup_v2: bool
    capability_bits: int


@dataclass(frozen=True)
class Settings:
    """What differs from one machine to the next."""

    hostname: str
    folder: Path  # has root/, disk/ and proc/
    cgroup: str
    network_namespace: str
    console: str
    volume_minors: Iterable[int]


def config(settings: Settings, host: Host) -> dict[str, Any]:
    own = [{"type": kind} for kind in ("pid", "mount", "cgroup", "ipc", "uts")]
    volumes = [
        {"allow": True, "type": "b", "major": loop.MAJOR, "minor": minor, "access": "rwm"}
        for minor in settings.volume_minors
    ]
    return {
        "ociVersion": "1.0.2",
        "hostname": settings.hostname,
        "root": {"path": str(settings.folder / "root")},
        "process": _process(host),
        "mounts": _mounts(settings),
        "linux": {
            "namespaces": [*own, {"type": "network", "path": settings.network_namespace}],
            "cgroupsPath": settings.cgroup,  # relative, so that it lies in the sandbox's cgroup
            "resources": {
                "memory": {"limit": MEMORY_LIMIT},
                "pids": {"limit": PROCESS_LIMIT},
                "devices": [{"allow": False, "access": "rwm"}, *volumes],
            },
            "seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [NO_SWAP]},
            "readonlyPaths": ["/proc/sys", "/proc/bus", "/proc/fs", "/proc/irq"],
            "maskedPaths": ["/proc/sysrq-trigger", "/proc/kcore", "/proc/acpi", "/sys/firmware"],
        },
    }


def _process(host: Host) -> dict[str, Any]:
    capabilities = [name for bit, name in CAPABILITIES.items() if host.capability_bits >> bit & 1]
    cgroup_v1 = ["SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1", "systemd.unified_cgroup_hierarchy=0"]
    return {
        "args": [f"/{INIT}", *([] if host.cgroup_v2 else cgroup_v1)],
        "cwd": "/",
        "user": {"uid": 0, "gid": 0},
        "env": [
            "container=oci",
            "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
            "LANG=C.UTF-8",
            f"AWS_EC2_METADATA_SERVICE_ENDPOINT={METADATA_URL}",
        ],
        "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
    }


def _fresh(destination: str, kind: str, *options: str) -> dict[str, Any]:
    return {"destination": destination, "type": kind, "source": kind, "options": list(options)}


def bound(destination: str, source: Path | str, access: str) -> dict[str, Any]:
    return _fresh(destination, "bind", "bind", access) | {"source": str(source)}


def _mounts(settings: Settings) -> list[dict[str, Any]]:
    return [
        _fresh("/proc", "proc", "nosuid", "nodev", "noexec"),
        _fresh("/dev", "tmpfs", "nosuid", "mode=755"),
        _fresh("/dev/pts", "devpts", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
        _fresh("/dev/shm", "tmpfs", "nosuid", "nodev"),
        _fresh("/sys", "sysfs", "ro", "nosuid", "nodev", "noexec"),
        _fresh("/sys/fs/cgroup", "cgroup", "rw"),
        _fresh("/run", "tmpfs", "mode=755"),
        _fresh("/tmp", "tmpfs"),
        bound("/dev/console", settings.console, "rw"),
        *(bound(f"/proc/{file.name}", file, "ro") for file in sorted((settings.folder / "proc").glob("*"))),
        *(bound(f"/{path}", settings.folder / "disk" / path, "rw") for path in OFF_THE_OVERLAY),
    ]
