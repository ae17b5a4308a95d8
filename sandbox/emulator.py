"""The Python packages that emulate AWS, which a plain install of Keelson leaves out.

An environment that lacks them is never changed. They are installed into the sandbox's cache, and each of the
sandbox's processes puts that folder on its own import path. The user's programs never see it.
"""

import hashlib
import sys
import sysconfig
from pathlib import Path

from .paths import cache_dir

REQUIREMENTS = Path(__file__).parent / "data" / "requirements.txt"


def requirements() -> list[str]:
    return [line for line in REQUIREMENTS.read_text().splitlines() if line and not line.startswith("#")]


def folder() -> Path:
    """Return the folder of the cached packages. It differs for each Python and set of requirements."""
    python = f"{sys.implementation.cache_tag}{sys.abiflags}"
    key = hashlib.sha256(repr([sysconfig.get_platform(), requirements()]).encode()).hexdigest()
    return cache_dir() / "python" / f"{python}-{key[:12]}"


def is_importable() -> bool:
    """Return whether the import path holds every package, in a version that suits."""
    from importlib import metadata

    from packaging.requirements import Requirement

    try:
        return all(
            wanted.specifier.contains(metadata.version(wanted.name), prereleases=True)
            for wanted in map(Requirement, requirements())
        )
    except metadata.PackageNotFoundError:
        return False


def use_cached() -> None:
    """Put the cached packages on the import path, if there are any and the environment's won't do."""
    if folder().exists() and not is_importable():
        # First, or the environment's own moto, of another version, would be found.
        sys.path.insert(0, str(folder()))
