"""The files that a group has proven in place, which a machine that boots with earlier ones takes too."""

from dataclasses import dataclass
from typing import Any, Self

from .documents import required
from .machine_files import Files


@dataclass(frozen=True)
class Settled:
    files: Files
    sources: frozenset[str]  # the digests of the files from which the operator has found a way in place
    seconds: int  # how long a machine may take before it undoes the change

    def to_document(self) -> dict[str, Any]:
        return {"files": dict(self.files), "from": sorted(self.sources), "seconds": self.seconds}

    @classmethod
    def from_document(cls, document: object) -> Self:
        sources = frozenset(required(document, "from", list))
        return cls(required(document, "files", dict), sources, required(document, "seconds", int))
