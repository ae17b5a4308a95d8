"""Points this process at the sandbox's DNS server, without affecting the host's other processes."""

import ctypes
import os
import re
from pathlib import Path

from ..errors import SandboxError
from ..files import write_atomically
from . import home

CLONE_NEWNS = 0x20000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
NSSWITCH = Path("/etc/nsswitch.conf")
NSCD = Path("/var/run/nscd")


def use_privately(address: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def check(result: int, what: str) -> None:
        if result:
            raise SandboxError(f"Could not {what} for the operator: {os.strerror(ctypes.get_errno())}.")

    def mount(source: Path | str, target: Path | str, kind: bytes | None, flags: int) -> None:
        result = libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None)
        check(result, f"mount {target}")

    def cover(target: Path, text: str) -> None:
        replacement = home.folder() / target.name
        # Replacing the file would pull it from under the commands that are running.
        if not replacement.exists():
            write_atomically(replacement, text)
        mount(replacement, target, None, MS_BIND)

    check(libc.unshare(CLONE_NEWNS), "make a mount namespace")
    mount("none", "/", None, MS_REC | MS_SLAVE)
    cover(Path("/etc/resolv.conf"), f"nameserver {address}\n")
    # systemd-resolved and nscd are asked through sockets, and would answer from the host's network.
    if NSSWITCH.exists():
        cover(NSSWITCH, re.sub(r"(?m)^\s*hosts:.*$", "hosts: files dns", NSSWITCH.read_text()))
    if NSCD.is_dir():
        mount("none", NSCD, b"tmpfs", 0)
