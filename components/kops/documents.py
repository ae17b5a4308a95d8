"""Reads YAML or JSON as kOps writes it, within limits that hold before any alias is expanded."""

import re
from typing import Any

import yaml

from ..spec.findings import ConfigError, Finding
from ..spec.loading.stack_file import MAX_BYTES, MAX_VALUES

MAX_DEPTH = 32
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.CSafeLoader):
    """Loads keys as text, and also any number whose spelling would be lost, such as 1.30 or 0440."""

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return str(node.value)

    def construct_whole(self, node: yaml.ScalarNode) -> int | str:
        return int(node.value) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", node.value) else str(node.value)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep) for key, value in node.value}


_Loader.add_constructor(f"{_TAG}int", _Loader.construct_whole)
for _name in ("float", "timestamp", "value", "merge"):
    _Loader.add_constructor(f"{_TAG}{_name}", _Loader.construct_text)


def _fault(place: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)


def _check_nesting(source: bytes | str) -> None:
    """Refuse tags and deep nesting before the document is built, which could exhaust the C stack."""
    depth = 0
    for event in yaml.parse(source, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _fault(event, f"it is nested more than {MAX_DEPTH} levels deep")
        if getattr(event, "tag", None) not in (None, f"{_TAG}str"):
            raise _fault(event, "manifests have no YAML tags; remove this one")


def _check_keys(node: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _fault(key, "a key must be text; if this is a template, render it first")
        if key.value in seen:
            raise _fault(key, f"{key.value!r} is set twice; is a --- missing between two documents?")
        seen.add(key.value)


def _check_expansion(source: bytes | str) -> None:
    pending = [(node, 0) for node in yaml.compose_all(source, _Loader)]
    values = characters = 0
    while pending:
        node, depth = pending.pop()
        values += 1
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        elif isinstance(node, yaml.MappingNode):
            _check_keys(node)
            pending += [(part, depth + 1) for pair in node.value for part in pair]
        else:
            pending += [(item, depth + 1) for item in node.value]
        if values > MAX_VALUES or characters > MAX_BYTES or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values, {MAX_DEPTH} levels or {MAX_BYTES // 2**20} MiB"
            raise _fault(node, f"with its aliases expanded, it passes the limit of {limits}")


def parse(source: bytes | str) -> list[Any]:
    """Return the documents that aren't empty. Raise ConfigError if the source can't be read."""
    if len(source) > MAX_BYTES:
        raise ConfigError([Finding("", f"is larger than the limit of {MAX_BYTES // 2**20} MiB")])
    try:
        _check_nesting(source)
        _check_expansion(source)
        return [document for document in yaml.load_all(source, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        cause = " ".join(filter(None, (error.problem, error.context)))
        raise ConfigError([Finding("", f"can't be read as YAML: {place}{cause}")]) from None
    except yaml.reader.ReaderError as error:
        cause = f"{error.reason} at byte {error.position}"
        raise ConfigError([Finding("", f"is not YAML text: {cause}; save it as UTF-8")]) from None


def embedded(text: str) -> Any:
    """Parse a field's text, such as a policy. Return None unless it is exactly one valid document."""
    try:
        documents = parse(text)
    except ConfigError:
        return None
    return documents[0] if len(documents) == 1 else None
