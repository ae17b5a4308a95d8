"""Corrects moto's IAM and STS."""

import json
import re
from functools import cache
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.iam.aws_managed_policies import aws_managed_policies_data
from moto.iam.models import AWSManagedPolicy, ManagedPolicy
from moto.iam.responses import IamResponse
from moto.sts.responses import TokenResponse

from . import operator_access
from .backends import backend, ledger
from .credentials import Session
from .identity import ACCOUNT_ID
from .policy import Need

_MAX_INLINE_POLICIES_SIZE = 10240
_MAX_MANAGED_POLICY_SIZE = 6144


def _size(document: str) -> int:
    """Measure a policy as IAM does, without its white space."""
    return len("".join(document.split()))


@cache
def _aws_managed_policies() -> Any:
    return json.loads(aws_managed_policies_data)


class _MadeUpPolicy(ManagedPolicy):
    """A policy that a stack names but nobody created. It grants nothing, and may be in any account."""

    def __init__(self, arn: str) -> None:
        statement = {"Effect": "Allow", "Action": "sts:GetCallerIdentity", "Resource": "*"}
        document = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        self._given_arn = arn
        super().__init__(arn.rpartition("/")[2], ACCOUNT_ID, "aws", document=document)

    @property
    def arn(self) -> str:
        return self._given_arn


def _expect_policy(arn: str | None) -> None:
    """Make a policy exist: load it if it is one of AWS's, or make it up if it is a customer's."""
    policies = backend("iam").managed_policies
    if not arn or arn in policies:
        return
    name = arn.rpartition("/")[2]
    if arn.startswith("arn:aws:iam::aws:") and name in _aws_managed_policies():
        policy = AWSManagedPolicy.from_data(name, ACCOUNT_ID, "aws", _aws_managed_policies()[name])
        policies[policy.arn] = policy
    elif re.fullmatch(r"arn:aws:iam::\d{12}:policy/.+", arn) and arn not in ledger().deleted:
        policies[arn] = _MadeUpPolicy(arn)  # type: ignore[abstract]
        ledger().made_up[arn] = f"IAM policy {arn}, which grants nothing and bounds nothing"
    backend("iam").get_policy(arn)  # refuses any other


class Iam(IamResponse):
    def create_role(self) -> Any:
        self._check_name("RoleName", 64)
        _expect_policy(self._get_param("PermissionsBoundary"))
        return super().create_role()

    def create_instance_profile(self) -> Any:
        self._check_name("InstanceProfileName", 128)
        return super().create_instance_profile()

    def put_role_policy(self) -> Any:
        """Refuse a policy that takes the role's inline policies, all together, over IAM's size limit."""
        self._check_name("PolicyName", 128)
        role = backend("iam").get_role(self._get_param("RoleName"))
        policies = {**role.policies, self._get_param("PolicyName"): self._get_param("PolicyDocument")}
        if sum(map(_size, policies.values())) > _MAX_INLINE_POLICIES_SIZE:
            message = f"Maximum policy size of {_MAX_INLINE_POLICIES_SIZE} bytes exceeded for role"
            raise ServiceException("LimitExceeded", f"{message} {role.name}")
        return super().put_role_policy()

    def create_policy(self) -> Any:
        if _size(self._get_param("PolicyDocument")) > _MAX_MANAGED_POLICY_SIZE:
            message = f"Cannot exceed quota for PolicySize: {_MAX_MANAGED_POLICY_SIZE}"
            raise ServiceException("LimitExceeded", message)
        return super().create_policy()

    def attach_role_policy(self) -> Any:
        _expect_policy(self._get_param("PolicyArn"))
        return super().attach_role_policy()

    def put_role_permissions_boundary(self) -> Any:
        _expect_policy(self._get_param("PermissionsBoundary"))
        return super().put_role_permissions_boundary()

    def delete_policy(self) -> Any:
        result = super().delete_policy()
        ledger().deleted.add(self._get_param("PolicyArn"))
        return result

    def simulate_principal_policy(self) -> Any:
        """Judge actions by the operator's policy, whichever principal is named."""
        (resource,) = self._get_param("ResourceArns", ["*"])
        context = {
            entry["ContextKeyName"].lower(): entry["ContextKeyValues"][0]
            for entry in self._get_param("ContextEntries", [])
        }
        decisions = {
            action: operator_access.is_allowed(Need(action, resource, context), self.region)
            for action in self._get_param("ActionNames")
        }
        results = [
            {"EvalActionName": action, "EvalDecision": "allowed" if is_allowed else "implicitDeny"}
            for action, is_allowed in decisions.items()
        ]
        return ActionResult({"EvaluationResults": results, "IsTruncated": False})

    def _check_name(self, parameter: str, limit: int) -> None:
        """Refuse a name that is too long for IAM, or has a character that IAM forbids."""
        name = self._get_param(parameter)
        if not re.fullmatch(rf"[\w+=,.@-]{{1,{limit}}}", name, re.ASCII):
            message = f"{parameter} '{name}' must be at most {limit} alphanumeric characters or +=,.@_-"
            raise ServiceException("ValidationError", message)


class Sts(TokenResponse):
    session: Session | None

    def get_caller_identity(self) -> Any:
        """Identify an instance as a session of its role, named after the instance's id."""
        if self.session is None:
            return super().get_caller_identity()
        return ActionResult({"UserId": self.session.user_id, "Account": ACCOUNT_ID, "Arn": self.session.arn})
