"""Formats the sandbox's status for people to read."""

from typing import Any

from ..daemon_files import Running

COLUMNS = ("id", "name", "address", "state")
SECTIONS = {
    "problems": "Problems",
    "refused_launches": "Launches refused, because the host has no room",
    "denied": "Denied to the operator by its policy",
    "hardships": "Dealt out, because it is harsh",
    "cut_zones": "Zones that are cut off",
    "made_up": "Made up, because a stack expected it to exist",
    "substitutions": "Substituted",
    "missing": "Not rehearsed, because the sandbox lacks it",
    "pods_without_images": "Pods that can't run, for lack of their images",
    "fetched": "Fetched from the mirror",
}
NO_MACHINES = "Booting machines needs Linux and root, so only AWS's APIs run: enough for `pulumi preview`."


def describe(sandbox: Running, status: dict[str, Any]) -> list[str]:
    lines = [f"The sandbox is running{' with a VPN' if sandbox.vpn else ''}. AWS's APIs: {sandbox.api_url}"]
    if not sandbox.machines:
        lines.append(NO_MACHINES)
    if sandbox.harsh_seed is not None:
        lines.append(f"AWS is harsh, with the seed {sandbox.harsh_seed}.")
    if sandbox.virtualization:
        lines.append(f"Machines run under QEMU ({sandbox.virtualization}), on Debian's own kernel.")
    if sandbox.mirror:
        lines.append(f"The network is closed: downloads come only from {sandbox.mirror}.")
    lines += ["", *(_table(status["instances"]) if status["instances"] else ["No instances."])]
    for key, heading in SECTIONS.items():
        if status.get(key):
            lines += ["", f"{heading}:", *(f"  {item}" for item in status[key])]
    return lines


def _table(instances: list[dict[str, Any]]) -> list[str]:
    rows = [[column.upper() for column in COLUMNS]]
    rows += [[str(instance[column] or "-") for column in COLUMNS] for instance in instances]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
