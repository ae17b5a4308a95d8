"""Fetches the stack's secrets from the bucket, and keeps them out of all that the agent reports."""

import re
from collections.abc import Mapping
from pathlib import Path

from ...protocol import layout
from ...protocol.errors import Failure
from ...protocol.redaction import HIDDEN
from ..machine import Machine
from ..system import STATE, write

# By name and version, so that undoing a change finds the former value, which the bucket no longer has.
KEPT = STATE / "secrets"
WRITTEN = STATE / "secret-files"
SHORTEST_WORD = 8


def value(machine: Machine, reference: Mapping[str, str]) -> str:
    name = reference["secret"]
    version = machine.settings.secrets[name]
    if (kept := KEPT / f"{name}.{version}").exists():
        return kept.read_bytes().decode()
    if (document := machine.bucket.read(layout.secret(name))) is None:
        raise Failure(f"the bucket has no secret {name}")
    write(KEPT / f"{name}.{document['version']}", document["value"])
    return str(document["value"])


def write_files(machine: Machine) -> None:
    """Write the group's secretFiles, and delete those that it no longer has."""
    wanted = machine.settings.secret_files
    before = WRITTEN.read_text().splitlines() if WRITTEN.exists() else []
    for path in set(before) - wanted.keys():
        Path(path).unlink(missing_ok=True)
    if wanted or before:
        write(WRITTEN, "\n".join(sorted(wanted)))
    for path, reference in wanted.items():
        write(Path(path), value(machine, reference))


def forget_unused(machine: Machine) -> None:
    wanted = {f"{name}.{version}" for name, version in machine.settings.secrets.items()}
    for file in KEPT.glob("*"):
        if file.name not in wanted:
            file.unlink()


def scrubbed(text: str) -> str:
    """Hide each secret, and each long word of one: a program that can't parse a file may quote a part."""
    values = [file.read_text().strip() for file in KEPT.glob("*")]
    words = {word for one in values for word in re.split(r"""[\s"',{}\[\]]+""", one)}
    telling = {word for word in words if len(word) >= SHORTEST_WORD and not word.endswith(":")}
    for secret in sorted(filter(None, {*values, *telling}), key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text
