"""The rules by which the Guard, a resource that runs first, refuses changes that would break a cluster.

Most are declared on the settings themselves. The rules here compare several settings at once.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args

from pydantic_core import to_jsonable_python

from .addresses import edge_subnet, has_edge_subnets, node_subnet, zone_names, zone_settings
from .catalogue import Setting, path_of, setting_at, settings_of
from .findings import Finding
from .machines import machine_type
from .models.cluster import ClusterSpec
from .models.effects import Baseline, Effect
from .topology import etcd_clusters, etcd_hosts, node_groups, zone_count

Facts = dict[str, Any]

PAUSED = "updates.paused"
_ROTATION = "rotation."
_SUBNETS = ("network", "subnets")
# Each of these moves the subnets as well, so its refusal is the only one reported.
_ABOVE_SUBNETS = ("network.vpcId", "network.cidr", "network.zones", "network.topology")


@cache
def _guarded() -> dict[str, tuple[Setting, Effect]]:
    """Map the path of each setting that the Guard can judge by itself to the setting and its refusal."""
    return {
        setting.path: (setting, case)
        for setting in settings_of(ClusterSpec)
        for case in setting.effect.cases
        if case.objection and setting.steps[:2] != _SUBNETS
    }


def facts(spec: ClusterSpec) -> Facts:
    """Return the values that the Guard compares, by config path.

    Pulumi's state and the bucket hold the facts of earlier releases, so a key must keep its name and form.
    A key that only one side has is never a reason to refuse.
    """
    found: Facts = {
        path_of(steps): _stored(setting, value)
        for setting, _ in _guarded().values()
        for steps, value in setting.values_in(spec)
    }
    found |= _subnet_facts(spec)
    found |= {"apiServers.count": spec.api_servers.count, "masters.count": spec.masters.count}
    found |= {f"etcd.{name}.placement": cluster.placement for name, cluster in etcd_clusters(spec).items()}
    found |= {f"etcd.{name}.members": len(etcd_hosts(spec, name)) for name in etcd_clusters(spec)}
    found |= {PAUSED: True} if spec.updates.paused else {}
    for group in node_groups(spec):
        architecture = machine_type(group.machine.machine_type).architecture
        found |= {f"{group.path}.architecture": architecture, f"{group.path}.isMixed": group.is_mixed}
    return found


def _stored(setting: Setting, value: Any) -> Any:
    if value is None:  # Pulumi drops a null on its way to a provider
        return 0 if int in get_args(setting.field.annotation) else "none"
    return value if isinstance(value, str) else to_jsonable_python(value)


def _subnet_facts(spec: ClusterSpec) -> Facts:
    """Return each zone's subnets as they are built, so that spelling out a default range is no change."""
    network, zones = spec.network, range(len(zone_names(spec.network)))
    nodes = [zone_settings(network, zone).id or str(node_subnet(network, zone)) for zone in zones]
    edges = [zone_settings(network, zone).edge_id or str(edge_subnet(network, zone)) for zone in zones]
    found: Facts = {}
    for fact, ranges in (("network.subnets", nodes), ("network.subnets.edge", edges))[
        : 1 + has_edge_subnets(spec)
    ]:
        found[fact], added = ranges[: zone_count(spec)], ranges[zone_count(spec) :]
        found |= {f"{fact}:{zone}": one for zone, one in zip(network.additional_zones, added, strict=True)}
    return found


def identity_refusals(before: Facts, after: Facts) -> list[Finding]:
    """Refuse a new name or region. They are fixed once anything exists, even if the cluster never came up."""
    return list(_declared(before, after, Baseline.IDENTITY))


def irreversible(before: Facts, after: Facts) -> list[Finding]:
    """Refuse changes to what Pulumi applies before any roll, which even a failed update may have applied."""
    return [
        *_declared(before, after, Baseline.ATTEMPTED),
        *_subnets(before, after),
        *_architectures(before, after),
        *_while_paused(before, after),
    ]


def refusals(before: Facts, after: Facts) -> list[Finding]:
    """Return every reason why a cluster that runs with the facts `before` can't change to `after`."""
    return [
        *identity_refusals(before, after),
        *irreversible(before, after),
        *_declared(before, after, Baseline.COMPLETED),
        *_placements(before, after),
        *_first_rotation(before, after),
    ]


def possible_reverts(before: Facts, after: Facts) -> list[Finding]:
    """Return the refusals that don't hold if `before` came from `after`, by a change that didn't complete."""
    never = {found.path for found in refusals(after, before)}
    return [found for found in _declared(before, after, Baseline.COMPLETED) if found.path not in never]


def stacked_clusters(found: Facts) -> set[str]:
    """Return the names of the etcd clusters that run on the masters."""
    return {name for name in ("main", "events") if found.get(f"etcd.{name}.placement") == "masters"}


def _revalued(before: Facts, after: Facts) -> list[str]:
    """Return the paths that both sides have, with different values."""
    return [path for path, value in after.items() if path in before and before[path] != value]


def _declared(before: Facts, after: Facts, baseline: Baseline) -> Iterator[Finding]:
    for path in _revalued(before, after):
        # Of the guarded settings, only a node group's have a NAME in their path.
        declared = _guarded().get(path) or _guarded().get(setting_at(path.partition(":")[0].split(".")).path)
        if declared and declared[1].baseline is baseline:
            yield from _objections(declared[1], path, before[path], after[path])


def _objections(refusal: Effect, path: str, old: Any, new: Any) -> Iterator[Finding]:
    if refusal.objection and (message := refusal.objection(old, new)):
        yield Finding(path, message)


def _subnets(before: Facts, after: Facts) -> Iterator[Finding]:
    changed = _revalued(before, after)
    if any(found.path in _ABOVE_SUBNETS for found in _declared(before, after, Baseline.ATTEMPTED)):
        return
    for fact in changed:
        if key := {"network.subnets": "id", "network.subnets.edge": "edgeId"}.get(fact.partition(":")[0]):
            refusal = setting_at((*_SUBNETS, "any zone", key)).effect
            yield from _objections(refusal, "network.subnets", before[fact], after[fact])


def _architectures(before: Facts, after: Facts) -> list[Finding]:
    paths = [path.removesuffix(".architecture") for path in after if path.endswith(".architecture")]
    return [
        Finding(
            f"{group}.machineType",
            f"can't change from {old} to {new} in a group with spot instances or several types: its types "
            "would change before its image does. Add a group with the new types, then remove this one",
        )
        for group in paths
        if (new := after[f"{group}.architecture"]) != (old := before.get(f"{group}.architecture", new))
        and (before[f"{group}.isMixed"] or after[f"{group}.isMixed"])
    ]


def _while_paused(before: Facts, after: Facts) -> list[Finding]:
    """Refuse what Pulumi would carry out by itself, and is safe only after a roll."""
    if not after.get(PAUSED):
        return []

    def shape(found: Facts) -> Facts:
        """Return the minor version, the control plane's machines, and the groups that `before` has."""
        groups = (path for path in before if path.endswith(".architecture"))
        return {
            "kubernetesVersion": found["kubernetesVersion"].split(".")[1],
            "etcd": {
                path: value for path, value in found.items() if path.endswith((".placement", ".members"))
            },
            **{path: found[path] for path in ("masters.count", "apiServers.count")},
            **{path: count for path, count in found.items() if path.startswith(_ROTATION)},
            **{path.removesuffix(".architecture"): path in found for path in groups},
        }

    if "etcd.main.members" not in before:  # Pulumi would delete the agent that the machines run
        return [Finding(PAUSED, "can't be on while Keelson is upgraded. Run `pulumi up` once without it")]
    message = f"can't change so while {PAUSED} is on, since it needs a roll. Set it back, or end the pause"
    return [Finding(path, message) for path in _revalued(shape(before), shape(after))]


def _first_rotation(before: Facts, after: Facts) -> list[Finding]:
    """Keys rotate before the workers roll, so their agents must be of a release that knows how."""
    message = "can't be raised while Keelson is upgraded. Run `pulumi up` once without it, and then with it"
    counters = {path: count for path, count in after.items() if path.startswith(_ROTATION)}
    return [
        Finding(path, message) for path, count in counters.items() if before and count and path not in before
    ]


def _placements(before: Facts, after: Facts) -> list[Finding]:
    old, new = stacked_clusters(before), stacked_clusters(after)
    if not (old - new and new - old and before["apiServers.count"] and after["apiServers.count"]):
        return []
    return [
        Finding(
            "etcd",
            f"can't move {', '.join(old - new)} off the masters and {', '.join(new - old)} "
            "onto them at once: the API-server nodes would have to roll both before and after the masters. "
            "Make one change at a time",
        )
    ]
