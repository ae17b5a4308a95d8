"""Which changes a running cluster can't take."""

from typing import Any

from .addresses import edge_subnet, has_edge_subnets, node_subnet, zone_settings
from .findings import Finding
from .machines import machine_type
from .models.cluster import ClusterSpec
from .topology import etcd_clusters, groups, node_groups, zone_count

Facts = dict[str, Any]

THROUGHPUT = ".rootVolumeThroughput"
NEW_CLUSTER = "Set it back, or build a new cluster and move the workloads"
IDENTITY = {
    "aws:region": "the cluster's machines, volumes and keys would all be replaced",
    "clusterName": "the cluster's bucket, volumes and keys are named after it, and would be replaced",
}
FIXED = {
    "network.vpcId": "every machine and etcd's addresses would be replaced",
    "network.cidr": "a new VPC would replace every machine and etcd's addresses",
    "network.topology": "every machine would lose its route while it still runs",
    "network.serviceCidr": "existing Services keep addresses from the old range",
    "network.clusterDomain": "running pods would keep looking up the old domain",
    "network.plugin": "pods on old and new nodes couldn't reach each other",
    "network.podCidr": "existing Nodes keep ranges from the old one",
    "network.nodeCidrMaskSize": "existing Nodes keep ranges of the old size",
    "security.kmsKeyArn": "etcd's volumes would be replaced, and start blank",
}
# Each of these moves the subnets as well, and is reported in their place.
_ABOVE_SUBNETS = ("network.vpcId", "network.cidr", "network.zones", "network.topology")
_UNSET = "none"  # Pulumi drops a null on its way to a provider


def facts(spec: ClusterSpec) -> Facts:
    """The values that a change is judged by, under their config paths. They are stored in the bucket."""
    network = spec.network
    found: Facts = {
        "aws:region": spec.region,
        "clusterName": spec.cluster_name,
        "kubernetesVersion": spec.kubernetes_version,
        "apiServers.count": spec.api_servers.count,
        "masters.count": spec.masters.count,
        "network.cidr": str(network.cidr),
        "network.zones": network.zones,
        "network.topology": network.topology,
        "network.serviceCidr": str(network.service_cidr),
        "network.clusterDomain": network.cluster_domain,
        "network.plugin": network.plugin,
        "network.vpcId": network.vpc_id or _UNSET,
        "security.kmsKeyArn": spec.security.kms_key_arn or _UNSET,
        **_subnet_facts(spec),
    }
    if network.plugin != "vpc":
        found |= {
            "network.podCidr": str(network.pod_cidr),
            "network.nodeCidrMaskSize": network.node_cidr_mask_size,
        }
    for name, cluster in etcd_clusters(spec).items():
        found |= {f"etcd.{name}.placement": cluster.placement, f"etcd.{name}.volumeSize": cluster.volume_size}
    for group in node_groups(spec):
        architecture = machine_type(group.machine.machine_type).architecture
        found |= {f"{group.path}.architecture": architecture, f"{group.path}.isMixed": group.is_mixed}
    found |= {
        f"{group.path}{THROUGHPUT}": group.machine.root_volume_throughput or 0 for group in groups(spec)
    }
    return found


def _subnet_facts(spec: ClusterSpec) -> Facts:
    """Each zone's subnets as they are built, by id or by range, however the stack spells them."""
    network, zones = spec.network, range(zone_count(spec))
    nodes = [zone_settings(network, zone).id or str(node_subnet(network, zone)) for zone in zones]
    if not has_edge_subnets(spec):
        return {"network.subnets": nodes}
    edges = [zone_settings(network, zone).edge_id or str(edge_subnet(network, zone)) for zone in zones]
    return {"network.subnets": nodes, "network.subnets.edge": edges}


def identity_refusals(before: Facts, after: Facts) -> list[Finding]:
    """What can't change once anything exists, even if the cluster never came up."""
    return _changed(before, after, IDENTITY)


def irreversible(before: Facts, after: Facts) -> list[Finding]:
    """What takes effect before any machine rolls, so that even a change which failed has fixed it."""
    return [
        *_changed(before, after, FIXED),
        *_zones(before["network.zones"], after["network.zones"]),
        *_subnets(before, after),
        *_volumes(before, after),
        *_architectures(before, after),
        *_throughputs(before, after),
    ]


def refusals(before: Facts, after: Facts) -> list[Finding]:
    return [
        *identity_refusals(before, after),
        *irreversible(before, after),
        *_version(before["kubernetesVersion"], after["kubernetesVersion"]),
        *_placements(before, after),
    ]


def stacked_clusters(found: Facts) -> set[str]:
    return {name for name in ("main", "events") if found.get(f"etcd.{name}.placement") == "masters"}


def _changed(before: Facts, after: Facts, reasons: dict[str, str]) -> list[Finding]:
    return [
        Finding(path, f"can't change from {before[path]} to {after[path]}: {reason}. {NEW_CLUSTER}")
        for path, reason in reasons.items()
        if path in before and path in after and before[path] != after[path]
    ]


def _version(before: str, after: str) -> list[Finding]:
    old, new = (int(version.split(".")[1]) for version in (before, after))
    if new < old:
        fix = f"Stay on 1.{old}"
        return [
            Finding(
                "kubernetesVersion",
                f"can't go back from {before} to {after}: Kubernetes has no downgrade. {fix}",
            )
        ]
    if new > old + 1:
        fix = f"Upgrade to 1.{old + 1} first"
        return [Finding("kubernetesVersion", f"can't skip a minor version, from {before} to {after}. {fix}")]
    return []


def _zones(before: int | list[str], after: int | list[str]) -> list[Finding]:
    if before == after:
        return []
    reason = "control-plane machines and etcd's volumes would move to other zones and start blank"
    return [Finding("network.zones", f"can't change from {before} to {after}: {reason}. {NEW_CLUSTER}")]


def _subnets(before: Facts, after: Facts) -> list[Finding]:
    if _changed(before, after, dict.fromkeys(_ABOVE_SUBNETS, "")):
        return []
    reasons = {
        "network.subnets": "every machine and etcd's addresses would be replaced",
        "network.subnets.edge": "the NAT gateways and the load balancer would be replaced while in use",
    }
    return [Finding("network.subnets", found.message) for found in _changed(before, after, reasons)]


def _architectures(before: Facts, after: Facts) -> list[Finding]:
    paths = [path.removesuffix(".architecture") for path in after if path.endswith(".architecture")]
    return [
        Finding(
            f"{group}.machineType",
            f"can't change from {old} to {new} in a group with spot instances or several types: its types "
            "would change before its image does. Add a group with the new types, then remove this one",
        )
        for group in paths
        if (new := after[f"{group}.architecture"]) != (old := before.get(f"{group}.architecture", new))
        and (before[f"{group}.isMixed"] or after[f"{group}.isMixed"])
    ]


def _throughputs(before: Facts, after: Facts) -> list[Finding]:
    reason = "the AWS provider would keep the former value in the launch template"
    return [
        Finding(path, f"can't be removed: {reason}. Set it to 125, which is gp3's default")
        for path in after
        if path.endswith(THROUGHPUT) and before.get(path) and not after[path]
    ]


def _volumes(before: Facts, after: Facts) -> list[Finding]:
    return [
        Finding(
            path, f"can't shrink from {before[path]} to {after[path]} GiB: EBS volumes only grow. Set it back"
        )
        for path in before.keys() & after.keys()
        if path.endswith(".volumeSize") and after[path] < before[path]
    ]


def _placements(before: Facts, after: Facts) -> list[Finding]:
    old, new = stacked_clusters(before), stacked_clusters(after)
    if not (old - new and new - old and before["apiServers.count"] and after["apiServers.count"]):
        return []
    return [
        Finding(
            "etcd",
            f"can't move {', '.join(old - new)} off the masters and {', '.join(new - old)} "
            "onto them at once: the API-server nodes would have to roll both before and after the masters. "
            "Make one change at a time",
        )
    ]
