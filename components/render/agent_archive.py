"""Packs the agent into one file that Python can run.

The file's hash is in every machine's user data, so a different byte reaches every machine. It therefore
holds code alone, and is the same on every computer, day and version of Python. A traceback from a machine
has the file, the function and the text of each line; only its line numbers are the archive's own.
"""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..protocol import layout
from .stripping import strip_source

PACKAGE = Path(__file__).parents[1]
# Of plan/, only the agent's own decisions ship, so that a change to the operator's rolls no machine.
SHIPPED = (
    "agent/**/*.py",
    "protocol/*.py",
    "plan/__init__.py",
    *(f"plan/{name}.py" for name in ("catching_up", "member_start", "repair")),
)


@dataclass(frozen=True)
class Archive:
    content: bytes
    sha256: str

    @property
    def key(self) -> str:
        return f"{layout.AGENT}{self.sha256}.pyz"


@cache
def agent_archive() -> Archive:
    return pack(read_sources(PACKAGE))


def read_sources(package: Path) -> dict[str, str]:
    """Return the text of each file that ships, by its name in the archive."""
    sources = {
        f"keelson_agent/{file.relative_to(package).as_posix()}": file.read_text(encoding="utf-8")
        for pattern in SHIPPED
        for file in package.glob(pattern)
    }
    sources["__main__.py"] = sources.pop("keelson_agent/agent/__main__.py")
    return sources | {"keelson_agent/__init__.py": ""}


def pack(sources: Mapping[str, str]) -> Archive:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # not compressed, since versions of zlib differ
        for name, source in sorted(sources.items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix, whatever this computer runs
            archive.writestr(entry, strip_source(source))
    return Archive(buffer.getvalue(), hashlib.sha256(buffer.getvalue()).hexdigest())
