"""Validates IAM policy statements, which AWS would otherwise reject halfway through an update."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..findings import suggestion
from . import values
from .deferred import or_output
from .values import Location, Reader

_OPERATORS = (
    *(f"String{no}{test}" for no in ("", "Not") for test in ("Equals", "EqualsIgnoreCase", "Like")),
    *(
        f"{kind}{test}"
        for kind in ("Numeric", "Date")
        for test in ("Equals", "NotEquals", "LessThan", "LessThanEquals", "GreaterThan", "GreaterThanEquals")
    ),
    *(f"Arn{no}{test}" for no in ("", "Not") for test in ("Equals", "Like")),
    *("Bool", "BinaryEquals", "IpAddress", "NotIpAddress", "Null"),
)


def _one_or_more(read: Reader[Any]) -> Reader[Any]:
    def read_some(value: object) -> Any:
        if value == []:
            raise ValueError("is empty; give it a value, or remove the key")
        return values.list_of(read)(value) if isinstance(value, list) else read(value)

    return read_some


def _condition(operator: str, tests: object) -> dict[str, Any]:
    bare = re.sub("^For(AllValues|AnyValue):|(?<!Null)IfExists$", "", operator)
    if bare not in _OPERATORS:
        raise ValueError(f"is not a condition operator{suggestion(bare, _OPERATORS)}")
    return values.dotted_map_of(lambda _, wanted: _condition_values(wanted))(tests)


_condition_values = _one_or_more(or_output(values.text_or_number))
_actions = _one_or_more(values.matching(r"\*|[\w-]+:[\w*?-]+", "an action such as s3:GetObject"))
_resources = _one_or_more(or_output(values.matching(r"\*|arn:([^:]*:){4}.*|arn:.*\*", 'an ARN or "*"')))
_elements = values.record(
    {
        "Sid": values.matching("[A-Za-z0-9]*", "letters and digits only"),
        "Effect": values.one_of("Allow", "Deny"),
        "Action": _actions,
        "NotAction": _actions,
        "Resource": _resources,
        "NotResource": _resources,
        "Condition": values.map_of(_condition),
    },
    required=["Effect"],
)


def _statement(value: object) -> dict[str, Any]:
    written = values.as_map(value)
    if "Statement" in written:
        raise ValueError("is a whole policy; list only what is under its Statement")
    if "Principal" in written or "NotPrincipal" in written:
        raise ValueError("names a principal, but a role's own policy applies to the role; remove it")
    statement = _elements(written)
    for key in ("Action", "Resource"):
        if (key in statement) == (f"Not{key}" in statement):
            raise ValueError(f"needs either {key} or Not{key}")
    if (highest := max(json.dumps(statement, ensure_ascii=False))) > "\xff":
        raise ValueError(f"holds {highest}, and IAM takes only Latin-1 characters")
    return statement


def _repeated_sids(found: list[dict[str, Any]]) -> Iterator[tuple[Location, str]]:
    seen = set()
    for index, statement in enumerate(found):
        if (sid := statement.get("Sid")) and sid in seen:
            yield (index, "Sid"), f"repeats {sid}; each statement of a policy needs its own"
        seen.add(sid)


def statements(value: object) -> list[dict[str, Any]]:
    found = values.list_of(_statement)(value)
    if repeats := list(_repeated_sids(found)):
        raise values.NestedErrors(repeats)
    return found


def policy_size(found: list[dict[str, Any]]) -> int:
    """Return the size of a policy with these statements as IAM counts it, without white space."""
    policy = {"Version": "2012-10-17", "Statement": found}
    return len(json.dumps(policy, ensure_ascii=False).replace(" ", ""))
