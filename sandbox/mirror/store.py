"""Keeps the mirror's builds in the cache.

Each folder is named after its recipe, and is complete or absent.
"""

import fcntl
import hashlib
import json
import platform
import shutil
from collections.abc import Callable
from pathlib import Path

from .. import progress
from ..errors import SandboxError
from ..paths import cache_dir

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
ARCHITECTURES = tuple(_ARCHITECTURES.values())


def architecture() -> str:
    """Return the host's architecture, as Debian, Go and OCI all spell it."""
    machine = platform.machine()
    if machine not in _ARCHITECTURES:
        raise SandboxError(
            f"The sandbox's machines run on the host's processor, and there are no builds for {machine}. "
            f"Use a Linux host with one of: {', '.join(_ARCHITECTURES)}."
        )
    return _ARCHITECTURES[machine]


def built(name: str, recipe: object, build: Callable[[Path, Path], None]) -> Path:
    """Return the folder for this recipe. If there is none, `build(output, scratch)` fills it first."""
    key = hashlib.sha256(json.dumps([architecture(), recipe], sort_keys=True).encode()).hexdigest()
    folder = cache_dir() / "mirror" / f"{name}-{key[:12]}"
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            # The holder's commands have deadlines, and the lock ends with its process.
            with progress.step(f"Waiting for another build of the mirror's {name}"):
                fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _build_aside(folder, folder.parent / f"{name}.partial", build)
    return folder


def _build_aside(folder: Path, scratch: Path, build: Callable[[Path, Path], None]) -> None:
    # A failed build stays, for its log, until the next attempt.
    if scratch.exists():
        shutil.rmtree(scratch)
    output = scratch / "output"
    output.mkdir(parents=True)
    build(output, scratch)
    output.rename(folder)
    shutil.rmtree(scratch)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
