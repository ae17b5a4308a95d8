"""The agent as one file that Python can run."""

import hashlib
import io
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..protocol import layout

PACKAGE = Path(__file__).parents[1]
SHIPPED = ("agent", "protocol")


@dataclass(frozen=True)
class Archive:
    content: bytes
    sha256: str

    @property
    def key(self) -> str:
        return f"{layout.AGENT}{self.sha256}.pyz"


def _sources() -> dict[str, str]:
    """Return the text of each file in the archive, by its name there."""
    sources = {
        f"keelson_agent/{file.relative_to(PACKAGE).as_posix()}": file.read_text(encoding="utf-8")
        for folder in SHIPPED
        for file in (PACKAGE / folder).rglob("*.py")
    }
    sources["__main__.py"] = sources.pop("keelson_agent/agent/__main__.py")
    return sources | {"keelson_agent/__init__.py": ""}


@cache
def agent_archive() -> Archive:
    """The same bytes on every machine and day: a different hash would roll the cluster."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, source in sorted(_sources().items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3
            archive.writestr(entry, source)
    return Archive(buffer.getvalue(), hashlib.sha256(buffer.getvalue()).hexdigest())
