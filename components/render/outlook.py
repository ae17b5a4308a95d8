"""Says in a preview what a roll will do to each group, from the roll's former and new inputs."""

from collections.abc import Collection
from typing import Any

from ..protocol.revisions import launch_part
from ..spec.models.effects import Action
from .difference import Cause, Difference, between, changed_keys
from .input_layout import flattened
from .roll_order import lone_machines

Inputs = dict[str, Any]

MOST_FIELDS = 6
UNKNOWN_CAUSE = "a value that is not known until the update runs"


def differences(before: Inputs, after: Inputs) -> dict[str, Difference]:
    """Return what each group needs that the roll owns, if that is anything."""
    found = {}
    for name, group in after["groups"].items():
        old, pool = before["groups"].get(name), group["pool"]
        if old is None or pool not in after["settings"] or old["revision"] == group["revision"]:
            continue
        files = [_known(inputs.get("files")).get(name, {}) for inputs in (before, after)]
        if not isinstance(group["revision"], str):
            found[name] = Difference((Cause(UNKNOWN_CAUSE, Action.REPLACE),))  # the worst that it may be
        elif all(files) and launch_part(old["revision"]) == launch_part(group["revision"]):
            found[name] = between(*files)
        else:
            # Version 1 stored the settings nested.
            settings = [flattened(inputs["settings"].get(pool, {})) for inputs in (before, after)]
            fields = changed_keys(*settings) or ["its image"]
            found[name] = Difference(tuple(Cause(field, Action.REPLACE) for field in fields))
    return found


def effects(after: Inputs, found: dict[str, Difference]) -> list[str]:
    """Return a line for each pool, such as "web: restart, for kubelet.kubeAPIQPS"."""
    lines = {}
    for name, difference in found.items():
        fields, pool = difference.fields, after["groups"][name]["pool"]
        named = ", ".join(fields[:MOST_FIELDS]) + (" and more" if len(fields) > MOST_FIELDS else "")
        lines[pool] = f"{pool}: {difference}, for {named}"
    return list(lines.values())


def outage_warnings(
    before: Inputs, after: Inputs, found: dict[str, Difference], named: Collection[str]
) -> list[str]:
    """`named` holds the groups whose machine is in the `replace` setting."""
    alone = lone_machines(before["groups"], after["groups"])
    replaced = [
        name for name in alone if name in named or (name in found and found[name].action is Action.REPLACE)
    ]
    restarted = [
        name for name in alone if name not in replaced and name in found and found[name].stops_servers
    ]
    return [
        f"Nothing stands in for {' and '.join(names)}: the API will be down while it {what}."
        for names, what in ((replaced, "is replaced"), (restarted, "restarts"))
        if names
    ]


def _known(value: object) -> Inputs:
    """Return the map, or an empty one for a value that a preview doesn't know yet."""
    return value if isinstance(value, dict) else {}
