"""Loads a checked spec from a stack file, or from the config that Pulumi hands a program."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ..checks.cluster import run_checks
from ..checks.secrets import check_secrets
from ..findings import ConfigError, Finding, Report, join, shown, suggestion
from ..models.cluster import ClusterSpec
from ..readers import names, secrets
from ..readers.values import decoded, faults_of, plain, unknown_key
from .layers import EXTENDS, NAMESPACE, Place, holds_ciphertext, layered, place_of
from .parse import keys_of, parse
from .stack_file import read_stack_file
from .yaml_loader import MAX_BYTES

CERTIFICATE_KEY = "apiCertificateKey"
SECRETS = "secrets"
# Pulumi hands a program its whole config in one environment variable, which Linux caps at this size.
MAX_ENVIRONMENT_BYTES = 128 * 1024

_SETTINGS = [*(key for key in keys_of(ClusterSpec) if key != "region"), CERTIFICATE_KEY, EXTENDS]
FILE_KEYS = ("config", "encryptedkey", "encryptionsalt", "environment", "secretsprovider")


@dataclass(frozen=True)
class Loaded:
    spec: ClusterSpec
    warnings: list[Finding]
    # By Pulumi's keys as they were spelt, with those that the stack shares.
    values: dict[str, Any] = field(default_factory=dict, compare=False)


class RefusedSpecError(ConfigError):
    """A ConfigError with a spec in which defaults replace the invalid values, for finding further errors."""

    def __init__(self, errors: Iterable[Finding], warnings: Iterable[Finding], spec: ClusterSpec) -> None:
        super().__init__(errors, warnings)
        self.spec = spec


def load_config(
    values: Mapping[str, object],
    stack_name: str,
    secret_keys: Collection[str] = (),
    place: Place | None = None,
) -> Loaded:
    """Load a spec from Pulumi's namespaced keys, with values parsed or as JSON text. Raises ConfigError."""
    return _load(values, stack_name, secret_keys, Report(), place or Place("."))


def load_file(path: Path) -> Loaded:
    """Load a spec from a stack file, whose name gives the stack's. Raises ConfigError."""
    report = Report()
    document = read_stack_file(path, report)
    if not isinstance(document, dict | None):
        raise ConfigError(
            [Finding("", f"a stack file is a map with the key `config`, not {shown(document)}")]
        )
    document = document or {}
    warn_of_stray_keys(document, report)
    if document.get("environment"):
        report.warn(
            "environment", "values from Pulumi ESC are not in this file; `pulumi preview` checks them"
        )
    values = document.get("config") or {}
    if not isinstance(values, dict):
        raise ConfigError([Finding("config", f"must be a map of keys and values, not {shown(values)}")])
    named = re.fullmatch(r"Pulumi\.(.+)\.(yaml|yml|json)", path.name)
    return _load(values, named[1] if named else "cluster", (), report, place_of(path))


def warn_of_stray_keys(document: Mapping[str, object], report: Report) -> None:
    for key in document:
        if key not in FILE_KEYS:
            hint = suggestion(key, FILE_KEYS) or "; settings go under `config`"
            report.warn(key, f"is ignored by Pulumi{hint}")


def _load(
    values: Mapping[str, object], stack_name: str, secret_keys: Collection[str], report: Report, place: Place
) -> Loaded:
    whole = layered(values, place, report)
    config = _own_settings(whole.values, secret_keys, report)
    if not report.errors:
        _check_size(values, report)
    has_key = config.pop(CERTIFICATE_KEY, None) is not None
    if "clusterName" not in config:
        config["clusterName"] = _default_cluster_name(stack_name, report)
    spec = parse(config, report)
    run_checks(spec, report)
    check_secrets(spec, spec.secrets, report)
    if spec.api.certificate and not has_key:
        fix = f"pulumi config set --secret {CERTIFICATE_KEY} < key.pem"
        report.error("api.certificate", f"needs its private key; run `{fix}`", [CERTIFICATE_KEY])
    elif has_key and not spec.api.certificate:
        report.warn(CERTIFICATE_KEY, "has no effect without api.certificate", ["api.certificate"])
    if report.errors:
        raise RefusedSpecError(whole.attributed(report.errors), whole.attributed(report.warnings), spec)
    return Loaded(spec, whole.attributed(report.warnings), whole.values)


def _default_cluster_name(stack_name: str, report: Report) -> str:
    try:
        return names.cluster_name(stack_name)
    except ValueError as error:
        report.error("clusterName", f"must be set, since its default, the stack's name, {error}")
        report.mark_unread("clusterName")
        return "cluster"


def _own_settings(
    values: Mapping[str, object], secret_keys: Collection[str], report: Report
) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for key, value in values.items():
        if not (name := _setting_name(key, report)):
            continue
        path = "aws:region" if name == "region" else name
        try:
            if name in config:
                raise ValueError("is set twice, with and without its namespace; remove one")
            config[name] = _setting(name, value, key in secret_keys)
        except ValueError as error:
            for location, message in faults_of(error):
                report.error(join(path, *location), message)
            report.mark_unread(path)
    return config


def _check_size(values: Mapping[str, object], report: Report) -> None:
    """Warn of a stack that is too large for Pulumi to pass on. Its bases are read, not passed."""
    compact = partial(json.dumps, separators=(",", ":"), default=str, skipkeys=True)
    size = sum(len(compact(value if isinstance(value, str) else compact(value))) for value in values.values())
    if size > MAX_ENVIRONMENT_BYTES:
        report.warn(
            "",
            f"the config comes to {size // 1024} KiB; Pulumi passes it in one environment variable, "
            f"and Linux starts no program with one over {MAX_ENVIRONMENT_BYTES // 1024} KiB",
        )


def _setting_name(key: str, report: Report) -> str | None:
    """Return the setting that a config key names. None for a provider's key or an invalid one."""
    parts = re.fullmatch(r"(?:([^:]*):(?:config:)?)?([^:]*)", key)
    if not parts:
        report.error(key, "is not a config key, which has the form namespace:name")
        return None
    namespace, name = NAMESPACE if parts[1] is None else parts[1], parts[2]
    if (namespace, name) == ("aws", "region"):
        return name
    if namespace != NAMESPACE:
        if suggestion(namespace, [NAMESPACE]):
            report.error(key, f"is in a namespace that nothing reads; did you mean {NAMESPACE}:{name}?")
        elif name in _SETTINGS and key != "pulumi:tags":  # that one tags the stack itself
            report.warn(key, f"is not read by Keelson; did you mean {NAMESPACE}:{name}?")
        return None
    if name not in _SETTINGS:
        report.error(
            name, "is not a setting; set aws:region" if name == "region" else unknown_key(name, _SETTINGS)
        )
        return None
    return name


def _setting(name: str, value: object, is_secret: bool) -> Any:
    """Normalise a value, so that it is the same whether it came from a file or through Pulumi."""
    if isinstance(value, str) and len(value) > MAX_BYTES:
        raise ValueError(f"is larger than the limit of {MAX_BYTES // 2**20} MiB")
    value = plain(value)
    if name == SECRETS:
        return secrets.fingerprints(value, is_secret)
    is_secret = is_secret or holds_ciphertext(value)
    if name == CERTIFICATE_KEY:
        if not is_secret:
            raise ValueError(f"must be a secret; set it with `pulumi config set --secret {name} < key.pem`")
        return "present"
    if is_secret:
        raise ValueError(
            "holds a secret, but its values end up in user data and previews; set them without --secret. "
            f"A credential goes in {secrets.how_to_set()}, and a setting names it by {{secret: NAME}}"
        )
    if isinstance(value, dict | list | str):
        return decoded(value)
    return "" if value is None else json.dumps(value, default=str)
