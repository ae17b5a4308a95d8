"""AWS's cloud controller manager, with only its controller of Services: the agents look after Nodes."""

from ..protocol import layout
from ..render.names import Names
from ..spec.models.cluster import ClusterSpec
from .addon import Addon, Site, actions, allow
from .identity import Document
from .objects import Object, account, delegation, leadership, rule
from .workloads import aws_pod, container, deployment, probe, replicas

NAME = "aws-cloud-controller-manager"
CONFIG_NOTE = f"{layout.DOMAIN}/cloud-config"
BALANCING = "elasticloadbalancing"


def cloud_config(spec: ClusterSpec, vpc_id: str) -> str:
    """Given all four, it asks instance metadata for nothing.

    The subnet is its last resort, for a VPC whose subnets are all tagged for other clusters. That can't be
    one that Keelson made.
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
    # Part of the pod, which so restarts when it changes. A ConfigMap's name can't depend on the VPC's id.
    file = {"path": "cloud.conf", "fieldRef": {"fieldPath": f"metadata.annotations['{CONFIG_NOTE}']"}}
    pod = aws_pod(site.names, NAME, [manager], [{"name": "config", "downwardAPI": {"items": [file]}}])
    rights = [
        rule("", "nodes services", "get list watch"),
        rule("", "services services/status", "patch update"),
        rule("", "events", "create patch update"),
    ]
    return [
        *account(NAME, rights, leadership("cloud-controller-manager")),
        *delegation(NAME),
        *deployment(site.spec, NAME, pod, replicas(site.spec), notes={CONFIG_NOTE: site.cloud_config}),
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
        # The nodes' group has the tag too: it is where a load balancer is let in.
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
    """A shared VPC belongs to another account."""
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
