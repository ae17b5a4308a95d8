"""Works out which permissions an operator's request needs, as AWS's authorization reference gives them."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import xmltodict  # type: ignore[import-untyped]

from . import access
from .backends import backend
from .call import Call
from .identity import ACCOUNT_ID
from .policy import Need

_EC2_TYPES = {
    "eipalloc": "elastic-ip",
    "eni": "network-interface",
    "i": "instance",
    "igw": "internet-gateway",
    "lt": "launch-template",
    "nat": "natgateway",
    "rtb": "route-table",
    "sg": "security-group",
    "sgr": "security-group-rule",
    "snap": "snapshot",
    "subnet": "subnet",
    "vol": "volume",
    "vpc": "vpc",
    "vpce": "vpc-endpoint",
}
_EC2_MAKES = {
    "AllocateAddress": "elastic-ip",
    "AuthorizeSecurityGroupEgress": "security-group-rule",
    "AuthorizeSecurityGroupIngress": "security-group-rule",
    "CreateInternetGateway": "internet-gateway",
    "CreateLaunchTemplate": "launch-template",
    "CreateNatGateway": "natgateway",
    "CreateNetworkInterface": "network-interface",
    "CreateRouteTable": "route-table",
    "CreateSecurityGroup": "security-group",
    "CreateSnapshot": "snapshot",
    "CreateSubnet": "subnet",
    "CreateVolume": "volume",
    "CreateVpc": "vpc",
    "CreateVpcEndpoint": "vpc-endpoint",
    "RunInstances": "instance",
}
_EC2_JUDGES_ONLY = {
    **dict.fromkeys(("CreateRoute", "ReplaceRoute"), "route-table"),
    **dict.fromkeys(("RevokeSecurityGroupEgress", "RevokeSecurityGroupIngress"), "security-group"),
}
_EC2_ID = re.compile(r"\w+Id(\.\d+)?")  # at the top of a request; an id deeper in is only referred to
_IAM_TAGGING = {
    "CreateRole": "TagRole",
    "CreateInstanceProfile": "TagInstanceProfile",
    "CreateOpenIDConnectProvider": "TagOpenIDConnectProvider",
}


def needs(call: Call, operation: str, labels: Mapping[str, str]) -> list[Need]:
    action = f"{call.service}:{operation}"
    if call.service == "s3":
        return _s3(call, operation, labels)
    if call.service == "sts":
        return []
    if operation.startswith("Describe") and call.service != "acm":
        return [Need(action, "*")]
    by_service = {
        "acm": _acm,
        "autoscaling": _autoscaling,
        "ec2": _ec2,
        "elasticloadbalancing": _balancing,
        "iam": _iam,
        "route53": _route53,
    }
    found = list(by_service[call.service](call, action)) if call.service in by_service else []
    return found or [Need(action, "*")]


def _arn(call: Call, resource: str, service: str = "") -> str:
    service = service or call.service
    return f"arn:aws:{service}:{'' if service == 'iam' else call.region}:{ACCOUNT_ID}:{resource}"


def _has_tags(call: Call) -> bool:
    return any(name.startswith(("Tags.", "TagSpecification")) for name in call.request.values)


def _s3(call: Call, operation: str, labels: Mapping[str, str]) -> list[Need]:
    if "X-Amz-Account-Id" in call.request.headers:
        name = operation.replace("PublicAccessBlock", "AccountPublicAccessBlock")
        return [Need(f"s3:{name}", labels.get("ResourceArn") or labels.get("resourceArn") or "*")]
    bucket = call.request.path[1:].partition("/")[0]
    if operation == "DeleteObjects":
        listed = xmltodict.parse(call.request.data, force_list=("Object",))["Delete"]["Object"]
        return [
            access.s3_need("DeleteObject", f"{bucket}/{one['Key']}", one.get("VersionId")) for one in listed
        ]
    tagging = operation == "CreateBucket" and b"<Tag>" in call.request.data
    return access.needs(call, operation, labels) + (
        [access.s3_need("TagResource", bucket)] if tagging else []
    )


def _ec2(call: Call, action: str) -> Iterator[Need]:
    operation, tags = action.partition(":")[2], backend("ec2", call.region).tags
    for name, value in call.request.values.items():
        kind = _EC2_TYPES.get(value.partition("-")[0])
        if kind and _EC2_ID.fullmatch(name) and _EC2_JUDGES_ONLY.get(operation, kind) == kind:
            yield Need(action, _arn(call, f"{kind}/{value}"), access.tag_context("ec2", tags.get(value, {})))
    if kind := _EC2_MAKES.get(operation):
        yield Need(action, _arn(call, f"{kind}/*"))
        if _has_tags(call):
            yield Need("ec2:CreateTags", _arn(call, f"{kind}/*"), {"ec2:createaction": operation})
    if operation.startswith("Disassociate"):
        yield Need(action, _arn(call, "*/*"))


def _autoscaling(call: Call, action: str) -> Iterator[Need]:
    values = call.request.values
    name = values.get("AutoScalingGroupName") or values.get("Tags.member.1.ResourceId")
    if name:
        yield Need(action, _arn(call, f"autoScalingGroup:*:autoScalingGroupName/{name}"))
    else:
        yield from access.needs(call, action.partition(":")[2], {})
    for template in (value for key, value in values.items() if key.endswith("LaunchTemplateId")):
        data = backend("ec2", call.region).get_launch_template(template).get_version("$Default").data
        yield Need("ec2:RunInstances", _arn(call, "instance/*", "ec2"))
        if data.get("TagSpecifications"):
            yield Need(
                "ec2:CreateTags", _arn(call, "instance/*", "ec2"), {"ec2:createaction": "RunInstances"}
            )
        if profile := data.get("IamInstanceProfile", {}).get("Arn"):
            roles = backend("iam").get_instance_profile_by_arn(profile).roles
            yield from (Need("iam:PassRole", role.arn) for role in roles)


def _balancing(call: Call, action: str) -> Iterator[Need]:
    values, balancers = call.request.values, backend("elbv2", call.region)
    new = {"CreateLoadBalancer": "loadbalancer/net", "CreateTargetGroup": "targetgroup"}
    if kind := new.get(action.partition(":")[2]):
        arns = [_arn(call, f"{kind}/{values.get('Name')}/*")]
    else:
        arns = [
            value for key, value in values.items() if re.fullmatch(r"\w+Arn|ResourceArns\.member\.\d+", key)
        ]
    for arn in arns:
        context = access.tag_context(call.service, balancers.tagging_service.get_tag_dict_for_resource(arn))
        yield Need(action, arn, context)
        if "Create" in action and _has_tags(call):
            yield Need(f"{call.service}:AddTags", arn, context)


def _iam(call: Call, action: str) -> Iterator[Need]:
    values, operation = call.request.values, action.partition(":")[2]
    role = _arn(call, f"role/{values.get('RoleName')}")
    if profile := values.get("InstanceProfileName"):
        arn = _arn(call, f"instance-profile/{profile}")
    elif url := values.get("Url"):
        arn = _arn(call, f"oidc-provider/{url.removeprefix('https://')}")
    else:
        arn = role if "RoleName" in values else values.get("OpenIDConnectProviderArn", "*")
    boundary = values.get("PermissionsBoundary")
    yield Need(action, arn, {"iam:permissionsboundary": boundary} if boundary else {})
    if operation in _IAM_TAGGING and _has_tags(call):
        yield Need(f"iam:{_IAM_TAGGING[operation]}", arn)
    if operation == "AddRoleToInstanceProfile":
        yield Need("iam:PassRole", role)


def _route53(call: Call, action: str) -> Iterator[Need]:
    """List one permission for each record that a change names."""
    if action == "route53:ChangeResourceRecordSets":
        (request,) = xmltodict.parse(call.request.data, force_list=("Change",)).values()
        for change in request["ChangeBatch"]["Changes"]["Change"]:
            name = change["ResourceRecordSet"]["Name"].lower().removesuffix(".")
            yield Need(action, "*", {"route53:changeresourcerecordsetsnormalizedrecordnames": name})


def _acm(call: Call, action: str) -> Iterator[Need]:
    asked: dict[str, Any] = json.loads(call.request.data or "{}")
    context = {f"aws:requesttag/{tag['Key'].lower()}": tag.get("Value", "") for tag in asked.get("Tags", [])}
    arn = asked.get("CertificateArn", "*")
    if certificate := backend("acm", call.region)._certificates.get(arn):
        context |= access.tag_context("acm", certificate.tags)
    yield Need(action, arn, context)
    if action == "acm:RequestCertificate" and context:
        yield Need("acm:AddTagsToCertificate", _arn(call, "certificate/*"), context)
