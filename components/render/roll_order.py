"""Decides the order in which the control plane rolls, and whether a roll must take the API down."""

from typing import Any

from ..spec.topology import API_ROLES, Role


def role_order(masters_gain_etcd: bool) -> list[Role]:
    """Return the control plane's roles in the order in which they roll.

    An etcd member must vote before an API server uses it, and may leave only after its last client has.
    """
    servers = [Role.MASTER, Role.API_SERVER] if masters_gain_etcd else [Role.API_SERVER, Role.MASTER]
    return [Role.ETCD_MAIN, Role.ETCD_EVENTS, *servers]


def lone_machines(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """Return the groups that will run the only API server or only member of etcd main, and exist already.

    Each side has, by a group's name, its `role` and the `etcd` clusters of which it holds a member.
    """
    duties = [[name for name, group in after.items() if group["role"] in API_ROLES]]
    duties.append([name for name, group in after.items() if "main" in group["etcd"]])
    return sorted({names[0] for names in duties if len(names) == 1} & before.keys())
