"""Gives containerd the stack's registries: a folder for each, with its mirrors and CAs, and the logins."""

import shutil
from pathlib import Path

from ...protocol import containerd
from ..machine import Machine
from ..system import write
from ..trust import secrets

FOLDER = Path(containerd.HOSTS_FOLDER)
MARK = ".keelson"  # in the folders that are not a cloudConfig's


def write_hosts(machine: Machine) -> None:
    wanted = machine.node.registries
    for mark in FOLDER.glob(f"*/{MARK}"):
        if mark.parent.name not in wanted:
            shutil.rmtree(mark.parent)
    for name, registry in wanted.items():
        files = {MARK: "", **containerd.host_files(registry)}
        for file, text in files.items():
            write(FOLDER / name / file, text)
        for stale in (FOLDER / name).iterdir():
            if stale.name not in files:
                stale.unlink()


def logins(machine: Machine) -> dict[str, dict[str, str]]:
    """Return the user's name and password for each host that has them."""
    return {
        host: {
            "username": auth["username"],
            "password": secrets.value(machine, auth["password"]).rstrip("\r\n"),
        }
        for host, auth in containerd.logins(machine.node.registries).items()
    }
