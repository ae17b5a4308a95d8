"""Checks SSH, logins through an OpenID provider, the audit log, and the authorities that machines trust."""

from datetime import UTC, datetime
from ipaddress import IPv4Network

from ..findings import Report, join
from ..models.cluster import ClusterSpec
from ..models.trust import NO_PREFIX, OidcSpec
from ..readers.audit_rules import conditions, covers_secrets
from ..topology import API_ROLES, Group
from .api import SECURITY_GROUP_RULES
from .network import PRIVATE_RANGES
from .unused import warn_unused

OWN_RULES = 10  # the most rules that Keelson puts in a security group, apart from the stack's ranges
_OIDC = "access.oidc"
_AUDIT = "security.auditLog"


def check_authority(path: str, pem: str, report: Report) -> None:
    """Check that the text holds PEM certificates, and warn if all of them have expired."""
    from cryptography import x509  # slow to import, and few stacks need it

    try:
        certificates = x509.load_pem_x509_certificates(pem.encode())
    except (ValueError, x509.InvalidVersion):
        report.error(path, "must be the certificates themselves, in PEM form, with their line breaks")
        return
    # Only a warning, so that an expired certificate never blocks the update that repairs a cluster.
    if (last := max(one.not_valid_after_utc for one in certificates)) < datetime.now(UTC):
        report.warn(path, f"expired on {last:%Y-%m-%d}")


def _check_ssh_ranges(spec: ClusterSpec, ranges: list[IPv4Network], report: Report) -> None:
    path = "access.sshCidrs"
    # With no load balancer, the API's ranges are in the machines' own security groups.
    beside = len(spec.api.allowed_cidrs) if spec.api.load_balancer == "none" else 0
    if len(ranges) > (room := max(SECURITY_GROUP_RULES - OWN_RULES - beside, 0)):
        message = f"has {len(ranges)} ranges, but only {room} fit"
        report.error(
            path, f"{message} in a security group's {SECURITY_GROUP_RULES} rules", ["api.loadBalancer"]
        )
    is_public = spec.network.topology == "public"
    for index, cidr in enumerate(ranges):
        if is_public and cidr.prefixlen == 0:
            message = "opens port 22 of every machine to the internet; narrow it, or use access.ssm"
            report.warn(join(path, index), message, ["network.topology"])
        elif not is_public and not any(map(cidr.overlaps, (*PRIVATE_RANGES, spec.network.cidr))):
            message = f"{cidr} is a public range, and machines in private subnets have no public address"
            report.warn(join(path, index), message)


def _check_ssh(spec: ClusterSpec, pools: list[Group], report: Report) -> None:
    access = spec.access
    keys = {"access.sshKeyName": access.ssh_key_name, "access.sshPublicKeys": access.ssh_public_keys}
    if access.ssh_cidrs:
        _check_ssh_ranges(spec, access.ssh_cidrs, report)
        has_own_logins = any(
            group.machine.cloud_config.keys() & {"ssh_authorized_keys", "ssh_import_id", "user", "users"}
            or (group.machine.image or "").startswith("ami-")
            for group in pools
        )
        if not any(keys.values()) and not has_own_logins:
            message = "opens port 22, but no key can log in; set sshPublicKeys or sshKeyName"
            report.warn("access.sshCidrs", message, keys)
    elif not access.ssm and not any(group.machine.security_groups for group in pools):
        for path in filter(keys.get, keys):
            message = "has no effect while port 22 is closed; set access.sshCidrs, or access.ssm to tunnel"
            report.warn(path, message, ["access.sshCidrs", "access.ssm"])


def _check_prefixes(oidc: OidcSpec, report: Report) -> None:
    for key, prefix, example in (
        ("usernamePrefix", oidc.username_prefix, "a node or a service account"),
        ("groupsPrefix", oidc.groups_prefix, "system:masters"),
    ):
        path = f"{_OIDC}.{key}"
        if not prefix:
            report.error(path, f'is empty; write "{NO_PREFIX}" for no prefix')
        elif prefix.startswith("system:"):
            report.error(path, "can't start with system:, which marks Kubernetes' own users and groups")
        elif prefix == NO_PREFIX or "system:".startswith(prefix):
            report.warn(path, f"lets the provider name Kubernetes' own identities, such as {example}")
    prefix = oidc.group_name("")
    for index, group in enumerate(oidc.admin_groups):
        path, using = join(_OIDC, "adminGroups", index), [f"{_OIDC}.groupsPrefix"]
        if not group:
            report.error(path, "is empty; name a group")
        elif not prefix.startswith("system:") and f"{prefix}{group}".startswith("system:"):
            report.error(path, f"would make Kubernetes' own group {prefix}{group} cluster-admin", using)
        elif prefix and group.startswith(prefix):
            report.warn(path, f"becomes {prefix}{group}, since Keelson adds the prefix; leave it out", using)


def _check_oidc(oidc: OidcSpec, report: Report) -> None:
    if not oidc.issuer_url:
        if oidc.client_id:
            report.error(f"{_OIDC}.issuerUrl", "is required with clientId")
        else:
            warn_unused(_OIDC, oidc, "issuerUrl is unset", f"{_OIDC}.issuerUrl", report)
        return
    if not oidc.client_id:
        report.error(f"{_OIDC}.clientId", "is required with issuerUrl")
    if "/.well-known/" in oidc.issuer_url:
        report.error(
            f"{_OIDC}.issuerUrl", "must be the tokens' iss claim; leave out /.well-known/ and the rest"
        )
    if not oidc.username_claim:
        report.error(f"{_OIDC}.usernameClaim", "is empty; name a claim, such as sub or email")
    if not oidc.groups_claim and oidc.admin_groups:
        report.warn(f"{_OIDC}.adminGroups", "has no effect while groupsClaim is empty")
    for claim in oidc.required_claims:
        if not claim or "=" in claim:
            report.error(join(_OIDC, "requiredClaims", claim), "must be a claim's name, with no = in it")
    _check_prefixes(oidc, report)
    if oidc.certificate_authority:
        check_authority(f"{_OIDC}.certificateAuthority", oidc.certificate_authority, report)


def _check_audit_rules(spec: ClusterSpec, report: Report) -> None:
    """Warn of rules that log Secrets' content or hide later rules. The first rule that matches decides."""
    rules = spec.security.audit_log.rules
    are_secrets_decided = False
    for index, rule in enumerate(rules):
        path = join(_AUDIT, "rules", index)
        if covers_secrets(rule) and not are_secrets_decided:
            if rule["level"].startswith("Request"):
                fix = "put a rule for secrets with level Metadata before it"
                report.warn(path, f"can write the content of Secrets to the log; {fix}")
            is_named = any(entry.get("resourceNames") for entry in rule.get("resources", []))
            are_secrets_decided = conditions(rule) <= {"resources"} and not is_named
        if not conditions(rule) and index + 1 < len(rules):
            report.warn(path, "matches every request, so the rules after it have no effect")
            return


def _check_audit_log(spec: ClusterSpec, pools: list[Group], report: Report) -> None:
    log = spec.security.audit_log
    if not log.enabled:
        warn_unused(_AUDIT, log, f"{_AUDIT}.enabled is false", f"{_AUDIT}.enabled", report)
        return
    _check_audit_rules(spec, report)
    gib = (log.max_files + 1) * log.max_size_mb / 1024
    for group in pools:
        if group.role in API_ROLES and gib > (size := group.machine.root_volume_size) / 2:
            message = f"can grow to {gib:.0f} GiB, over half of the {size} GiB root volume of {group.pool}"
            using = [f"{_AUDIT}.maxFiles", f"{_AUDIT}.maxSizeMb", f"{group.path}.rootVolumeSize"]
            report.warn(_AUDIT, f"{message}; lower maxFiles or maxSizeMb", using)


def check_access(spec: ClusterSpec, pools: list[Group], report: Report) -> None:
    _check_ssh(spec, pools, report)
    _check_oidc(spec.access.oidc, report)
    _check_audit_log(spec, pools, report)
