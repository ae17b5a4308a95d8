"""The risks in the settings that say who may reach or do what."""

from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import Any

from ..settings import ABSENT
from ..text import code, codes, counted
from .kinds import Changed, Risk, Rule, always, both, harmless, is_lowered, is_turned_off, is_turned_on, when


def _ranges(what: str) -> Rule:
    def uncovered(some: list[IPv4Network], others: list[IPv4Network]) -> list[str]:
        return [str(one) for one in some if not any(map(one.subnet_of, others))]

    def rule(change: Changed) -> Iterator[Risk]:
        if opened := uncovered(change.new, change.old):
            yield Risk(
                "access", f"{what} to {'**the whole internet**' if '0.0.0.0/0' in opened else codes(opened)}."
            )
        if closed := uncovered(change.old, change.new):
            left = (
                f"all but {codes(list(map(str, change.new)))}"
                if "0.0.0.0/0" in closed and change.new
                else codes(closed)
            )
            yield Risk("access", f"{what.replace(' opens', ' closes').replace(' open', ' close')} to {left}.")

    return rule


def _holder(change: Changed) -> str:
    return "Every machine" if change.steps[0] == "machines" else f"The role of {change.section}"


def policies(change: Changed) -> Iterator[Risk]:
    for verb, arns in (("gains", change.gained), ("loses", change.lost)):
        if arns:
            yield Risk(
                "access", f"{_holder(change)} {verb} {codes([arn.rpartition('/')[2] for arn in arns])}."
            )


def _actions(some: list[dict[str, Any]], effect: str) -> list[str]:
    found = [one.get("Action", "all but some actions") for one in some if one["Effect"] == effect]
    return list(
        dict.fromkeys(name for names in found for name in ([names] if isinstance(names, str) else names))
    )


def statements(change: Changed) -> Iterator[Risk]:
    wider = _actions(change.gained, "Allow") + _actions(change.lost, "Deny")
    narrower = [a for a in _actions(change.lost, "Allow") + _actions(change.gained, "Deny") if a not in wider]
    for verb, actions in (("gains or changes its right to", wider), ("loses its right to", narrower)):
        if actions:
            yield Risk("access", f"{_holder(change)} {verb} {codes(actions)}.")


def _account(change: Changed) -> Iterator[Risk]:
    is_new = change.old is ABSENT
    account = change.new if is_new else change.old
    rights = [arn.rpartition("/")[2] for arn in account.iam_policies] + _actions(
        account.iam_statements, "Allow"
    )
    name = code(f"{account.namespace}/{account.name or change.steps[-1]}")
    yield Risk(
        "access",
        f"Pods of the service account {name} {'gain' if is_new else 'lose'} {codes(rights) or 'a role'}.",
    )


def _ssh_keys(change: Changed) -> Iterator[Risk]:
    for verb, keys in (("may", change.gained), ("may no longer", change.lost)):
        if keys:
            owners = [key.split(" ", 2)[2] for key in keys if key.count(" ") > 1]
            yield Risk(
                "access",
                f"{counted(len(keys), 'SSH key')} {verb} log in{': ' * bool(owners)}{codes(owners)}.",
            )


def _admins(change: Changed) -> Iterator[Risk]:
    for verb, names in (("become", change.gained), ("are no longer", change.lost)):
        if names:
            yield Risk("access", f"The members of {codes(names)} {verb} cluster-admin.")


def _lost_names(change: Changed) -> Iterator[Risk]:
    if lost := [name for name in change.lost if name != change.after.api.public_name]:
        yield Risk("outage", f"Clients that reach the API as {codes(lost)} stop working.")


def _switch(on: str, off: str) -> Rule:
    return both(when(is_turned_on, "access", on), when(is_turned_off, "access", off))


_OIDC = when(always, "access", "Who can log in by OIDC, or under which name, changes with {name}.")
_CERTIFICATE = when(
    lambda change: bool(change.old) != bool(change.new),
    "outage",
    "The API's certificate or its port changes with {name}, so people need a new kubeconfig.",
)
_LESS_AUDIT = when(is_lowered, "data", "Less of the audit log is kept: {name} goes from {old} to {new}.")
_OIDC_KEYS = "issuerUrl clientId usernameClaim usernamePrefix groupsClaim groupsPrefix requiredClaims"

RULES: dict[str, Rule] = {
    **{f"access.oidc.{key}": _OIDC for key in (*_OIDC_KEYS.split(), "certificateAuthority")},
    **dict.fromkeys(("api.certificateArn", "api.requestCertificate", "api.certificate"), _CERTIFICATE),
    **dict.fromkeys(("api.zone", "api.publicName"), harmless),  # outage.py tells of a name that is lost
    **{f"security.auditLog.{key}": _LESS_AUDIT for key in ("maxAgeDays", "maxFiles", "maxSizeMb")},
    **dict.fromkeys(
        ("iam.serviceAccounts.NAME.namespace", "iam.serviceAccounts.NAME.name"),
        when(always, "access", "The role of {section} goes to another service account."),
    ),
    "access.nodePortCidrs": _ranges("The node ports open"),
    "access.oidc.adminGroups": _admins,
    "access.sshCidrs": _ranges("Port 22 opens"),
    "access.sshKeyName": when(
        always, "access", "The EC2 key pair that may log in changes from {old} to {new}."
    ),
    "access.sshPublicKeys": _ssh_keys,
    "access.ssm": _switch(
        "Whoever IAM allows gets a shell on every machine.", "Nobody gets a shell through SSM."
    ),
    "api.additionalNames": _lost_names,
    "api.allowedCidrs": _ranges("The API opens"),
    "api.dns": when(lambda change: change.old != "none", "outage", "The API's {old} DNS record is deleted."),
    "api.loadBalancer": when(
        lambda change: change.new == "public",
        "access",
        "The API gets a public address, for all of `api.allowedCidrs`.",
    ),
    "iam.permissionsBoundary": when(
        always, "access", "The boundary of every role changes, and with it what each may do."
    ),
    "iam.publishIssuer": _switch(
        "IAM can trust the cluster's tokens.",
        "Roles of your own that trust the cluster's tokens stop working.",
    ),
    "iam.pullFromEcr": both(
        when(is_turned_on, "access", "Every pod can run any image that ECR lets this account pull."),
        when(is_turned_off, "outage", "Pods whose images are in ECR can't start.", certain=False),
    ),
    "iam.serviceAccounts": _account,
    "iam.serviceAccounts.NAME.iamPolicies": policies,
    "iam.serviceAccounts.NAME.iamStatements": statements,
    "security.auditLog.enabled": when(is_turned_off, "safeguard", "The API keeps no audit log."),
    "security.auditLog.keepInBucket": when(
        is_turned_off, "safeguard", "The audit log no longer outlives its machine."
    ),
    "security.auditLog.rules": when(
        always, "safeguard", "What the audit log records changes.", certain=False
    ),
    "security.encryptSecrets": when(
        is_turned_off, "safeguard", "Secrets are in the clear in etcd, and in its backups."
    ),
}
