"""Runs Debian's haproxy from the cache, whatever the host's own libraries are."""

from ..errors import SandboxError
from . import debian


def command(name: str) -> list[str]:
    """Return an argv prefix that runs the program by Debian's loader.

    It can't re-execute itself (haproxy -W).
    """
    bundle = debian.folder() / "tools"
    programs = {path.name: path for path in (bundle / "usr" / "sbin").iterdir()}
    if name not in programs:
        raise SandboxError(f"The mirror has no program {name!r}, only {', '.join(sorted(programs))}.")
    loader = next(bundle.rglob("ld-linux*"))
    libraries = next(bundle.rglob("libc.so.6")).parent
    return [str(loader), "--inhibit-cache", "--library-path", str(libraries), str(programs[name])]
