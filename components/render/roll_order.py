"""Decides the order in which the control plane rolls, and whether a roll must take the API down."""

from collections.abc import Collection
from typing import Any

from ..spec.topology import API_ROLES, Role


def role_order(masters_gain_etcd: bool) -> list[Role]:
    """Return the control plane's roles in the order in which they roll.

    An etcd member must vote before an API server uses it, and may leave only after its last client has.
    """
    servers = [Role.MASTER, Role.API_SERVER] if masters_gain_etcd else [Role.API_SERVER, Role.MASTER]
    return [Role.ETCD_MAIN, Role.ETCD_EVENTS, *servers]


def lone_machines_to_replace(
    before: dict[str, Any], after: dict[str, Any], named: Collection[str] = ()
) -> list[str]:
    """Return the groups that a roll replaces though they run the only API server or only main etcd member.

    `before` and `after` are the roll's inputs, in which a preview may have left values unknown. `named`
    holds the groups whose machine is in the `replace` setting.
    """
    groups = after["groups"]
    duties = [[name for name, group in groups.items() if group["role"] in API_ROLES]]
    duties.append([name for name, group in groups.items() if "main" in group["etcd"]])
    alone = sorted({names[0] for names in duties if len(names) == 1} & before["groups"].keys())
    return [
        name
        for name in alone
        if name in named or groups[name]["revision"] != before["groups"][name]["revision"]
    ]
