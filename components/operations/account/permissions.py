"""Asks IAM's simulator whether the caller may do what `pulumi up` does."""

from collections.abc import Iterator
from typing import Any

from ...render.names import Names
from ...spec.models.cluster import ClusterSpec
from ..access import Aws
from ..waiting import list_briefly
from .outcomes import Outcome, Verdict

FIX = "`keelson policy FILE --for apply` prints what is needed"


def check_permissions(aws: Aws, spec: ClusterSpec, names: Names) -> Iterator[Outcome]:
    caller, iam = aws.client("sts").get_caller_identity()["Arn"], aws.client("iam")
    kind, _, path = caller.rpartition(":")[2].partition("/")
    if kind == "root":
        yield Outcome(Verdict.WARNING, f"this is the account's root user. Use a role: {FIX}")
        return
    if kind == "assumed-role":  # a session's ARN lacks its role's path
        caller = iam.get_role(RoleName=path.partition("/")[0])["Role"]["Arn"]
    results = [
        result
        for request in simulations(spec, names)
        for result in iam.get_paginator("simulate_principal_policy")
        .paginate(PolicySourceArn=caller, **request)
        .search("EvaluationResults")
    ]
    denied = [result for result in results if result["EvalDecision"] != "allowed"]
    if certain := sorted({result["EvalActionName"] for result in denied if not _is_doubtful(result)}):
        yield Outcome(Verdict.FAILS, f"IAM's simulator denies {list_briefly(certain, 6)}. {FIX}")
    elif denied:
        actions = list_briefly(sorted({result["EvalActionName"] for result in denied}))
        yield Outcome(
            Verdict.WARNING, f"{actions}: it depends on conditions that IAM's simulator can't judge"
        )
    else:
        yield Outcome(Verdict.OK, f"IAM's simulator allows {len(results)} of the actions that `up` needs")


def simulations(spec: ClusterSpec, names: Names) -> Iterator[dict[str, Any]]:
    """Yield a request for each kind of resource that `up` makes, with an ARN such as it will have."""
    own = names.of("master")
    iam = f"arn:{names.partition}:iam::{names.account}"
    samples = {
        names.arn("ec2", "launch-template/*"): "ec2:CreateLaunchTemplate",
        names.arn("ec2", "security-group/*"): "ec2:CreateSecurityGroup",
        names.arn("ec2", "network-interface/*"): "ec2:CreateNetworkInterface",
        names.arn("ec2", "volume/*"): "ec2:CreateVolume",
        names.arn("ec2", "instance/*"): "ec2:RunInstances",
        names.arn("s3", names.bucket): "s3:CreateBucket s3:ListBucket",
        names.arn("s3", f"{names.bucket}/state/lease.json"): "s3:GetObject s3:PutObject s3:DeleteObject",
        f"{iam}:role/{own}": "iam:CreateRole iam:PutRolePolicy iam:PassRole",
        f"{iam}:instance-profile/{own}": "iam:CreateInstanceProfile iam:AddRoleToInstanceProfile",
        names.arn("autoscaling", f"autoScalingGroup:*:autoScalingGroupName/{own}-0"): (
            "autoscaling:CreateAutoScalingGroup autoscaling:TerminateInstanceInAutoScalingGroup"
        ),
    }
    if not spec.network.vpc_id:
        samples[names.arn("ec2", "vpc/*")] = "ec2:CreateVpc"
    if spec.api.load_balancer != "none":
        balancer = f"loadbalancer/net/{names.of_balancer(spec.api.load_balancer[:3])}/*"
        samples[names.arn("elasticloadbalancing", balancer)] = "elasticloadbalancing:CreateLoadBalancer"
    context = {"aws:RequestedRegion": names.region, "iam:PermissionsBoundary": spec.iam.permissions_boundary}
    entries = [
        {"ContextKeyName": key, "ContextKeyValues": [value], "ContextKeyType": "string"}
        for key, value in context.items()
        if value
    ]
    for arn, actions in samples.items():
        yield {"ActionNames": actions.split(), "ResourceArns": [arn], "ContextEntries": entries}


def _is_doubtful(result: dict[str, Any]) -> bool:
    """True if the simulator lacked a condition's value, or an organization's policy was what denied it."""
    by_organization = result.get("OrganizationsDecisionDetail", {}).get("AllowedByOrganizations") is False
    return by_organization or bool(result.get("MissingContextValues"))
