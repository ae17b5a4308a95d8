"""Lays out a roll's inputs so that Pulumi's preview of a change is short, and reads them back.

Pulumi prints two lines for each level of nesting above a changed value. So the values that every change
touches are stored at the top, under keys such as "revision of nodes-workers".
"""

from collections.abc import Mapping
from typing import Any

OF = " of "
SETTINGS = "settings"
LIFTED_FROM_GROUPS = ("revision", "templateVersion")


def flattened(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return each setting under its dotted path, which a preview shows on one line."""
    found: dict[str, Any] = {}
    for key, value in settings.items():
        found |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return found


def lifted(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Move each pool's settings, and each group's revision and template version, to the top."""
    top = {f"{SETTINGS}{OF}{pool}": settings for pool, settings in inputs[SETTINGS].items()}
    groups = {name: dict(group) for name, group in inputs["groups"].items()}
    for name, group in groups.items():
        top |= {f"{field}{OF}{name}": group.pop(field) for field in LIFTED_FROM_GROUPS}
    return {**inputs, **top, SETTINGS: {}, "groups": groups}


def nested(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `lifted`. Inputs that were never lifted, such as version 1's, come back as they are."""
    found = {key: value for key, value in properties.items() if OF not in key}
    for key, value in properties.items():
        field, _, name = key.partition(OF)
        if name and field == SETTINGS:
            found[SETTINGS] = found.get(SETTINGS, {}) | {name: value}
        elif name and name in found["groups"]:
            found["groups"] = found["groups"] | {name: found["groups"][name] | {field: value}}
    return found
