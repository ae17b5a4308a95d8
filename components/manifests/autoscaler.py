"""Builds the cluster autoscaler, and the tags that tell it about each node group, even an empty one."""

from decimal import Decimal
from functools import partial

from ..protocol import layout
from ..render.bucket_config import node_config
from ..render.names import Names
from ..spec.kubelet.room import allocatable
from ..spec.kubelet.settings import kubelet_disk_size, kubelet_settings
from ..spec.machines import smallest
from ..spec.models.cluster import ClusterSpec
from ..spec.readers.units import GIB, MIB
from ..spec.topology import Group, Role
from .addon import Addon, Site, actions, allow
from .identity import Document
from .objects import READ, Object, account, leader_election_rules, rule
from .workloads import aws_pod, container, deployment, probe, replicas

NAME = "cluster-autoscaler"
ENABLED_TAG = "k8s.io/cluster-autoscaler/enabled"
TEMPLATE = "k8s.io/cluster-autoscaler/node-template"
MAX_TAGS, MAX_TAG_KEY = 50, 128
KEELSONS_TAGS = 3  # Keelson's own tags on a group, which count towards MAX_TAGS
# The kernel and the file system keep some of what AWS advertises. Too high a guess launches useless nodes.
USABLE_MEMORY, USABLE_DISK = Decimal("0.925"), Decimal("0.95")


def group_tags(spec: ClusterSpec, group: Group) -> dict[str, str]:
    """Return the autoscaler's tags for an auto-scaling group; its machines don't get them.

    Tags beyond AWS's limits are left out, and `keelson check` warns of that.
    """
    fitting = [(key, value) for key, value in _wanted_tags(spec, group).items() if len(key) <= MAX_TAG_KEY]
    room = MAX_TAGS - KEELSONS_TAGS - len(spec.tags | group.machine.tags)
    return dict(fitting[: max(room, 1)])


def _wanted_tags(spec: ClusterSpec, group: Group) -> dict[str, str]:
    """Return all the tags that the autoscaler could use, the most important first."""
    if not (spec.addons.cluster_autoscaler.enabled and group.role is Role.WORKER):
        return {}
    # A taint's key has only one tag, so an effect that keeps pods off wins over PreferNoSchedule.
    taints = sorted(group.node.taints, key=lambda taint: taint.effect != "PreferNoSchedule")
    return {
        ENABLED_TAG: "true",
        **{f"{TEMPLATE}/taint/{taint.key}": f"{taint.value}:{taint.effect}" for taint in taints},
        **{f"{TEMPLATE}/resources/{name}": value for name, value in _allocatable(spec, group).items()},
        **{f"{TEMPLATE}/label/{key}": value for key, value in node_config(group)["labels"].items()},
    }


def _allocatable(spec: ClusterSpec, group: Group) -> dict[str, str]:
    """Return the resources that pods can use on one of the group's nodes.

    Without these tags, the autoscaler assumes the whole machine, 110 pods and no disk.
    """
    machine, kubelet = smallest(group.machine_types), kubelet_settings(spec, group)

    left = partial(allocatable, kubelet)
    memory = left("memory", machine.memory_mib * MIB * USABLE_MEMORY)
    disk = left("ephemeral-storage", kubelet_disk_size(group) * GIB * USABLE_DISK)
    return {
        "cpu": f"{int(left('cpu', Decimal(machine.vcpus)) * 1000)}m",
        "memory": f"{int(memory / MIB)}Mi",
        "ephemeral-storage": f"{int(disk / MIB)}Mi",
        "pods": str(kubelet["maxPods"]),
    }


def _objects(site: Site) -> list[Object]:
    flags = [
        "--cloud-provider=aws",
        f"--node-group-auto-discovery=asg:tag={ENABLED_TAG},{layout.CLUSTER_TAG}={site.names.cluster}",
        "--expander=least-waste",
        "--balance-similar-node-groups=true",
        f"--max-node-provision-time={site.spec.timeouts.boot_seconds}s",
        "--v=2",
    ]
    scaler = container(
        NAME,
        site.image("autoscaler"),
        flags,
        "50m",
        "200Mi",
        command=["/cluster-autoscaler"],
        livenessProbe=probe("/health-check", 8085),
    )
    cluster_rules = [
        rule("", "namespaces nodes pods services replicationcontrollers", READ),
        rule("", "persistentvolumes persistentvolumeclaims", READ),
        rule("", "nodes pods/status", "update"),
        rule("", "pods/eviction", "create"),
        rule("", "events", "create patch"),
        rule("apps", "daemonsets deployments replicasets statefulsets", READ),
        rule("batch", "jobs cronjobs", READ),
        rule("policy", "poddisruptionbudgets", "list watch"),
        rule("resource.k8s.io", "deviceclasses resourceclaims resourceslices", READ),
        rule(
            "storage.k8s.io",
            "csidrivers csinodes csistoragecapacities storageclasses volumeattachments",
            READ,
        ),
    ]
    namespace_rules = [
        *leader_election_rules(NAME),
        rule("", "configmaps", "create list watch"),
        rule("", "configmaps", "get update delete", only=f"{NAME}-status"),
    ]
    pod = aws_pod(site.spec, site.names, NAME, [scaler], [])
    return [
        *account(NAME, cluster_rules, namespace_rules),
        *deployment(site.spec, NAME, pod, replicas(site.spec)),
    ]


def _statements(spec: ClusterSpec, names: Names) -> list[Document]:
    looking = [
        *actions("autoscaling", "DescribeAutoScalingGroups DescribeScalingActivities"),
        *actions("ec2", "DescribeInstanceTypes DescribeLaunchTemplateVersions"),
    ]
    tags = {layout.CLUSTER_TAG: names.cluster, ENABLED_TAG: "true"}
    return [
        allow("Look", looking, ["*"]),
        allow(
            "ScaleItsNodeGroups",
            actions("autoscaling", "SetDesiredCapacity TerminateInstanceInAutoScalingGroup"),
            [names.arn("autoscaling", f"autoScalingGroup:*:autoScalingGroupName/{names.of('*')}")],
            StringEquals={f"aws:ResourceTag/{key}": value for key, value in tags.items()},
        ),
    ]


ADDON = Addon(NAME, ("autoscaler",), _objects, _statements)
