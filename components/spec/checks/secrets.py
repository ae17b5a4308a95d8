"""Checks that each secret which a setting names is there, and that each one that is there is used."""

from collections.abc import Collection

from ..findings import Report, join, suggestion
from ..models.cluster import ClusterSpec
from ..readers.secrets import how_to_set
from ..secrets import all_references

MAX_SECRETS = 20  # each is named in every role's inline policies


def check_secrets(spec: ClusterSpec, given: Collection[str], report: Report) -> None:
    used = all_references(spec)
    for path, name in used.items():
        if name not in given:
            hint = suggestion(name, given) or f"; set it with {how_to_set(name)}"
            report.error(path, f"names the secret {name}, which the stack lacks{hint}", ["secrets"])
    if not report.errors:
        for name in sorted(set(given) - set(used.values())):
            report.warn(join("secrets", name), f"has no effect: no machine's setting says {{secret: {name}}}")
    if len(given) > MAX_SECRETS:
        report.error("secrets", f"has {len(given)}, and a cluster takes {MAX_SECRETS}")
