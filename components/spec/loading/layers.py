"""Lays a stack's config over what it shares with other stacks: Pulumi.yaml's `config`, and its bases."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..findings import ConfigError, Finding, Report, join, shown
from ..readers import values
from .stack_file import parse_stack_file, read_bytes

NAMESPACE = "keelson"
EXTENDS = "extends"
PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml", "Pulumi.json")
MAX_BASES = 32

Config = dict[str, Any]
ReadFile = Callable[[str], bytes]  # raises ConfigError

_OWN_KEY = re.compile(rf"(?:{NAMESPACE}:(?:config:)?)?([^:]+)")


@dataclass(frozen=True)
class Place:
    """Where a stack's file lies: on disk, or in a commit."""

    folder: str
    project: str | None = None  # the path of Pulumi.yaml, if its config is to be read
    read: ReadFile = read_bytes


@dataclass
class Layered:
    values: Config
    sources: dict[str, bytes] = field(default_factory=dict)  # the content of each base, by its path
    layers: list[tuple[str, Config]] = field(default_factory=list)  # strongest first. The stack's has no name

    def attributed(self, findings: list[Finding]) -> list[Finding]:
        """Have each finding name the file that sets its value, unless that is the stack's own."""
        if len(self.layers) < 2 or not findings:
            return findings
        files = {path: file for file, layer in reversed(self.layers) for path in _paths(layer)}
        found = []
        for finding in findings:
            ends = [
                len(finding.path),
                *reversed([edge.start() for edge in re.finditer(r"[.\[]", finding.path)]),
            ]
            file = next((files[finding.path[:end]] for end in ends if finding.path[:end] in files), "")
            found.append(replace(finding, message=f"{finding.message} (in {file})") if file else finding)
        return found


def project_around(folder: Path) -> Path | None:
    """Return the project's file, found as Pulumi finds it: in this folder or the nearest above."""
    above = (folder.absolute(), *folder.resolve().parents)
    return next(filter(Path.is_file, (parent / name for parent in above for name in PROJECT_FILES)), None)


def place_of(stack_file: Path) -> Place:
    project = project_around(stack_file.parent)
    return Place(str(stack_file.parent), str(project) if project else None)


def place_of_program() -> Place:
    """Return where the current project keeps its stacks. Pulumi has applied Pulumi.yaml's config already."""
    if not (project := project_around(Path.cwd())):
        return Place(".")
    document = parse_stack_file(read_bytes(str(project)), project.name, Report())
    _project_config(document, project.name, report := Report())
    if refused := [error for error in report.errors if error.path == EXTENDS]:
        raise ConfigError(refused)
    folder = document.get("stackConfigDir") if isinstance(document, dict) else None
    return Place(posixpath.relpath(project.parent / str(folder or ".")))


def layered(stack: Mapping[str, Any], place: Place, report: Report) -> Layered:
    """Return the config that the program gets. The stack wins, then Pulumi.yaml, then the last base."""
    found = Layered(dict(stack), layers=[("", _by_name(stack))])
    if place.project:
        name = posixpath.basename(place.project)
        shared = _project_config(parse_stack_file(place.read(place.project), name, Report()), name, report)
        # Pulumi takes a key's whole value from one file or the other.
        taken = {key: value for key, value in shared.items() if _name(key) not in found.layers[0][1]}
        found.values |= taken
        found.layers += [(name, _by_name(taken))] if taken else []
    bases = list(_bases(_take_extends(found.values, "", report), place.folder, (), place, found, report))
    for file, config in reversed(bases):
        found.layers.append((file, config))
    inherited: Config = {}
    for _, config in bases:
        inherited = _merged(inherited, config)
    keys = {_name(key): key for key in found.values}
    for name, value in inherited.items():
        if name not in keys:
            found.values[f"{NAMESPACE}:{name}"] = value
        elif values.is_unset(own := found.values[keys[name]]):
            del found.values[keys[name]]
        else:
            found.values[keys[name]] = _merged(value, own)
    return found


def holds_ciphertext(value: object) -> bool:
    if isinstance(value, dict):
        is_ciphertext = len(value) == 1 and isinstance(value.get("secure"), str)
        return is_ciphertext or any(map(holds_ciphertext, value.values()))
    return isinstance(value, list) and any(map(holds_ciphertext, value))


def _name(key: str) -> str:
    """Return a key of Keelson's without its namespace, and any other as it is."""
    own = _OWN_KEY.fullmatch(key)
    return own[1] if own else key.replace(":config:", ":")


def _by_name(config: Mapping[str, Any]) -> Config:
    return {_name(key): value for key, value in config.items()}


def _paths(value: Any, path: str = "") -> Iterator[str]:
    value = _decoded(value)
    for step, item in value.items() if isinstance(value, dict) else ():
        yield join(path, step)
        yield from _paths(item, join(path, step))


def _decoded(value: Any) -> Any:
    try:
        return values.decoded(value)
    except ValueError:  # the setting's own reader reports it
        return value


def _project_config(document: Any, file: str, report: Report) -> Config:
    declared = document.get("config") if isinstance(document, dict) else None
    found: Config = {}
    for key, entry in declared.items() if isinstance(declared, dict) else ():
        full = key if ":" in key else f"{document.get('name')}:{key}"
        if not full.startswith((f"{NAMESPACE}:", "aws:")):
            continue
        if _name(full) == EXTENDS:
            report.error(EXTENDS, f"can't be in {file}; set it in each stack's file")
        elif not isinstance(entry, dict):
            found[full] = entry
        elif not entry.keys() <= {"value", "default", "type", "description", "secret", "items"}:
            report.error(_name(full), f"must be written as {{value: ...}}, or Pulumi refuses it (in {file})")
        elif given := [entry[kind] for kind in ("value", "default") if kind in entry]:
            found[full] = given[0]
    return found


def _take_extends(config: Config, suffix: str, report: Report) -> list[str]:
    """Remove `extends` from a config, and return the files that it names."""
    named = [config.pop(key) for key in list(config) if _name(key) == EXTENDS]
    try:
        is_set = named and not values.is_unset(named[0])
        return values.list_of(values.text, unique=True)(named[0]) if is_set else []
    except ValueError as error:
        raise ConfigError([*report.errors, Finding(EXTENDS, f"{error}{suffix}")]) from None


def _bases(
    names: list[str], folder: str, through: tuple[str, ...], place: Place, found: Layered, report: Report
) -> Iterator[tuple[str, Config]]:
    """Yield each base after those that it extends. One that is reached twice counts the first time."""
    for name in names:
        path, suffix = (
            posixpath.normpath(posixpath.join(folder, name)),
            f" (in {through[-1]})" if through else "",
        )
        try:
            if path in through:
                raise ValueError(f"goes round in a circle: {' extends '.join([*through, path])}")
            if posixpath.isabs(name):
                raise ValueError(f"{name} must be relative to the file that names it{suffix}")
            if path in found.sources:
                continue
            if len(found.sources) == MAX_BASES:
                raise ValueError(f"leads to more than {MAX_BASES} files")
            found.sources[path] = place.read(path)
            config = _base_config(path, found.sources[path], report)
        except ValueError as error:
            raise ConfigError([*report.errors, Finding(EXTENDS, str(error))]) from None
        except ConfigError as refusal:
            raise ConfigError(Finding(EXTENDS, f"{error}{suffix}") for error in refusal.errors) from None
        further = _take_extends(config, f" (in {path})", report)
        yield from _bases(further, posixpath.dirname(path), (*through, path), place, found, report)
        yield path, config


def _base_config(path: str, source: bytes, report: Report) -> Config:
    own = Report()
    document = parse_stack_file(source, path, own)
    config = document.get("config") if isinstance(document, dict) else None
    if not isinstance(config, dict):
        raise ValueError(
            f"{path} must have its settings under `config`, as a stack's file does, not {shown(document)}"
        )
    kept: Config = {}
    for key, value in config.items():
        if ":" in (name := _name(key)):
            own.error(
                key, "can't be in a base, which only Keelson reads; set it in the stack or in Pulumi.yaml"
            )
        elif name == "secrets" or holds_ciphertext(value):
            own.error(
                name, "can't be a secret in a base, since each stack has its own key; set it in the stack"
            )
        elif name in kept:
            own.error(name, "is set twice, with and without its namespace; remove one")
        else:
            kept[name] = value
    for findings, note in ((own.errors, report.error), (own.warnings, report.warn)):
        for finding in findings:
            note(finding.path, f"{finding.message} (in {path})")
    return kept


def _dotted(value: Any, prefix: str) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{prefix}.{key}"
        yield from _dotted(item, f"{prefix}.{key}")


def _merged(base: Any, over: Any) -> Any:
    """Merge maps key by key. A null takes a key out, and anything else replaces."""
    base, over = _decoded(base), _decoded(over)
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    # `pulumi config set --path` splits a key such as memory.available, and must still win over it.
    respelt = {name for key, item in over.items() for name in _dotted(item, key)}
    found = {key: item for key, item in base.items() if key not in respelt}
    for key, item in over.items():
        if key in base and item in (None, "null"):
            found.pop(key, None)
        else:
            found[key] = _merged(base[key], item) if key in base else item
    return found
