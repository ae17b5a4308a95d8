"""Reads kOps's manifests, and the documents that they hold as text. Both may be YAML or JSON."""

import re
from typing import Any

import yaml
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from ..spec.findings import ConfigError, Report
from ..spec.loading.yaml_loader import Loader
from ..spec.readers.values import Location

_TAG = "tag:yaml.org,2002:"
_RESOLVER: Any = Resolver()
_LETTERS = {"y": True, "Y": True, "n": False, "N": False}


class _EmbeddedLoader(Loader):
    """Reads YAML 1.1, where yes and off are booleans.

    Keys stay text, and so does any number whose spelling would be lost, such as 1.30 or 0440.
    """

    def scalar(self, event: yaml.ScalarEvent, location: Location) -> Any:
        if event.tag or event.style:
            return event.value
        tag = _RESOLVER.resolve(yaml.ScalarNode, event.value, (True, False))
        if tag == f"{_TAG}null":
            return None
        if tag == f"{_TAG}bool":
            return SafeConstructor.bool_values[event.value.lower()]
        return int(event.value) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", event.value) else event.value

    def key(self, written: str, value: Any) -> str:
        return written

    def check_tag(self, tag: str) -> None:
        if tag != f"{_TAG}str":
            raise ValueError("manifests have no YAML tags; remove this one")


class _ManifestLoader(_EmbeddedLoader):
    """Also reads y and n as booleans, as kOps's YAML library does and cloud-init's doesn't."""

    def scalar(self, event: yaml.ScalarEvent, location: Location) -> Any:
        if event.value in _LETTERS and not (event.tag or event.style):
            return _LETTERS[event.value]
        return super().scalar(event, location)

    def repeated_key_hint(self, location: Location) -> str:
        return "" if location else "; is a --- missing between two documents?"


def _documents(loader: Loader) -> list[Any]:
    documents = [document for document in loader.documents() if document is not None]
    if loader.report.errors:
        raise ConfigError(loader.report.errors)
    return documents


def parse(source: bytes | str) -> list[Any]:
    """Return the documents of a manifest file that aren't empty. Raises ConfigError."""
    return _documents(_ManifestLoader(source, "", Report()))


def embedded(text: str) -> Any:
    """Return the document in a field's text, such as a policy. None unless it holds exactly one."""
    try:
        documents = _documents(_EmbeddedLoader(text, "", Report()))
    except ConfigError:
        return None
    return documents[0] if len(documents) == 1 else None
