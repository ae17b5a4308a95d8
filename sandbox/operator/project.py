"""Finds a Pulumi project, and keeps its shadow: the folder in which Pulumi really runs.

Pulumi writes to stack files, so it never sees the user's. The shadow lies in a tree that repeats
the project's path. There the stack files are copies and everything else is a link, so relative
paths, those with `..` included, lead where they always did.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..errors import SandboxError
from ..files import locked, write_atomically
from . import home, stack_files

EXTENSIONS = ("yaml", "yml", "json")
STACK_FILE = re.compile(rf"Pulumi\.(.+)\.(?:{'|'.join(EXTENSIONS)})")


def shadow(path: Path) -> Path:
    """Return where an absolute path lies in the sandbox's shadow of the user's folders."""
    return home.folder() / "tree" / path.relative_to(path.anchor)


def original(path: Path) -> Path:
    """Return the user's own absolute path, given either that path or its shadow."""
    tree, path = shadow(Path("/")), Path(os.path.normpath(path.absolute()))
    for root in (tree, tree.resolve()):
        if path.is_relative_to(root):
            return "/" / path.relative_to(root)
    return path


@dataclass(frozen=True)
class Project:
    file: Path
    name: str
    stack_folder: Path

    @classmethod
    def around(cls, folder: Path) -> "Project | None":
        files = (parent / f"Pulumi.{kind}" for parent in (folder, *folder.parents) for kind in EXTENSIONS)
        if not (file := next(filter(os.path.isfile, files), None)):
            return None
        try:
            settings = yaml.load(file.read_bytes(), yaml.BaseLoader)
        except (OSError, yaml.YAMLError) as error:
            raise SandboxError(f"{file} can't be read: {error}") from error
        if not isinstance(settings, dict) or not isinstance(settings.get("name"), str):
            raise SandboxError(f"{file} does not name the project. Add `name: ...`.")
        # `config` is the setting's old name.
        named = (settings.get(key) for key in ("stackConfigDir", "config"))
        stack_folder = next((value for value in named if isinstance(value, str)), "")
        return cls(file, settings["name"], original(file.parent / stack_folder.lstrip("/")))

    @classmethod
    def last_used(cls) -> "Project | None":
        record = home.folder() / "last-project"
        return cls.around(Path(record.read_text())) if record.exists() else None

    def remember(self) -> None:
        write_atomically(home.folder() / "last-project", str(self.file.parent))

    def has_file_for(self, stack: str) -> bool:
        return any((shadow(self.stack_folder) / f"Pulumi.{stack}.{kind}").exists() for kind in EXTENSIONS)

    def refresh_shadow(self, *other_stack_files: Path) -> None:
        with locked(home.folder() / "lock"):
            folders = {self.file.parent, self.stack_folder, *(file.parent for file in other_stack_files)}
            # Outermost first: nothing may be written into a folder while it is still a link.
            for folder in sorted(folders.union(*(folder.parents for folder in folders))):
                _link_entries(folder)
            names = _names(self.stack_folder) | _names(shadow(self.stack_folder))
            files = [self.stack_folder / name for name in sorted(names) if STACK_FILE.fullmatch(name)]
            for file in (*files, *other_stack_files):
                stack_files.refresh(file, shadow(file))


def _names(folder: Path) -> set[str]:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        return set(os.listdir(folder))  # noqa: PTH208 (names are enough, and far quicker)
    return set()


def _link_entries(folder: Path) -> None:
    links = shadow(folder)
    if links.is_symlink():
        links.unlink()
    links.mkdir(parents=True, exist_ok=True)
    # Given the repository, Pulumi would run `git status`, which writes to its index.
    wanted, present = _names(folder) - {".git"}, _names(links)
    for name in wanted - present:
        (links / name).symlink_to(folder / name)
    for name in present - wanted:
        if (links / name).is_symlink():
            (links / name).unlink()
