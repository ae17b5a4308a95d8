"""Reads one side of a comparison: a stack file as it was, or as it will be."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from ..render.limits import all_errors
from ..spec.findings import ConfigError, Finding, Report
from ..spec.loading.layers import NAMESPACE, Place
from ..spec.loading.load import (
    CERTIFICATE_KEY,
    FILE_KEYS,
    RefusedSpecError,
    load_config,
    warn_of_stray_keys,
)
from ..spec.loading.stack_file import parse_stack_file
from ..spec.models.cluster import ClusterSpec

_ESC = Finding("environment", "values from Pulumi ESC are not in this file, so they are not compared")
_ENCRYPTION_KEYS = ("secretsprovider", "encryptedkey", "encryptionsalt")


@dataclass(frozen=True)
class Side:
    """A loaded stack file. If it has errors, `spec` is None or has defaults for the unreadable values."""

    spec: ClusterSpec | None = None
    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    opaque: dict[str, Any] = field(default_factory=dict)  # other config: compared, never shown
    encryption: dict[str, Any] = field(default_factory=dict)  # Pulumi's record of what encrypts the secrets
    is_blank: bool = False  # it has no config, as after `pulumi stack init`
    shares_config: bool = False  # a base or Pulumi.yaml gives it settings

    @property
    def is_absent(self) -> bool:
        return self.spec is None and not self.errors


def stack_named_by(file_name: str) -> str | None:
    named = re.fullmatch(r"Pulumi\.(.+)\.(yaml|yml|json)", file_name, re.DOTALL)
    return named[1] if named else None


def read_side(path: str, stack: str, place: Place) -> Side:
    """Load a stack file, reading it only once since it may be a pipe. An empty file means no stack."""
    report = Report()
    try:
        document = parse_stack_file(place.read(path), path, report)
    except ConfigError as refusal:
        return Side(errors=refusal.errors)
    if document is None:
        return Side()
    if not _is_stack_file(document):
        return Side(
            errors=[Finding("config", "a stack file is a map, with a map of settings under `config`")]
        )
    warn_of_stray_keys(document, report)
    # Pulumi hands a program its maps sorted, so the order in the file must count for nothing here either.
    values = json.loads(json.dumps(document.get("config") or {}, sort_keys=True))
    try:
        loaded = load_config(values, stack, place=place)
        spec: ClusterSpec | None = loaded.spec
        errors, warnings, whole = [], loaded.warnings, loaded.values
    except ConfigError as refusal:
        spec = refusal.spec if isinstance(refusal, RefusedSpecError) else None
        errors, warnings = all_errors(refusal), refusal.warnings
        whole = values
    warnings = [*report.warnings, *warnings, *([_ESC] if document.get("environment") else [])]
    encryption = {key: document[key] for key in _ENCRYPTION_KEYS if key in document}
    return Side(
        spec,
        report.errors + errors,
        warnings,
        _opaque(document, whole),
        encryption,
        not values,
        whole != values,
    )


def _is_stack_file(document: Any) -> bool:
    """Return whether the document has a `config` map or, like a new stack's, only Pulumi's own keys."""
    if not isinstance(document, dict):
        return False
    if config := document.get("config"):
        return isinstance(config, dict)
    return all(key in FILE_KEYS for key in document)


def _opaque(document: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """Return the config that is compared but never shown: ESC, the certificate's key and other namespaces."""
    found = {"environment": document["environment"]} if document.get("environment") else {}
    for key, value in values.items():
        name = key.replace(":config:", ":").removeprefix(f"{NAMESPACE}:")
        if name == CERTIFICATE_KEY or (":" in name and name != "aws:region"):
            found[name] = value
    return found
