"""A shop's infrastructure: a bucket, and a small cluster in each of two regions that is told its name."""

from ipaddress import IPv4Network

import pulumi
import pulumi_aws as aws
import pulumi_kubernetes as kubernetes

from pulumi_keelson import ApiSpec, Cluster, ClusterArgs, ClusterSpec, MastersSpec, NetworkSpec

assets = aws.s3.Bucket("assets", bucket_prefix="storefront-assets-")


def site(name: str, region: str, cidr: str, providers: list[pulumi.ProviderResource]) -> Cluster:
    spec = ClusterSpec(
        cluster_name=f"{pulumi.get_stack()}-{name}",
        region=region,
        kubernetes_version="1.34.10",
        containerd_version="2.1.9",
        network=NetworkSpec(cidr=IPv4Network(cidr), zones=1),
        api=ApiSpec(load_balancer="none"),
        masters=MastersSpec(taints=[], kubelet={"maxPods": 30}),
    )
    cluster = Cluster(name, ClusterArgs(spec), pulumi.ResourceOptions(providers=providers))

    # The kubeconfig resolves once the cluster is healthy, so what uses it waits for that.
    inside = kubernetes.Provider(f"{name}-shop", kubeconfig=cluster.kubeconfig)
    kubernetes.core.v1.ConfigMap(
        f"{name}-shop",
        metadata={"name": "shop", "namespace": "default"},
        data={"site": name, "assets": assets.id},
        opts=pulumi.ResourceOptions(provider=inside),
    )
    pulumi.export(f"{name}Kubeconfig", cluster.kubeconfig)
    return cluster


standby_region = pulumi.Config().require("standbyRegion")

primary = site("primary", pulumi.Config("aws").require("region"), "10.1.0.0/16", [])
standby = site("standby", standby_region, "10.2.0.0/16", [aws.Provider("standby", region=standby_region)])
