"""Writes the files that the control plane's flags name, in a folder for each program's pod."""

from pathlib import Path

from ...protocol import layout
from ..machine import Machine
from ..system import write
from ..trust import secrets

FOLDER = Path(layout.CONFIG_FILES)


def place(machine: Machine, component: str) -> None:
    wanted = machine.settings.config_files.get(component, {})
    for present in (FOLDER / component).glob("*"):
        if present.name not in wanted:
            present.unlink()
    for name, file in wanted.items():
        write(FOLDER / component / name, file["text"] if "text" in file else secrets.value(machine, file))


def versions(machine: Machine, component: str) -> dict[str, str]:
    """Return something for each file that changes with it. It goes into a pod, so it tells of no secret."""
    settings = machine.settings
    files = settings.config_files.get(component, {})
    return {name: file.get("text") or settings.secrets[file["secret"]] for name, file in files.items()}
