"""Evaluates IAM policy documents, independently of moto and HTTP."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Context = Mapping[str, str]  # keys in lower case: IAM ignores their case
Verdict = Literal["allow", "explicit deny", "implicit deny"]

# The keys that a context holds whenever AWS's would. Any other might be set there and not here.
_KNOWN_KEYS = {
    "aws:principalaccount",
    "aws:principalarn",
    "aws:requestedregion",
    "aws:resourceaccount",
    "aws:securetransport",
    "aws:userid",
    "cloudwatch:namespace",
    "ec2:createaction",
    "ec2:sourceinstancearn",
    "iam:awsservicename",
    "iam:permissionsboundary",
    "kms:calleraccount",
    "kms:encryptioncontext:aws:s3:arn",
    "kms:grantisforawsresource",  # only of CreateGrant, which no instance calls here
    "kms:viaservice",
    "route53:changeresourcerecordsetsnormalizedrecordnames",
    "s3:delimiter",
    "s3:if-match",
    "s3:if-none-match",
    "s3:max-keys",
    "s3:prefix",
    "s3:x-amz-server-side-encryption",
    "s3:x-amz-server-side-encryption-aws-kms-key-id",
}
_KNOWN_KEY_PREFIXES = ("aws:requesttag/", "aws:resourcetag/", "ec2:resourcetag/", "autoscaling:resourcetag/")

# A condition on one of these confines a statement to known callers.
_CALLER_KEYS = ("aws:principal", "aws:source", "aws:userid", "s3:dataaccesspoint")


class Unsupported(Exception):
    """A policy uses something that this evaluator can't judge."""


@dataclass(frozen=True)
class Need:
    """One permission that a request needs."""

    action: str
    resource: str
    context: Context = field(default_factory=dict)


def judge(need: Need, identity_policies: Iterable[Any], resource_policy: Any = None) -> Verdict:
    """Evaluate identity and resource policies together: either may allow, and a denial in either wins."""
    effects = {
        statement["Effect"]
        for policy in identity_policies
        for statement in _listed(policy["Statement"])
        if _applies(statement, need)
    }
    for statement in _listed(resource_policy["Statement"]) if resource_policy else []:
        if _names_caller(statement, need.context) and _applies(statement, need):
            effects.add(statement["Effect"])
    if "Deny" in effects:
        return "explicit deny"
    return "allow" if "Allow" in effects else "implicit deny"


def is_public(bucket_policy: Any) -> bool:
    """True if the policy allows anything to everyone, as S3's public-access blocks judge that."""
    return any(
        statement["Effect"] == "Allow"
        and _names_caller(statement, {})
        and not any(
            key.lower().startswith(_CALLER_KEYS)
            for tests in statement.get("Condition", {}).values()
            for key in tests
        )
        for statement in _listed(bucket_policy["Statement"])
        if "Principal" in statement
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _names_caller(statement: Any, context: Context) -> bool:
    if "Principal" not in statement:
        raise Unsupported("a bucket policy statement without Principal")
    principal = statement["Principal"]
    names = {"*", context.get("aws:principalarn", "*")}  # an anonymous caller has no other name
    if statement["Effect"] == "Deny" and "aws:principalaccount" in context:
        # Allowing the account only delegates to its identity policies, but denying it denies everyone.
        account = context["aws:principalaccount"]
        names |= {account, f"arn:aws:iam::{account}:root"}
    return principal == "*" or not names.isdisjoint(_listed(principal.get("AWS", [])))


def _applies(statement: Any, need: Need) -> bool:
    def covers(element: str, matches: Callable[[str], bool]) -> bool:
        if element in statement:
            return any(map(matches, _listed(statement[element])))
        return not any(map(matches, _listed(statement[f"Not{element}"])))

    if not covers("Action", lambda pattern: _like(pattern.lower(), need.action.lower(), {})):
        return False
    if not covers("Resource", lambda pattern: _like(pattern, need.resource, need.context)):
        return False
    # Every condition is looked at, so that an unsupported one is never hidden by a false one.
    results = [
        _holds(operator, key, _listed(values), need.context)
        for operator, tests in statement.get("Condition", {}).items()
        for key, values in tests.items()
    ]
    return all(results)


def _look_up(key: str, context: Context) -> str | None:
    if key.lower() not in _KNOWN_KEYS and not key.lower().startswith(_KNOWN_KEY_PREFIXES):
        raise Unsupported(f"the condition key {key}")
    return context.get(key.lower())


def _matches(pattern: str, value: str, context: Context, wildcards: Context, flags: int = 0) -> bool:
    expression = ""
    for token in re.findall(r"\$\{[^}]*\}|[$*?]|[^$*?]+", pattern):
        if not token.startswith("${"):
            expression += wildcards.get(token) or re.escape(token)
            continue
        name = token[2:-1]
        text = name if name in ("*", "?", "$") else _look_up(name, context)
        if text is None:  # a variable with no value matches nothing
            return False
        expression += re.escape(text)
    return re.fullmatch(expression, value, re.DOTALL | flags) is not None


def _like(pattern: str, value: str, context: Context) -> bool:
    return _matches(pattern, value, context, {"*": ".*", "?": "."})


def _equals(pattern: str, value: str, context: Context) -> bool:
    return _matches(pattern, value, context, {})


def _equals_in_any_case(pattern: str, value: str, context: Context) -> bool:
    return _matches(pattern, value, context, {}, re.IGNORECASE)


def _arn_like(pattern: str, value: str, context: Context) -> bool:
    """Match an ARN against a pattern, comparing its six parts one by one."""
    patterns, parts = re.split(r":(?![^{]*\})", pattern, maxsplit=5), value.split(":", 5)
    if len(patterns) != 6 or len(parts) != 6:
        return pattern == "*"
    return all(_like(one, part, context) for one, part in zip(patterns, parts, strict=True))


_COMPARISONS = {  # operator: (comparison, negated)
    "StringEquals": (_equals, False),
    "StringNotEquals": (_equals, True),
    "StringEqualsIgnoreCase": (_equals_in_any_case, False),
    "StringNotEqualsIgnoreCase": (_equals_in_any_case, True),
    "StringLike": (_like, False),
    "StringNotLike": (_like, True),
    "ArnEquals": (_arn_like, False),
    "ArnNotEquals": (_arn_like, True),
    "ArnLike": (_arn_like, False),
    "ArnNotLike": (_arn_like, True),
    "Bool": (_equals_in_any_case, False),
}


def _holds(operator: str, key: str, values: list[Any], context: Context) -> bool:
    actual = _look_up(key, context)
    if operator == "Null":
        return any((str(value).lower() == "true") == (actual is None) for value in values)
    if operator.startswith("ForAllValues:"):  # a context here has one value for a key at most
        operator = f"{operator.removeprefix('ForAllValues:')}IfExists"
    if operator.removesuffix("IfExists") not in _COMPARISONS:
        raise Unsupported(f"the condition operator {operator}")
    compare, negated = _COMPARISONS[operator.removesuffix("IfExists")]
    if actual is None:
        return negated or operator.endswith("IfExists")
    return negated != any(compare(str(value), actual, context) for value in values)
