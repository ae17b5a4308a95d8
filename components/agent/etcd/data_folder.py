"""Keeps an etcd member's data on its volume. Each change can be repeated after a crash at any point."""

import json
import shutil
from pathlib import Path

from ..system import write


class DataFolder:
    def __init__(self, volume: Path) -> None:
        self.path = volume / "data"
        self.draft = volume / "data.new"  # where a backup is restored before it takes the data's place
        self._old = volume / "data.old"
        self._generation_file = volume / "generation"
        self._note = volume / "data.old.json"

    @property
    def has_data(self) -> bool:
        return (self.path / "member/wal").exists()

    @property
    def generation(self) -> str | None:
        return self._generation_file.read_text() if self._generation_file.exists() else None

    @property
    def set_aside_for(self) -> str | None:
        """The generation that replaced the data in data.old."""
        return json.loads(self._note.read_text())["replacedBy"] if self._note.exists() else None

    def begin(self, generation: str, *, from_draft: bool = False) -> None:
        """Make room for a generation's data. What is there moves to data.old, which holds one copy."""
        if self.has_data:
            shutil.rmtree(self._old, ignore_errors=True)
            write(self._note, json.dumps({"generation": self.generation, "replacedBy": generation}))
            self.path.rename(self._old)
        write(self._generation_file, generation)
        if from_draft:
            shutil.rmtree(self.path, ignore_errors=True)  # without a log, it holds nothing
            self.draft.rename(self.path)

    def undo(self, abandoned: tuple[str, ...]) -> None:
        """Move away the data of these generations, and put back what was set aside for one of them."""
        if self.generation in abandoned:
            if self.path.exists():
                shutil.rmtree(self.draft, ignore_errors=True)
                self.path.rename(self.draft)
            self._generation_file.unlink()
        if self.set_aside_for in abandoned:
            if self._old.exists() and not self.has_data:
                write(self._generation_file, json.loads(self._note.read_text())["generation"] or "")
                self._old.rename(self.path)
            self._note.unlink()
