"""The order in which the control plane rolls, and whether a roll must take the API down."""

from typing import Any

from ..spec.topology import API_ROLES, Role


def role_order(masters_gain_etcd: bool) -> list[Role]:
    """An API server may only be pointed at members that vote, and a member leaves after its last client."""
    servers = [Role.MASTER, Role.API_SERVER] if masters_gain_etcd else [Role.API_SERVER, Role.MASTER]
    return [Role.ETCD_MAIN, Role.ETCD_EVENTS, *servers]


def lone_machines_to_replace(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """Of a roll's inputs, in which a preview may have left values unknown, the groups that have no stand-in.

    A machine that `replace` names is not among them, since inputs don't tell its group.
    """
    groups = after["groups"]
    duties = [[name for name, group in groups.items() if group["role"] in API_ROLES]]
    duties.append([name for name, group in groups.items() if "main" in group["etcd"]])
    alone = sorted({names[0] for names in duties if len(names) == 1} & before["groups"].keys())
    return [name for name in alone if groups[name]["revision"] != before["groups"][name]["revision"]]
