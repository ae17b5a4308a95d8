"""Uses every argument and attribute that version 1's docs/library.md names."""

import pulumi
import pulumi_aws as aws

from pulumi_keelson import (
    AssumedRole,
    AwsAccess,
    Cluster,
    ClusterArgs,
    ClusterSpec,
    NodeGroupSpec,
    ServiceAccountRole,
    ServiceAccountRoleArgs,
)

spec = ClusterSpec(
    cluster_name="shop",
    region="eu-west-1",
    kubernetes_version="1.34.3",
    network={"zones": 1},
    iam={"publish_issuer": True},
    node_groups={"web": NodeGroupSpec(max_size=10, kubelet={"maxPods": 60})},
)
deployer = "arn:aws:iam::123456789012:role/deploy"
provider = aws.Provider("other", region=spec.region, assume_roles=[{"role_arn": deployer}])
access = AwsAccess(assume_roles=[AssumedRole(role_arn=deployer)])
cluster = Cluster("shop", ClusterArgs(spec, access), pulumi.ResourceOptions(providers=[provider]))

bucket = aws.s3.Bucket("assets", opts=pulumi.ResourceOptions(depends_on=[cluster.ready]))
reads = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": bucket.arn.apply(lambda arn: f"{arn}/*")}
role = ServiceAccountRole("web", ServiceAccountRoleArgs(cluster.issuer, "shop", "web", statements=[reads]))

pulumi.export("kubeconfig", cluster.kubeconfig)
pulumi.export("bucket", cluster.outputs["bucket"])
pulumi.export("role", role.arn)
