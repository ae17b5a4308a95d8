"""Gives access to moto's state, and to the sandbox's own records beside it.

The corrections add attributes to moto's objects, so these are handed out untyped.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from moto.acm.models import acm_backends
from moto.autoscaling.models import autoscaling_backends
from moto.core import responses, utils
from moto.core.base_backend import BackendDict
from moto.core.model_instances import reset_model_data
from moto.ec2.models import ec2_backends
from moto.ec2.models.core import TaggedEC2Resource
from moto.elbv2.models import elbv2_backends
from moto.iam.models import iam_backends
from moto.kms.models import kms_backends
from moto.route53.models import route53_backends
from moto.s3.models import s3_backends
from moto.s3control.models import s3control_backends
from moto.sts.models import sts_backends

from ..world import TargetHealth
from .identity import ACCOUNT_ID

_BACKENDS: dict[str, Any] = {
    "acm": acm_backends,
    "autoscaling": autoscaling_backends,
    "ec2": ec2_backends,
    "elbv2": elbv2_backends,
    "iam": iam_backends,
    "kms": kms_backends,
    "route53": route53_backends,
    "s3": s3_backends,
    "s3control": s3control_backends,
    "sts": sts_backends,
}


@dataclass
class Ledger:
    """The facts about the account that moto doesn't keep, such as which resources were made up."""

    console_output: Callable[[str], str]
    host_shortage: Callable[[int], str | None] | None = None  # why that many machines don't fit
    refused_launches: dict[str, str] = field(default_factory=dict)  # machine type: why, until one launches
    target_health: TargetHealth = field(default_factory=dict)
    made_up: dict[str, str] = field(default_factory=dict)  # id or ARN: how it is reported
    made_up_vpcs: dict[str, str] = field(default_factory=dict)  # id: region
    offered_zones: set[str] = field(default_factory=set)  # made up, whether used yet or not
    deleted: set[str] = field(default_factory=set)  # ids, names and ARNs that must not be made up
    registry_tokens: dict[str, tuple[str, Any]] = field(default_factory=dict)  # each one's region and session
    is_new: bool = False  # it has the quotas of a new account, unless `quotas` has others
    is_on_free_plan: bool = False
    quotas: dict[str, float] = field(default_factory=dict)  # by code
    metadata_defaults: dict[str, Any] = field(default_factory=dict)
    operator_policy: Any = None  # without one, the operator may do anything
    operator_actions: set[str] = field(default_factory=set)  # all that it has needed under a policy
    operator_denials: dict[str, None] = field(default_factory=dict)
    impaired_zones: set[str] = field(default_factory=set)
    groups_ignore_prefixes: bool = False  # an auto-scaling group drops its template's Ipv4PrefixCount

    def may_make_up(self, prefix: str, resource_id: str) -> bool:
        is_well_formed = re.fullmatch(rf"{prefix}-([0-9a-f]{{8}}|[0-9a-f]{{17}})", resource_id)
        return bool(is_well_formed) and resource_id not in self.deleted


_ledgers: list[Ledger] = []  # at most one: like moto's state, it belongs to the process


def ledger() -> Ledger:
    return _ledgers[0]


def backend(service: str, region: str = "aws") -> Any:
    """Return moto's state for a service in a region, or for a global service."""
    return _BACKENDS[service][ACCOUNT_ID][region]


def in_use(service: str) -> list[Any]:
    """Return moto's state for a service in every region that has had a request."""
    return list(_BACKENDS[service][ACCOUNT_ID].values())


def reset(fresh: Ledger) -> None:
    _ledgers[:] = [fresh]
    BackendDict.reset()
    reset_model_data()


def replace(owner: object, name: str) -> Callable[[Any], Any]:
    """Return a decorator that patches a function into moto, for places that no subclass can reach."""

    def install(replacement: Any) -> Any:
        original = getattr(owner, name)  # fails at import if another version of moto has renamed it
        setattr(owner, name, property(replacement) if isinstance(original, property) else replacement)
        return replacement

    return install


# For speed only: moto inspects its handler's several hundred methods on every request.
replace(responses, "method_names_from_class")(cache(utils.method_names_from_class))


@replace(TaggedEC2Resource, "get_tags")
def _tags_by_lookup(resource: Any) -> list[dict[str, str]]:
    """Look a resource's tags up by id. moto matches a regular expression against all tags, which is slow."""
    tags = resource.ec2_backend.tags.get(resource.id, {})
    return [{"resource_id": resource.id, "key": key, "value": value} for key, value in tags.items()]
