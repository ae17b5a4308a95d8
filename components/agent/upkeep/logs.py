"""Gathers the last lines that this machine's programs have logged, for `keelson logs`."""

from ...protocol.bucket import MAX_BYTES
from ...protocol.errors import Failure
from ...protocol.redaction import redacted
from ..control_plane import static_pods
from ..machine import Machine
from ..system import run
from ..trust import secrets

ESCAPED_BYTES = 2  # that a character takes in JSON, on average at most, so that an answer can be read


def recent(machine: Machine, lines: int, program: str) -> dict[str, list[str]]:
    settings = machine.settings
    units = {"agent": "keelson-agent"}
    units |= {name: name for name in ("containerd", "kubelet", "haproxy") if settings.node}
    units |= {f"etcd-{cluster}": f"etcd-{cluster}" for cluster in settings.etcd_members}
    every = [*units, *(static_pods.components(machine) if settings.runs_api_server else ())]
    if program and program not in every:
        raise Failure(f"it runs no {program}. Choose from {', '.join(every)}")
    chosen, found = [program] if program else every, {}
    for name in chosen:
        log = _journal(units[name], lines) if name in units else static_pods.last_lines(name, lines)
        text = secrets.scrubbed("\n".join(redacted(log)))
        found[name] = text[-(MAX_BYTES // ESCAPED_BYTES // len(chosen)) :].splitlines()
    return found


def _journal(unit: str, lines: int) -> list[str]:
    options = ("--quiet", "--utc", "--no-hostname", "--output=short-iso")
    return run("journalctl", *options, f"--unit={unit}", f"--lines={lines}").splitlines()
