"""Checks IAM policies and service accounts, and that ARNs are in the cluster's region and partition."""

import re
from typing import Any

from ..findings import Report, join
from ..models.cluster import ClusterSpec
from ..models.machines import MachineSpec
from ..models.trust import ServiceAccountSpec
from ..readers.deferred import is_placeholder
from ..readers.names import is_dns_name, partition
from ..readers.statements import policy_size
from ..secrets import all_references
from ..topology import API_ROLES, Group, Role

MANAGED_POLICY_QUOTA = 10  # of a role, by default
MAX_INLINE_CHARACTERS = 10_240  # of all of a role's inline policies
_ACCOUNT_KEY = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"


def own_inline_characters(spec: ClusterSpec, group: Group) -> int:
    """Return how many characters of the role's inline-policy quota Keelson's policies may use."""
    is_master, audit = group.role is Role.MASTER, spec.security.audit_log
    extras = (
        (1_000, spec.repair.enabled and is_master),
        (400, spec.monitoring.cloud_watch and is_master),
        (400, spec.backups.versioned and group.role is not Role.WORKER),
        (400, bool(spec.backups.copy_to) and "main" in group.etcd),
        (300, audit.enabled and audit.keep_in_bucket and group.role in API_ROLES),
        (300 + 150 * len(secrets := set(all_references(spec).values())), bool(secrets)),
    )
    return (5_000 if group.etcd else 3_500) + sum(size for size, applies in extras if applies)


def check_arn(spec: ClusterSpec, path: str, arn: str, report: Report) -> None:
    """Check that an ARN is in the cluster's partition and, if it names a region, in the cluster's."""
    if is_placeholder(arn):
        return
    _, written, _, region, _ = arn.split(":", 4)
    if region and region != spec.region:
        report.error(path, f"is in {region}, and the cluster in {spec.region}", ["aws:region"])
    else:
        _check_partition(spec, path, written, report)


def _check_partition(spec: ClusterSpec, path: str, written: str, report: Report) -> None:
    if written != (own := partition(spec.region)):
        report.error(path, f"must start with arn:{own}: in {spec.region}, not arn:{written}:", ["aws:region"])


def _check_resources(spec: ClusterSpec, path: str, statement: dict[str, Any], report: Report) -> None:
    key = "Resource" if "Resource" in statement else "NotResource"
    resources = statement[key]
    for resource in resources if isinstance(resources, list) else [resources]:
        if named := re.match(r"arn:([\w-]*):", resource):
            _check_partition(spec, join(path, key), named[1], report)


def _check_role(
    spec: ClusterSpec, path: str, role: MachineSpec | ServiceAccountSpec, kept: int, report: Report
) -> None:
    for index, arn in enumerate(role.iam_policies):
        check_arn(spec, join(path, "iamPolicies", index), arn, report)
    if (count := len(role.iam_policies)) > MANAGED_POLICY_QUOTA:
        message = f"has {count}, and a role takes {MANAGED_POLICY_QUOTA} until the account's quota is raised"
        report.warn(f"{path}.iamPolicies", message)
    if not role.iam_statements:
        return
    for index, statement in enumerate(role.iam_statements):
        _check_resources(spec, join(path, "iamStatements", index), statement, report)
    room = MAX_INLINE_CHARACTERS - kept
    if (size := policy_size(role.iam_statements)) > room:
        message = f"come to {size:,} characters, and the role's inline policies have room for {room:,}"
        report.error(f"{path}.iamStatements", f"{message}; move some to a managed policy in iamPolicies")


def _check_service_accounts(spec: ClusterSpec, report: Report) -> None:
    accounts: dict[str, str] = {}
    for key, account in sorted(spec.iam.service_accounts.items()):
        path = join("iam.serviceAccounts", key)
        name = f"{account.namespace}/{account.name or key}"
        if not re.fullmatch(_ACCOUNT_KEY, key):
            rule = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
            report.error(path, f"this key names the role in the stack's outputs, so it takes {rule}")
        elif not account.name and not is_dns_name(key):
            message = f"is required: the default, {key}, is not a lower-case DNS name"
            report.error(f"{path}.name", message)
        elif accounts.setdefault(name, path) != path:
            message = f"{name} already has a role from {accounts[name]}; merge the two"
            report.error(path, message, [path, accounts[name]])
        if not account.iam_policies and not account.iam_statements:
            report.warn(path, "its role has no permissions; give it iamPolicies or iamStatements", [path])
        _check_role(spec, path, account, 0, report)


def check_iam(spec: ClusterSpec, pools: list[Group], report: Report) -> None:
    for group in pools:
        kept = own_inline_characters(spec, group) if group.machine.iam_statements else 0
        _check_role(spec, group.path, group.machine, kept, report)
    _check_service_accounts(spec, report)
    if spec.iam.permissions_boundary:
        check_arn(spec, "iam.permissionsBoundary", spec.iam.permissions_boundary, report)
    if spec.security.kms_key_arn:
        check_arn(spec, "security.kmsKeyArn", spec.security.kms_key_arn, report)
