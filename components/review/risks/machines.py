"""The risks in the settings that each group of machines has."""

from collections.abc import Iterator

from ...spec.machines import machine_type
from ...spec.models.machines import NodeGroupSpec
from ...spec.topology import node_group
from ..settings import ABSENT
from ..text import code, codes, counted
from .access import policies, statements
from .kinds import (
    UNJUDGED,
    Changed,
    Risk,
    Rule,
    always,
    harmless,
    is_lowered,
    is_turned_on,
    when,
)

_ROOM = ("maxPods", "podsPerCore", "kubeReserved", "systemReserved", "reservedSystemCPUs", "reservedMemory")
_EVICTING = ("evictionHard", "evictionSoft")
_FOR_PODS = (
    "clusterDNS",
    "resolvConf",
    "seccompDefault",
    "podPidsLimit",
    "allowedUnsafeSysctls",
    "featureGates",
)


def group_added_or_removed(change: Changed) -> Iterator[Risk]:
    name = code(change.steps[-1])
    if change.new is ABSENT:
        most = node_group(change.steps[-1], change.old).max_size
        yield Risk("capacity", f"{name} is removed, with up to {counted(most, 'machine')}.")
        yield from _no_worker_left(change)
    else:
        blank = NodeGroupSpec()
        for rule, key, field in (
            (policies, "iamPolicies", "iam_policies"),
            (statements, "iamStatements", "iam_statements"),
        ):
            values = (getattr(side, field) for side in (blank, change.new))
            yield from rule(
                Changed((*change.steps, key), next(values), next(values), change.before, change.after)
            )


def _no_worker_left(change: Changed) -> Iterator[Risk]:
    had, has = (
        any(node_group(*entry).max_size for entry in spec.node_groups.items())
        for spec in (change.before, change.after)
    )
    if had and not has and change.after.masters.taints:
        yield Risk(
            "outage", "**No worker is left**, so pods that don't tolerate the masters' taints stop for good."
        )


def _size(change: Changed) -> Iterator[Risk]:
    key = change.steps[1]
    old, new = (node_group(key, spec.node_groups[key]) for spec in (change.before, change.after))
    if new.max_size < old.max_size:
        is_certain = new.max_size < old.min_size
        had = f"{old.min_size} to {old.max_size}" if old.min_size < old.max_size else old.max_size
        has = f"at most {new.max_size}" if new.max_size else "none"
        yield Risk("capacity", f"{code(key)} goes from {had} machines to {has}.")
        yield Risk(
            "eviction", f"Pods on the machines that {code(key)} loses need room elsewhere.", is_certain
        )
        if is_certain and not new.max_size:
            yield Risk("outage", f"**Pods that can run only on {code(key)} stop**, and don't come back.")
        yield from _no_worker_left(change)
    elif new.min_size < old.min_size:
        yield Risk(
            "capacity",
            f"An autoscaler may shrink {code(key)} from {old.min_size} machines to {new.min_size}.",
            False,
        )


def _taints(change: Changed) -> Iterator[Risk]:
    for taint in change.gained:
        named = f"the taint {code(taint.key)}"
        if taint.effect == "NoExecute":
            yield Risk(
                "eviction",
                f"Every pod on {change.section} that doesn't tolerate {named} is evicted, node by node.",
            )
            yield Risk(
                "outage",
                f"Pods that can run only on {change.section} stop, unless they tolerate {named}.",
                False,
            )
        elif taint.effect == "NoSchedule":
            yield Risk("capacity", f"{change.section} takes no new pod that doesn't tolerate {named}.")
    if opened := [taint.key for taint in change.lost if taint.key not in {one.key for one in change.new}]:
        yield Risk("access", f"Pods may run on {change.section} without tolerating {codes(opened)}.")


def _labels(change: Changed) -> Iterator[Risk]:
    if lost := change.lost:
        yield Risk(
            "capacity",
            f"Pods that select {codes(lost)} no longer fit {change.section}, and DaemonSets' leave it.",
            False,
        )


def _smaller(change: Changed) -> Iterator[Risk]:
    old, new = machine_type(change.old), machine_type(change.new)
    if new.vcpus < old.vcpus or new.memory_mib < old.memory_mib:
        sizes = [f"{one.vcpus} vCPUs and {one.memory_mib / 1024:g} GiB" for one in (old, new)]
        yield Risk("capacity", f"Each machine of {change.section} goes from {sizes[0]} to {sizes[1]}.")
    if new.architecture != old.architecture:
        yield Risk(
            "outage", f"Pods whose images lack {new.architecture} can't start on {change.section}.", False
        )


def kubelet(change: Changed) -> Iterator[Risk]:
    fields = dict.fromkeys([*change.gained, *change.lost])
    pods = [side.get("maxPods", 110) for side in (change.old, change.new)]
    if room := [field for field in fields if field in _ROOM and (field != "maxPods" or pods[1] < pods[0])]:
        yield Risk(
            "capacity", f"Fewer pods may fit on each node, because of {codes(room)} in {change.name}.", False
        )
    if thresholds := [field for field in fields if field in _EVICTING]:
        yield Risk("eviction", f"A node that is past the new {codes(thresholds)} evicts pods at once.", False)
    if change.new.get("readOnlyPort") and "readOnlyPort" in fields:
        yield Risk("access", "Any pod can read every pod's spec from the kubelets' read-only port.")
    if shaping := [field for field in fields if field in _FOR_PODS]:
        yield Risk("unjudged", f"Keelson can't tell what {codes(shaping)} does to your pods.", False)


_INTERRUPTS = "AWS may take {section}'s machines back with two minutes' notice, many at once."


def _spot(change: Changed) -> Iterator[Risk]:
    is_more = is_turned_on(change) if change.steps[-1] == "enabled" else is_lowered(change)
    if is_more and change.after.node_groups[change.steps[1]].spot.enabled:
        yield Risk("outage", _INTERRUPTS.format(section=code(change.steps[1])), False)


_SHRINKS = when(is_lowered, "capacity", "{name} goes down from {old} to {new}.")
_LESS_REDUNDANT = when(
    lambda change: change.new and is_lowered(change),
    "capacity",
    "{name} goes from {old} to {new}, so fewer may fail.",
)

# By a setting's path below its group, or below its etcd cluster.
RULES: dict[str, Rule] = {
    **dict.fromkeys(("minSize", "maxSize"), _size),
    **dict.fromkeys(("spot.enabled", "spot.onDemandBase", "spot.onDemandPercent"), _spot),
    **dict.fromkeys(("rootVolumeSize", "rootVolumeIops", "rootVolumeThroughput", "swapSize"), _SHRINKS),
    **dict.fromkeys(("volumeIops", "volumeThroughput"), _SHRINKS),
    **dict.fromkeys(("volumes.NAME.size", "volumes.NAME.iops", "volumes.NAME.throughput"), _SHRINKS),
    **dict.fromkeys(("cloudConfig", "image", "secretFiles", "volumes.NAME.path"), UNJUDGED),
    **dict.fromkeys(("generation", "nodeName", "containerd", "tags", "updateOrder", "maxSurge"), harmless),
    **dict.fromkeys(("rootVolumeType", "volumeType", "volumeSize", "volumes.NAME.type"), harmless),
    **dict.fromkeys(
        ("placement", "enabled", "spot.allocationStrategy"), harmless
    ),  # etcd's steps tell of these
    "count": when(is_lowered, "capacity", "{name} goes from {old} to {new}, so fewer may fail."),
    "members": _LESS_REDUNDANT,
    "cpuCredits": when(
        lambda change: change.new == "standard",
        "capacity",
        "{section} slows down once its CPU credits are spent.",
    ),
    "iamPolicies": policies,
    "iamStatements": statements,
    "kubelet": kubelet,
    "labels": _labels,
    "machineType": _smaller,
    "maxUnavailable": when(
        lambda change: change.new and str(change.new) != "0",
        "capacity",
        "Rolls may leave {section} {new} short.",
        certain=False,
    ),
    "otherMachineTypes": when(
        lambda change: change.lost, "capacity", "{section} has fewer types to launch.", certain=False
    ),
    "securityGroups": when(
        always, "access", "The security groups of {section} change, and with them who can reach it."
    ),
    "spot.maxPrice": when(
        lambda change: change.new,
        "capacity",
        "{section} loses its machines while spot costs over {new}.",
        certain=False,
    ),
    "taints": _taints,
    "volumes": when(
        lambda change: change.new is ABSENT,
        "capacity",
        "{name} is removed, so its files fill the root volume.",
    ),
    "zones": when(
        lambda change: change.new and (change.lost or not change.old),
        "outage",
        "{section} leaves some zones. Pods whose volumes are there can't follow.",
        certain=False,
    ),
}
