"""Predicts what stops working while a change is applied."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ..render.roll_order import lone_machines
from ..spec.models.cluster import ClusterSpec
from ..spec.models.effects import Action
from ..spec.models.machines import NodeGroupSpec
from ..spec.topology import API_ROLES, control_plane, etcd_hosts, node_groups, pace
from .rolls import ChangeInPlace
from .text import code, codes, counted


@dataclass(frozen=True)
class Outage:
    of: Literal["api", "endpoint", "events", "capacity", "access"]
    message: str  # Markdown
    certain: bool = True


def outages(
    old: ClusterSpec, new: ClusterSpec, rolled: Collection[str], restarts: list[ChangeInPlace]
) -> list[Outage]:
    if new.updates.paused:
        return list(_endpoint(old, new))
    stopped = {name for one in restarts if one.stops_servers for name in one.machines}
    if old.rotation != new.rotation:
        stops_etcd = old.rotation.authorities != new.rotation.authorities
        stopped |= {group.name for group in control_plane(new) if stops_etcd or group.role in API_ROLES}
    drained = {
        name for one in restarts if one.may_drain or one.effect != Action.RESTART for name in one.machines
    }
    return [
        *_api(old, new, rolled, stopped),
        *_endpoint(old, new),
        *_rotations(old, new),
        *_events(new, rolled),
        *_capacity(old, new, {*rolled, *drained}),
    ]


def _duties(spec: ClusterSpec) -> dict[str, Any]:
    return {group.name: {"role": group.role, "etcd": group.etcd} for group in control_plane(spec)}


def _api(old: ClusterSpec, new: ClusterSpec, rolled: Collection[str], stopped: set[str]) -> Iterator[Outage]:
    lone = lone_machines(_duties(old), _duties(new))
    if alone := [name for name in lone if name in rolled]:
        why = f"Nothing stands in for {codes(alone)}"
        yield Outage("api", f"{why}: **the API is down** until the new machine is up. Pods keep running.")
    elif alone := [name for name in lone if name in stopped]:
        why = f"Nothing stands in for {codes(alone)}"
        yield Outage("api", f"{why}: **the API is down** while it restarts.")
    elif set(new.replace) - set(old.replace) and (alone := lone):
        message = (
            f"If `replace` names the machine of {codes(alone)}, the API is down until the new one is up."
        )
        yield Outage("api", message, certain=False)


def _endpoint(old: ClusterSpec, new: ClusterSpec) -> Iterator[Outage]:
    before, after = old.api, new.api
    if before.load_balancer != after.load_balancer:
        yield Outage("endpoint", "The API moves to another address. People may need a new kubeconfig.")
    if before.public_name and before.public_name not in (after.public_name, *after.additional_names):
        yield Outage("endpoint", f"Kubeconfigs that name {code(before.public_name)} stop working.")


def _rotations(old: ClusterSpec, new: ClusterSpec) -> Iterator[Outage]:
    before, after = old.rotation, new.rotation
    if before.authorities != after.authorities:
        yield Outage(
            "access",
            "**Every kubeconfig stops working**: the `kubeconfig` output's copies, `keelson kubeconfig` "
            "logins, and certificates that the cluster has signed. People with OIDC need the new CA.",
        )
    if before.service_account_key != after.service_account_key:
        yield Outage(
            "access",
            "**Every service-account token outside the cluster stops working**, such as a CI system's.",
        )
    if (before.authorities, before.service_account_key) != (after.authorities, after.service_account_key):
        yield Outage(
            "capacity",
            "Every pod with API credentials is evicted once, within its disruption budget. Pods of Jobs, and "
            "those with no controller, keep running, and lose the API unless they reread their credentials.",
        )


def _events(new: ClusterSpec, rolled: Collection[str]) -> Iterator[Outage]:
    hosts = etcd_hosts(new, "events")
    if len(hosts) == 1 and hosts[0].name in rolled and "main" not in hosts[0].etcd:
        yield Outage("events", f"Events can't be read or written while {code(hosts[0].name)} is replaced.")


def _capacity(old: ClusterSpec, new: ClusterSpec, rolled: Collection[str]) -> Iterator[Outage]:
    for group in node_groups(new):
        settings = group.machine
        if group.name not in rolled or not isinstance(settings, NodeGroupSpec):
            continue
        if most := pace(settings.max_surge, settings.max_unavailable, group.max_size)[1]:
            missing = counted(most, "machine")
            yield Outage("capacity", f"{code(group.pool)} runs up to {missing} short while it rolls.")
    if gone := sorted(old.node_groups.keys() - new.node_groups.keys()):
        yield Outage("capacity", f"Pods on {codes(gone)} are evicted, and need room on other nodes.")
