"""Says where the sandbox keeps its files, all of which are outside the checkout."""

import hashlib
import os
from pathlib import Path


def cache_dir() -> Path:
    """Return the folder for downloads and builds. It outlives `stop`, and sandboxes share it."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keelson-sandbox"
    return Path(os.environ.get("KEELSON_SANDBOX_CACHE") or default).absolute()


def state_dir() -> Path:
    """Return the folder for this sandbox's machines, volumes, logs and Pulumi backend. `stop` removes it."""
    return Path(os.environ.get("KEELSON_SANDBOX_STATE") or cache_dir() / "state").absolute()


def sandbox_name() -> str:
    """Return a name that no other sandbox on the host has, derived from the state folder."""
    return "keelson-sandbox-" + hashlib.sha256(bytes(state_dir().resolve())).hexdigest()[:12]
