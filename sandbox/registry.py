"""The list of sandboxes that were started and not yet stopped, which `stop --all` goes through.

Each has a folder in the cache, so it can be cleaned up even if its state folder has been deleted.
"""

import shutil
from contextlib import suppress
from pathlib import Path

from .paths import cache_dir, sandbox_name, state_dir


def entry() -> Path:
    """Return this sandbox's folder in the registry."""
    return _folder() / sandbox_name()


def add() -> None:
    entry().mkdir(parents=True, exist_ok=True)
    (entry() / "state").symlink_to(state_dir().resolve())


def remove() -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(entry())


def state_folders() -> list[Path]:
    """Return the state folder of every listed sandbox."""
    found = []
    for listed in sorted(_folder().glob("*")):
        with suppress(FileNotFoundError):  # it is starting or stopping at this moment
            found.append((listed / "state").readlink())
    return found


def _folder() -> Path:
    return cache_dir() / "sandboxes"
