"""Predicts what stops working while a change is applied."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ..render.roll_order import lone_machines_to_replace
from ..spec.models.cluster import ClusterSpec
from ..spec.models.machines import NodeGroupSpec
from ..spec.topology import control_plane, etcd_hosts, node_groups
from .text import code, codes, counted


@dataclass(frozen=True)
class Outage:
    of: Literal["api", "endpoint", "events", "capacity"]
    message: str  # Markdown
    certain: bool = True


def outages(old: ClusterSpec, new: ClusterSpec, rolled: Collection[str]) -> list[Outage]:
    return [
        *_api(old, new, rolled),
        *_endpoint(old, new),
        *_events(new, rolled),
        *_capacity(old, new, rolled),
    ]


def _roll_inputs(spec: ClusterSpec, rolled: Collection[str] = ()) -> dict[str, Any]:
    return {
        "groups": {
            group.name: {"role": group.role, "etcd": group.etcd, "revision": group.name in rolled}
            for group in control_plane(spec)
        }
    }


def _api(old: ClusterSpec, new: ClusterSpec, rolled: Collection[str]) -> Iterator[Outage]:
    before = _roll_inputs(old)
    if alone := lone_machines_to_replace(before, _roll_inputs(new, rolled)):
        why = f"Nothing stands in for {codes(alone)}"
        yield Outage("api", f"{why}: **the API is down** until the new machine is up. Pods keep running.")
    elif set(new.replace) - set(old.replace) and (
        alone := lone_machines_to_replace(before, _roll_inputs(new, before["groups"]))
    ):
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


def _events(new: ClusterSpec, rolled: Collection[str]) -> Iterator[Outage]:
    hosts = etcd_hosts(new, "events")
    if len(hosts) == 1 and hosts[0].name in rolled and "main" not in hosts[0].etcd:
        yield Outage("events", f"Events can't be read or written while {code(hosts[0].name)} is replaced.")


def _capacity(old: ClusterSpec, new: ClusterSpec, rolled: Collection[str]) -> Iterator[Outage]:
    for group in node_groups(new):
        settings = group.machine
        if group.name in rolled and isinstance(settings, NodeGroupSpec) and settings.max_unavailable:
            missing = counted(settings.max_unavailable, "machine")
            yield Outage("capacity", f"{code(group.pool)} runs up to {missing} short while it rolls.")
    if gone := sorted(old.node_groups.keys() - new.node_groups.keys()):
        yield Outage("capacity", f"Pods on {codes(gone)} are evicted, and need room on other nodes.")
