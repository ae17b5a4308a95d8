"""Builds AWS's cloud controller manager. It only serves load balancers: Keelson's agents manage Nodes."""

from ..protocol import layout
from ..render.names import Names
from ..spec.models.cluster import ClusterSpec
from .addon import Addon, Site, actions, allow
from .identity import Document
from .objects import Object, account, auth_delegation, leader_election_rules, rule
from .workloads import aws_pod, container, deployment, probe, replicas

NAME = "aws-cloud-controller-manager"
CONFIG_ANNOTATION = f"{layout.DOMAIN}/cloud-config"
BALANCING = "elasticloadbalancing"


def cloud_config(spec: ClusterSpec, vpc_id: str) -> str:
    """Return the controller's config file. With all four values set, it needs no instance metadata.

    It uses the subnet only if all of the VPC's subnets are tagged for other clusters, which is never so in
    a VPC that Keelson made.
    """
    subnet = next((zone.id for zone in spec.network.subnets.values() if zone.id), "unused")
    values = {
        "Region": spec.region,
        "VPC": vpc_id,
        "SubnetID": subnet,
        "KubernetesClusterID": spec.cluster_name,
    }
    return "[Global]\n" + "".join(f"{key} = {value}\n" for key, value in values.items())


def _objects(site: Site) -> list[Object]:
    flags = [
        "--cloud-provider=aws",
        "--cloud-config=/etc/aws/cloud.conf",
        f"--cluster-name={site.spec.cluster_name}",
        "--controllers=service-lb-controller",
        "--configure-cloud-routes=false",
        "--v=2",
    ]
    manager = container(
        "manager",
        site.image("cloud-controller"),
        flags,
        "50m",
        "64Mi",
        livenessProbe=probe("/healthz", 10258, "HTTPS"),
        volumeMounts=[{"name": "config", "mountPath": "/etc/aws", "readOnly": True}],
    )
    # In an annotation, so that a change restarts the pod. A ConfigMap's name can't depend on the VPC's id.
    file = {"path": "cloud.conf", "fieldRef": {"fieldPath": f"metadata.annotations['{CONFIG_ANNOTATION}']"}}
    pod = aws_pod(
        site.spec, site.names, NAME, [manager], [{"name": "config", "downwardAPI": {"items": [file]}}]
    )
    rights = [
        rule("", "nodes services", "get list watch"),
        rule("", "services services/status", "patch update"),
        rule("", "events", "create patch update"),
    ]
    return [
        *account(NAME, rights, leader_election_rules("cloud-controller-manager")),
        *auth_delegation(NAME),
        *deployment(
            site.spec, NAME, pod, replicas(site.spec), annotations={CONFIG_ANNOTATION: site.cloud_config}
        ),
    ]


def _statements(spec: ClusterSpec, names: Names) -> list[Document]:
    tagging = {f"aws:RequestTag/{names.kubernetes_tag}": "owned"}
    tagged = {f"aws:ResourceTag/{names.kubernetes_tag}": "owned"}
    not_keelsons = {f"aws:ResourceTag/{layout.CLUSTER_TAG}": "true"}
    groups, balancers = [names.arn("ec2", "security-group/*")], [names.arn(BALANCING, "*")]
    made = ["CreateLoadBalancer", "CreateTargetGroup", "CreateListener"]
    rules = actions("ec2", "AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress")
    return [
        allow("Look", _LOOKING, ["*"]),
        allow("MakeGroups", ["ec2:CreateSecurityGroup"], groups, StringEquals=tagging),
        allow("MakeGroupsInAVpc", ["ec2:CreateSecurityGroup"], [_any_vpc(spec, names)]),
        allow(
            "TagNewGroups",
            ["ec2:CreateTags"],
            groups,
            StringEquals={"ec2:CreateAction": "CreateSecurityGroup"},
        ),
        # The nodes' security group has the tag too, so that a load balancer can be let in.
        allow("OpenGroups", rules, groups, StringEquals=tagged),
        allow(
            "KeepItsGroups",
            actions("ec2", "CreateTags DeleteSecurityGroup"),
            groups,
            StringEquals=tagged,
            Null=not_keelsons,
        ),
        allow("MakeBalancers", actions(BALANCING, *made), balancers, StringEquals=tagging),
        allow(
            "TagNewBalancers",
            [f"{BALANCING}:AddTags"],
            balancers,
            StringEquals=tagging | {f"{BALANCING}:CreateAction": made},
        ),
        allow("KeepItsBalancers", _KEEPING, balancers, StringEquals=tagged, Null=not_keelsons),
        allow(
            "FirstBalancerOfTheAccount",
            ["iam:CreateServiceLinkedRole"],
            ["*"],
            StringEquals={"iam:AWSServiceName": f"{BALANCING}.amazonaws.com"},
        ),
    ]


def _any_vpc(spec: ClusterSpec, names: Names) -> str:
    """Return the VPC's ARN with a wildcard for the account, since a shared VPC belongs to another."""
    return f"arn:{names.partition}:ec2:{names.region}:*:vpc/{spec.network.vpc_id or '*'}"


_LOOKING = [
    *actions(
        "ec2",
        "DescribeAccountAttributes DescribeAvailabilityZones DescribeInstances DescribeInternetGateways",
        "DescribeRouteTables DescribeSecurityGroups DescribeSubnets DescribeVpcs",
    ),
    *actions(
        BALANCING,
        "DescribeListeners DescribeLoadBalancerAttributes DescribeLoadBalancerPolicies DescribeLoadBalancers",
        "DescribeTargetGroupAttributes DescribeTargetGroups DescribeTargetHealth",
    ),
]
_KEEPING = actions(
    BALANCING,
    "AddTags DeleteLoadBalancer ModifyLoadBalancerAttributes",
    # Classic load balancers
    "ApplySecurityGroupsToLoadBalancer AttachLoadBalancerToSubnets DetachLoadBalancerFromSubnets",
    "ConfigureHealthCheck CreateLoadBalancerListeners DeleteLoadBalancerListeners CreateLoadBalancerPolicy",
    "RegisterInstancesWithLoadBalancer DeregisterInstancesFromLoadBalancer",
    "SetLoadBalancerPoliciesForBackendServer SetLoadBalancerPoliciesOfListener",
    # Network load balancers
    "CreateListener ModifyListener DeleteListener RegisterTargets DeregisterTargets",
    "ModifyTargetGroup ModifyTargetGroupAttributes DeleteTargetGroup",
)

ADDON = Addon(NAME, ("cloud-controller",), _objects, _statements)
