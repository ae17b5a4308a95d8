"""Builds a cluster's parts without `Cluster`, in the only way that version 1 offers."""

from dataclasses import asdict

import pulumi

from pulumi_keelson import ApiEndpoint, ApiServers, ClusterSpec, EtcdCluster, Masters, Network, NodeGroup
from pulumi_keelson.api_endpoint import ApiEndpointArgs
from pulumi_keelson.etcd import EtcdClusterArgs
from pulumi_keelson.firewall import Firewall, FirewallArgs
from pulumi_keelson.foundation import Foundation
from pulumi_keelson.images import Images
from pulumi_keelson.network import NetworkArgs
from pulumi_keelson.node_group import NodeGroupArgs
from pulumi_keelson.operations.resources import Leftovers
from pulumi_keelson.pki import Pki
from pulumi_keelson.render.names import Names
from pulumi_keelson.roles import Roles, RolesArgs
from pulumi_keelson.spec.topology import etcd_clusters, node_groups
from pulumi_keelson.store import Store, StoreArgs

spec = ClusterSpec(
    cluster_name="shop",
    region="eu-west-1",
    kubernetes_version="1.34.3",
    network={"zones": 1},
    api_servers={"count": 1},
    etcd={"events": {"enabled": True, "placement": "dedicated", "members": 1}},
    node_groups={"web": {"max_size": 3}},
)
names = Names(spec.cluster_name, spec.region, "123456789012")

pki = Pki("pki")
network = Network("network", NetworkArgs(spec.network, names))
firewall = Firewall("firewall", FirewallArgs(spec, names, network.vpc_id))
store = Store("shop-store", StoreArgs(spec, names, pki))
roles = Roles("roles", RolesArgs(spec, names, store.backups.id))
leftovers = Leftovers(
    "leftovers",
    {"location": asdict(names), "vpcId": network.vpc_id, "seconds": 600},
    pulumi.ResourceOptions(depends_on=[*network.routes, *firewall.groups.values()]),
)
base = Foundation("shop", spec, names, network, firewall, roles, store, Images("images", store), leftovers)

masters = Masters("masters", base)
api_servers = ApiServers("api-servers", base=base)
servers = masters.addresses | api_servers.addresses
etcds = [
    EtcdCluster(f"etcd-{cluster}", EtcdClusterArgs(base, cluster, masters.addresses))
    for cluster in etcd_clusters(spec)
]
workers = [NodeGroup(group.name, NodeGroupArgs(base, group)) for group in node_groups(spec)]

document = {
    "apiServers": {name: {"address": address.private_ip} for name, address in servers.items()},
    "authorities": {name: pair.certificate for name, pair in pki.authorities.items()},
    "backups": {"bucket": store.backups.id, "intervalMinutes": 60, "keep": 24},
}
config = store.put_json(store, "config/cluster.json", document)
members = [member for etcd in etcds for member in etcd.members]
for part in (masters, api_servers, *etcds):
    part.launch([config, *members])
for group in workers:
    group.launch(after=[config])

endpoint = ApiEndpoint("api", ApiEndpointArgs(base, servers))
endpoint.publish(after=masters)

pulumi.export("apiEndpoint", endpoint.url)
pulumi.export("masterTemplates", [machines.template.id for machines in masters.machines])
pulumi.export("workerTemplates", [group.machines.template.id for group in workers])
