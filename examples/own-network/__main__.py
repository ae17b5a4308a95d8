"""A cluster in a VPC that the program makes, and a web server behind a load balancer that it makes too."""

import pulumi
import pulumi_aws as aws
import pulumi_kubernetes as kubernetes

from pulumi_keelson import Cluster, ClusterArgs, ClusterSpec, NodeGroup, NodeGroupArgs, NodeGroupSpec

ANYWHERE, CIDR, NODE_PORT = "0.0.0.0/0", "10.20.0.0/16", 30080
region = pulumi.Config("aws").require("region")

# The network.
vpc = aws.ec2.Vpc("main", cidr_block=CIDR, enable_dns_hostnames=True)
gateway = aws.ec2.InternetGateway("main", vpc_id=vpc.id)
table = aws.ec2.RouteTable("main", vpc_id=vpc.id)
way_out = aws.ec2.Route(
    "main", route_table_id=table.id, destination_cidr_block=ANYWHERE, gateway_id=gateway.id
)
subnets = {
    zone: aws.ec2.Subnet(zone, vpc_id=vpc.id, availability_zone=zone, cidr_block=cidr)
    for zone, cidr in {f"{region}a": "10.20.0.0/20", f"{region}b": "10.20.16.0/20"}.items()
}
routes = [
    aws.ec2.RouteTableAssociation(zone, subnet_id=subnet.id, route_table_id=table.id)
    for zone, subnet in subnets.items()
]

# The cluster. Its machines need the routes, which no id in the spec leads to.
spec = ClusterSpec(
    cluster_name=f"{pulumi.get_stack()}-web",
    region=region,
    kubernetes_version="1.34.10",
    containerd_version="2.1.9",
    network={
        "vpc_id": vpc.id,
        "cidr": CIDR,
        "subnets": {zone: {"id": subnet.id} for zone, subnet in subnets.items()},
    },
    masters={"taints": []},
)
cluster = Cluster("cluster", ClusterArgs(spec), pulumi.ResourceOptions(depends_on=[way_out, *routes]))
pulumi.export("kubeconfig", cluster.kubeconfig)

# The load balancer, and the security group that lets it reach a node.
outside = aws.ec2.SecurityGroup(
    "balancer",
    vpc_id=vpc.id,
    ingress=[{"protocol": "tcp", "from_port": 80, "to_port": 80, "cidr_blocks": [ANYWHERE]}],
    egress=[{"protocol": "tcp", "from_port": NODE_PORT, "to_port": NODE_PORT, "cidr_blocks": [CIDR]}],
)
behind = aws.ec2.SecurityGroup(
    "behind-balancer",
    vpc_id=vpc.id,
    ingress=[
        {"protocol": "tcp", "from_port": NODE_PORT, "to_port": NODE_PORT, "security_groups": [outside.id]}
    ],
)
balancer = aws.lb.LoadBalancer(
    "web",
    load_balancer_type="network",
    subnets=[subnet.id for subnet in subnets.values()],
    security_groups=[outside.id],
    enable_cross_zone_load_balancing=True,
    opts=pulumi.ResourceOptions(depends_on=[gateway]),
)
targets = aws.lb.TargetGroup("web", vpc_id=vpc.id, protocol="TCP", port=NODE_PORT, deregistration_delay=10)
aws.lb.Listener(
    "web",
    load_balancer_arn=balancer.arn,
    protocol="TCP",
    port=80,
    default_actions=[{"type": "forward", "target_group_arn": targets.arn}],
)
pulumi.export("url", pulumi.Output.concat("http://", balancer.dns_name))

# The node group. AWS keeps its machines in the target group as they come and go.
web_spec = NodeGroupSpec(min_size=1, max_size=3, labels={"pool": "web"}, security_groups=[behind.id])
web = NodeGroup("web", NodeGroupArgs(cluster=cluster, spec=web_spec))
aws.autoscaling.Attachment(
    "web", autoscaling_group_name=web.auto_scaling_group, lb_target_group_arn=targets.arn
)

# The web server, which answers /hostname with its pod's name.
provider = kubernetes.Provider("cluster", kubeconfig=cluster.kubeconfig)
inside = pulumi.ResourceOptions(provider=provider, depends_on=[web.ready])
labels = {"app": "web"}
server = {"name": "web", "image": "busybox:1.37", "command": ["httpd", "-f", "-p", "8080", "-h", "/etc"]}
pod = {"containers": [server], "node_selector": {"pool": "web"}, "termination_grace_period_seconds": 1}
kubernetes.apps.v1.Deployment(
    "web",
    metadata={"name": "web", "namespace": "default"},
    spec={"selector": {"match_labels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    opts=inside,
)
kubernetes.core.v1.Service(
    "web",
    metadata={"name": "web", "namespace": "default"},
    spec={"type": "NodePort", "selector": labels, "ports": [{"port": 8080, "node_port": NODE_PORT}]},
    opts=inside,
)
