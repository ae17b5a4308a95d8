"""Validates the rules of an audit Policy, since an API server won't start with an invalid one."""

from typing import Any

from . import names, values
from .values import list_of, record

_texts = list_of(values.text)


def _api_group(value: object) -> str:
    group = values.text(value)
    if group and not names.is_dns_name(group):
        raise values.expected('an API group with no version, such as apps, or "" for the core group', value)
    return group


_group_fields = record({"group": _api_group, "resources": _texts, "resourceNames": _texts})


def _group_resources(value: object) -> dict[str, Any]:
    found = _group_fields(value)
    if found.get("resourceNames") and not found.get("resources"):
        raise ValueError("has resourceNames, so it needs resources as well")
    return found


_rule_fields = record(
    {
        "level": values.one_of("None", "Metadata", "Request", "RequestResponse"),
        "users": _texts,
        "userGroups": _texts,
        "verbs": _texts,
        "resources": list_of(_group_resources),
        "namespaces": _texts,
        "nonResourceURLs": list_of(
            values.matching(r"\*|/[^*]*\*?", "a path that starts with /, with * only at its end")
        ),
        "omitStages": list_of(
            values.one_of("RequestReceived", "ResponseStarted", "ResponseComplete", "Panic")
        ),
        "omitManagedFields": values.boolean,
    },
    required=["level"],
)


def audit_rule(value: object) -> dict[str, Any]:
    rule = _rule_fields(value)
    if rule.get("nonResourceURLs") and (rule.get("resources") or rule.get("namespaces")):
        raise ValueError("has nonResourceURLs beside resources or namespaces; make it two rules")
    return rule


def conditions(rule: dict[str, Any]) -> set[str]:
    """Return the fields by which a rule selects requests. A rule with none matches every request."""
    return {key for key, value in rule.items() if value} - {"level", "omitStages", "omitManagedFields"}


def covers_secrets(rule: dict[str, Any]) -> bool:
    """True if the rule can match a request for a Secret."""
    if not rule.get("resources"):
        return not rule.get("nonResourceURLs")
    return any(
        not entry.get("group") and not {"secrets", "*"}.isdisjoint(entry.get("resources") or ["*"])
        for entry in rule["resources"]
    )
