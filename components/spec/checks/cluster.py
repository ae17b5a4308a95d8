"""Runs every check on a spec, and holds the checks of node groups, etcd's size, labels and taints."""

import re
from collections import Counter

from ..findings import Finding, Report, join
from ..gates import check_gates, check_removed_gates, check_runtime
from ..kubelet.capacity import check_capacity
from ..kubelet.checks import check_kubelet, check_release
from ..kubelet.sources import Kubelet
from ..kubelet.unused import check_unused
from ..models.cluster import ClusterSpec
from ..models.machines import MachineSpec, NodeSpec
from ..readers.tags import check_tags
from ..topology import NODE_ROLES, Group, Role, etcd_clusters, groups, member_count, zone_count
from ..versions import release
from .access import check_access
from .api import check_api
from .cloud_config import check_cloud_config
from .components import check_components
from .config_files import check_config_files
from .drop_ins import check_drop_ins
from .flags import check_flags
from .iam import check_iam
from .machines import check_defaults, check_machines
from .network import check_network
from .registries import check_registries
from .software import check_software
from .unused import warn_unused
from .upkeep import check_upkeep
from .versions import check_versions
from .volumes import check_disk, check_volumes

AUTO_SCALING_GROUP_QUOTA = 500  # of a region, by default

_GROUP_KEY = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?")
_MACHINE_LABELS = re.compile(
    r"(beta\.)?kubernetes\.io/(hostname|os|arch)|(node|beta)\.kubernetes\.io/instance-type"
    r"|(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)"
)
_CONDITION_TAINTS = re.compile(
    r"node\.kubernetes\.io/(not-ready|unreachable|unschedulable|network-unavailable|\w+-pressure)"
)


def check(spec: ClusterSpec) -> tuple[list[Finding], list[Finding]]:
    """Return a spec's errors and warnings. It is for programs that build their spec themselves."""
    report = Report()
    run_checks(spec, report)
    return report.errors, report.warnings


def run_checks(spec: ClusterSpec, report: Report) -> None:
    all_groups = groups(spec)
    # The machines of the masters, or of an etcd cluster, are groups that share their settings.
    pools = list({group.path: group for group in all_groups}.values())
    check_defaults(spec, pools, report)
    _check_group_keys(spec, report)
    _check_group_count(all_groups, report)
    _check_sizes(spec, report)
    _check_etcd(spec, report)
    if spec.api_servers.count == 0:
        warn_unused("apiServers", spec.api_servers, "apiServers.count is 0", "apiServers.count", report)
    check_upkeep(spec, report)
    _check_updates(spec, pools, report)
    for group in pools:
        check_machines(spec, group, report)
        check_volumes(group, report)
        check_cloud_config(spec, group, report)
        check_drop_ins(spec, group, report)
        if group.role in NODE_ROLES:
            _check_labels_and_taints(group, report)
    check_network(spec, all_groups, report)
    check_api(spec, report)
    check_tags("tags", spec.tags, {}, report)
    check_iam(spec, pools, report)
    check_access(spec, pools, report)
    check_software(spec, pools, report)
    check_components(spec, report)
    check_registries(spec, report)
    if report.was_read("kubernetesVersion"):
        _check_release(spec, report)
    else:
        check_removed_gates(spec, report)
    kubelets = [Kubelet(spec, group, report) for group in pools if group.role in NODE_ROLES]
    for kubelet in kubelets:
        check_kubelet(kubelet)
    check_unused(kubelets)
    check_capacity(kubelets)


def _check_release(spec: ClusterSpec, report: Report) -> None:
    current = release(spec.kubernetes_version)
    check_versions(spec, report)
    check_gates(spec, report)
    check_flags(spec, report)
    check_config_files(spec, report)
    nodes: dict[str, NodeSpec] = {"masters": spec.masters, "apiServers": spec.api_servers}
    nodes |= {join("nodeGroups", key): group for key, group in spec.node_groups.items()}
    kubelets = {"kubelet": spec.kubelet} | {f"{path}.kubelet": node.kubelet for path, node in nodes.items()}
    for path, settings in kubelets.items():
        check_release(path, settings, current, report)
        check_runtime(spec, f"{path}.featureGates", settings.get("featureGates", {}), report)


def _check_group_keys(spec: ClusterSpec, report: Report) -> None:
    taken = {"masters": "masters", "apiservers": "apiServers"}
    for key in sorted(spec.node_groups):
        path = join("nodeGroups", key)
        if not _GROUP_KEY.fullmatch(key):
            rule = "at most 63 letters, digits, '-' or '_', with a letter or digit at each end"
            report.error(path, f"a group's name becomes part of AWS's names, so it takes {rule}")
        elif key.lower() in taken:
            report.error(path, f"this name clashes with {taken[key.lower()]}, ignoring case; choose another")
        taken.setdefault(key.lower(), path)


def _check_group_count(all_groups: list[Group], report: Report) -> None:
    if (count := len(all_groups)) > AUTO_SCALING_GROUP_QUOTA:
        message = f"with the control plane's, that makes {count} auto-scaling groups, and a region takes"
        report.warn("nodeGroups", f"{message} {AUTO_SCALING_GROUP_QUOTA} until the account's quota is raised")


def _check_sizes(spec: ClusterSpec, report: Report) -> None:
    for key, group in spec.node_groups.items():
        path = join("nodeGroups", key)
        if group.max_size is not None and group.max_size < group.min_size:
            message = f"maxSize ({group.max_size}) must be at least minSize ({group.min_size})"
            report.error(f"{path}.maxSize", message, [f"{path}.minSize"])
        if group.max_surge == group.max_unavailable == 0:
            message = "with maxSurge and maxUnavailable both 0, no machine can be replaced; raise one"
            report.error(f"{path}.maxSurge", message, [f"{path}.maxUnavailable"])
    repels = any(taint.effect != "PreferNoSchedule" for taint in spec.masters.taints)
    if repels and not spec.node_groups and (spec.api_servers.taints or not spec.api_servers.count):
        message = "there are no node groups and the masters are tainted, so your pods have nowhere to run"
        report.warn("nodeGroups", f"{message}; add a group, or set masters.taints to []", ["masters.taints"])


def _check_updates(spec: ClusterSpec, pools: list[Group], report: Report) -> None:
    if spec.machines.image_version and all(group.machine.image for group in pools):
        report.warn("machines.imageVersion", "has no effect: every group names its own image")
    if spec.updates.paused:
        report.warn("updates.paused", "is on, so no change reaches the running machines")


def _check_etcd(spec: ClusterSpec, report: Report) -> None:
    if not spec.etcd.events.enabled:
        warn_unused(
            "etcd.events", spec.etcd.events, "etcd.events.enabled is false", "etcd.events.enabled", report
        )
    masters, zones = spec.masters.count, zone_count(spec)
    for name, cluster in etcd_clusters(spec).items():
        path = f"etcd.{name}"
        members = member_count(spec, cluster)
        using = ["masters.count", f"{path}.placement", f"{path}.members"]
        check_disk(cluster, path, "volume", report)
        if cluster.placement == "masters":
            warn_unused(
                path, cluster, "the members run on the masters", f"{path}.placement", report, MachineSpec
            )
            if masters % 2 == 0:
                why = f"an even number needs a larger quorum and survives no more failures than {masters - 1}"
                fix = "With dedicated etcd hosts, any number will do"
                report.error("masters.count", f"must be 1, 3 or 5, not {masters}: {why}. {fix}", using)
            elif members != masters:
                message = f"is {members}, but each master holds one member and masters.count is {masters}"
                report.error(f"{path}.members", f"{message}; remove it, or set placement to dedicated", using)
        elif members == 1 < masters:
            report.warn(
                f"{path}.members", "a single member is a single point of failure for all the masters", using
            )
        if members > 1 and zones < 3:
            message = f"with fewer than 3 zones, losing one zone costs {path} its quorum"
            report.warn("network.zones", message, using)


def _check_labels_and_taints(group: Group, report: Report) -> None:
    for key in group.node.labels:
        path = join(group.path, "labels", key)
        if _MACHINE_LABELS.fullmatch(key):
            report.error(path, "is set on each node from its machine; remove it")
        elif key == "node-role.kubernetes.io/control-plane" and group.role == Role.WORKER:
            report.error(
                path, "marks the masters, and would draw their pods to this group; choose another role"
            )
    seen: Counter[tuple[str, str]] = Counter()
    for index, taint in enumerate(group.node.taints):
        path = join(group.path, "taints", index)
        seen[taint.key, taint.effect] += 1
        if seen[taint.key, taint.effect] > 1:
            report.error(
                path, f"a node can have only one taint with the key {taint.key} and the effect {taint.effect}"
            )
        if _CONDITION_TAINTS.fullmatch(taint.key):
            report.error(path, f"Kubernetes adds and removes {taint.key} itself, by the node's condition")
