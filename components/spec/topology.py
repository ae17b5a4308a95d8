"""Derives a cluster's auto-scaling groups from its spec, and says which of them host etcd."""

import math
from dataclasses import dataclass
from enum import StrEnum

from .addresses import zone_names
from .machines import machine_type
from .models.cluster import ClusterSpec
from .models.etcd import EtcdClusterSpec
from .models.machines import MachineSpec, NodeGroupSpec, NodeSpec


class Role(StrEnum):
    """What a machine does in the cluster. Each role has its own IAM role and security group."""

    MASTER = "master"
    API_SERVER = "api-server"
    ETCD_MAIN = "etcd-main"
    ETCD_EVENTS = "etcd-events"
    WORKER = "worker"


API_ROLES = (Role.MASTER, Role.API_SERVER)
NODE_ROLES = (*API_ROLES, Role.WORKER)


@dataclass(frozen=True)
class Group:
    """One auto-scaling group: a node group, or a single control-plane machine with a fixed address."""

    name: str  # master-0, api-server-1, etcd-main-2, nodes-<its key>
    pool: str  # what users call it: masters, apiServers, etcd.main, etcd.events or the node group's key
    path: str  # where its settings are in the config
    role: Role
    machine: MachineSpec
    zone: int | None = None  # an index into the zones; for a node group, see zones_of
    min_size: int = 1
    max_size: int = 1
    etcd: tuple[str, ...] = ()  # the etcd clusters that it holds a member of

    @property
    def node(self) -> NodeSpec:
        """The settings of a group that runs a kubelet."""
        assert isinstance(self.machine, NodeSpec)
        return self.machine

    @property
    def machine_types(self) -> list[str]:
        """Every instance type that the group may launch, the main one first."""
        others = self.machine.other_machine_types if isinstance(self.machine, NodeGroupSpec) else []
        return list(dict.fromkeys([self.machine.machine_type, *others]))

    @property
    def is_mixed(self) -> bool:
        """True if the group needs a mixed instances policy: it has spot instances or several types."""
        spot = isinstance(self.machine, NodeGroupSpec) and self.machine.spot.enabled
        return spot or len(self.machine_types) > 1


def pace(max_surge: int | str, max_unavailable: int | str, size: int) -> tuple[int, int]:
    """Return how many machines a roll of a group of this size may add, and how many may be missing."""

    def exact(amount: int | str) -> float:
        return amount if isinstance(amount, int) else int(amount[:-1]) * max(size, 1) / 100

    surge, unavailable = math.ceil(exact(max_surge)), math.floor(exact(max_unavailable))
    return surge, unavailable if surge else max(unavailable, 1)


def image_of(group: Group, version: str | None) -> str | None:
    """Return the id or name of the group's image, given `machines.imageVersion`. None is the pinned one."""
    architecture = machine_type(group.machine.machine_type).architecture
    return group.machine.image or (version and f"debian-13-{architecture}-{version}")


def zone_count(spec: ClusterSpec) -> int:
    """Return how many zones the control plane spreads over. Workers have the additional ones too."""
    return len(zone_names(spec.network)) - len(spec.network.additional_zones)


def zones_of(spec: ClusterSpec, group: Group) -> list[int]:
    """Return the indexes of the zones that the group's machines may be in."""
    if group.zone is not None:
        return [group.zone]
    chosen = group.machine.zones if isinstance(group.machine, NodeGroupSpec) else []
    return [index for index, zone in enumerate(zone_names(spec.network)) if not chosen or zone in chosen]


def member_count(spec: ClusterSpec, cluster: EtcdClusterSpec) -> int:
    return cluster.members or spec.masters.count | (cluster.placement == "dedicated")


def etcd_clusters(spec: ClusterSpec) -> dict[str, EtcdClusterSpec]:
    """Return the etcd clusters that are enabled, by name."""
    clusters = {"main": spec.etcd.main}
    if spec.etcd.events.enabled:
        clusters["events"] = spec.etcd.events
    return clusters


def etcd_role(spec: ClusterSpec, cluster: str) -> Role:
    """Return the role of the machines that host this etcd cluster."""
    return Role.MASTER if etcd_clusters(spec)[cluster].placement == "masters" else Role(f"etcd-{cluster}")


def control_plane(spec: ClusterSpec) -> list[Group]:
    """Return the groups of the etcd hosts, API-server nodes and masters, in the order in which they roll."""

    def spread(pool: str, role: Role, machine: MachineSpec, count: int, etcd: tuple[str, ...]) -> list[Group]:
        return [
            Group(f"{role}-{index}", pool, pool, role, machine, index % zone_count(spec), etcd=etcd)
            for index in range(count)
        ]

    found: list[Group] = []
    stacked: list[str] = []
    for name, cluster in etcd_clusters(spec).items():
        if cluster.placement == "masters":
            stacked.append(name)
        else:
            members = member_count(spec, cluster)
            found += spread(f"etcd.{name}", etcd_role(spec, name), cluster, members, (name,))
    found += spread("apiServers", Role.API_SERVER, spec.api_servers, spec.api_servers.count, ())
    return found + spread("masters", Role.MASTER, spec.masters, spec.masters.count, tuple(stacked))


def node_group(key: str, group: NodeGroupSpec) -> Group:
    most = group.min_size if group.max_size is None else group.max_size
    return Group(
        f"nodes-{key}", key, f"nodeGroups.{key}", Role.WORKER, group, min_size=group.min_size, max_size=most
    )


def node_groups(spec: ClusterSpec) -> list[Group]:
    return [node_group(key, group) for key, group in sorted(spec.node_groups.items())]


def groups(spec: ClusterSpec) -> list[Group]:
    return control_plane(spec) + node_groups(spec)


def etcd_hosts(spec: ClusterSpec, cluster: str) -> list[Group]:
    return [group for group in control_plane(spec) if cluster in group.etcd]


def api_hosts(spec: ClusterSpec) -> list[Group]:
    """Return the groups that run an API server. Masters come first, since every cluster has master-0."""
    hosts = control_plane(spec)
    return [group for role in API_ROLES for group in hosts if group.role == role]
