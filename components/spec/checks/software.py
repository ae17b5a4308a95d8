"""Checks the add-ons and the mirrors."""

import re

from ..findings import Report, join
from ..kubelet.capacity import SYSTEM_PODS
from ..kubelet.settings import max_pods
from ..models.cluster import ClusterSpec
from ..readers.tags import MAX_KEY, MAX_TAGS, OWN_TAGS
from ..topology import NODE_ROLES, Group, Role
from .access import check_authority

# The service accounts in kube-system that get a role from Keelson.
ADDON_ACCOUNTS = {
    "cloudController": "aws-cloud-controller-manager",
    "ebsCsi": "ebs-csi-controller",
    "clusterAutoscaler": "cluster-autoscaler",
}
_TEMPLATE = "k8s.io/cluster-autoscaler/node-template"
_DNS_PODS = 2


def _enabled(spec: ClusterSpec) -> list[str]:
    fields = type(spec.addons).model_fields
    return [str(fields[name].alias) for name, addon in spec.addons if addon.enabled]


def _check_template(spec: ClusterSpec, group: Group, report: Report) -> None:
    """Check that the group's labels and taints fit in tags, where the autoscaler reads an empty group's."""
    node = group.node
    tags = {join(group.path, "labels", key): f"{_TEMPLATE}/label/{key}" for key in node.labels}
    for index, taint in enumerate(node.taints):
        tags[join(group.path, "taints", index)] = f"{_TEMPLATE}/taint/{taint.key}"
    unseen = "so the autoscaler can't see it while the group is empty"
    using = [f"{group.path}.minSize"]
    for path, tag in tags.items():
        if len(tag) > MAX_KEY:
            report.warn(path, f"is too long for a tag, {unseen}; shorten it, or raise minSize", using)
    if tags and len(tags) + len(spec.tags | node.tags) > MAX_TAGS - OWN_TAGS:
        message = f"its labels, taints and tags pass the {MAX_TAGS - OWN_TAGS} tags that it has room for"
        fix = "remove some, or raise minSize"
        report.warn(group.path, f"{message}, so the autoscaler may not grow it from 0; {fix}", using)


def _check_autoscaler(spec: ClusterSpec, pools: list[Group], report: Report) -> None:
    growing = [group for group in pools if group.max_size > group.min_size]
    if not growing:
        message = "has no effect: no node group has a maxSize above its minSize"
        report.warn("addons.clusterAutoscaler.enabled", message, ["nodeGroups"])
    for group in growing:
        if not group.min_size:
            _check_template(spec, group, report)


def _check_room_for_addons(spec: ClusterSpec, pools: list[Group], enabled: list[str], report: Report) -> None:
    """Warn if maxPods leaves too few pods for the add-ons. They tolerate the control plane's taints."""
    counts = {Role.MASTER: spec.masters.count, Role.API_SERVER: spec.api_servers.count}
    everywhere = (spec.network.plugin in ("cilium", "calico")) + ("ebsCsi" in enabled)
    free = sum(
        counts.get(group.role, group.min_size)
        * max(max_pods(spec, group) - SYSTEM_PODS.get(group.role, 1) - everywhere, 0)
        for group in pools
        if group.role in NODE_ROLES
    )
    if free < (needed := len(enabled) + _DNS_PODS):
        message = (
            f"the add-ons and DNS need {needed} pods, and the nodes at their minSize have room for {free}"
        )
        using = ["nodeGroups", "kubelet", "masters", "apiServers"]
        report.warn("addons", f"{message}; raise kubelet.maxPods or a group's minSize", using)


def _check_accounts(spec: ClusterSpec, enabled: list[str], report: Report) -> None:
    taken = {ADDON_ACCOUNTS[addon]: addon for addon in enabled if addon in ADDON_ACCOUNTS}
    for key, account in spec.iam.service_accounts.items():
        if account.namespace == "kube-system" and (addon := taken.get(account.name or key)):
            path = join("iam.serviceAccounts", key)
            report.error(path, f"this service account gets its role from addons.{addon}; remove one", [path])
    is_refused = "publish_issuer" in spec.iam.model_fields_set and not spec.iam.publish_issuer
    if is_refused and (taken or spec.iam.service_accounts):
        user = f"addons.{next(iter(taken.values()))}" if taken else "iam.serviceAccounts"
        report.warn("iam.publishIssuer", f"has no effect: {user} needs the issuer, so it is published")


def _check_mirrors(spec: ClusterSpec, report: Report) -> None:
    mirrors = spec.mirrors
    if (mirrors.files or "").startswith("http://"):
        message = "is plain http, so a binary and its checksum can both be changed in transit; use https"
        report.warn("mirrors.files", message)
    if re.match(r"\d{12}\.dkr[.-]ecr", mirrors.images or "") and not spec.iam.pull_from_ecr:
        message = "is in ECR, which nodes may not pull from; set iam.pullFromEcr"
        report.error("mirrors.images", message, ["iam.pullFromEcr"])
    if mirrors.security_packages and not mirrors.packages:
        message = "is ignored by cloud-init unless the main archive has a mirror too; set mirrors.packages"
        report.error("mirrors.securityPackages", message, ["mirrors.packages"])
    if mirrors.certificate_authority:
        check_authority("mirrors.certificateAuthority", mirrors.certificate_authority, report)


def check_software(spec: ClusterSpec, pools: list[Group], report: Report) -> None:
    enabled = _enabled(spec)
    if spec.addons.cluster_autoscaler.enabled:
        _check_autoscaler(spec, pools, report)
    if enabled:
        _check_room_for_addons(spec, pools, enabled, report)
    _check_accounts(spec, enabled, report)
    _check_mirrors(spec, report)
