"""Once the operator has been given a policy, traces its calls and refuses what that doesn't allow."""

from collections.abc import Mapping

from . import operator_needs, refusal
from .backends import ledger
from .call import Call
from .policy import Need, Unsupported, judge


def authorize(call: Call, operation: str, labels: Mapping[str, str]) -> None:
    if ledger().operator_policy is not None:
        for need in operator_needs.needs(call, operation, labels):
            require(call, need)


def require(call: Call, need: Need) -> None:
    account = ledger()
    if account.operator_policy is not None:
        account.operator_actions.add(need.action)
        if not is_allowed(need, call.region):
            account.operator_denials[f"{need.action} on {need.resource}"] = None
            message = f"The operator is not authorized to perform: {need.action} on resource: {need.resource}"
            raise refusal.denied(call.service, message)


def is_allowed(need: Need, region: str) -> bool:
    policy, context = ledger().operator_policy, {"aws:requestedregion": region, **need.context}
    try:
        return policy is None or judge(Need(need.action, need.resource, context), [policy]) == "allow"
    except Unsupported as error:
        raise refusal.not_emulated(f"The sandbox can't judge {error} in the operator's policy.") from None
