"""The cluster that a roll should end with. These are its resource's inputs, so users' state holds them."""

from ..plan.group_facts import Launch, Shares
from ..protocol.instances import Instance
from ..spec.topology import API_ROLES, NODE_ROLES, Role
from .access import AwsAccess, Stored

GRACE_SECONDS = 120  # longer than a boot, and than etcd needs to choose a leader


class GroupPlan(Stored):
    pool: str
    role: Role
    revision: str
    template_id: str
    template_version: int
    min_size: int = 1
    max_size: int = 1
    max_surge: int | str = 0  # a number, or a share such as 25%
    max_unavailable: int | str = 1
    update_order: int = 0
    taints: list[dict[str, str]] = []
    etcd: list[str] = []
    interface_id: str | None = None
    prefix_count: int = 0
    tags: dict[str, str] = {}  # the user's
    machine_types: list[str] = []
    is_mixed: bool = False
    on_demand_base: int = 0
    on_demand_percent: int = 100
    spot_max_price: float | None = None
    spot_strategy: str = Shares.spot_strategy

    @property
    def launch(self) -> Launch:
        if not self.is_mixed:
            return Launch(self.template_version)
        shares = Shares(self.on_demand_base, self.on_demand_percent, self.spot_max_price, self.spot_strategy)
        return Launch(self.template_version, tuple(self.machine_types), shares)

    @property
    def is_node(self) -> bool:
        return self.role in NODE_ROLES

    @property
    def serves_api(self) -> bool:
        return self.role in API_ROLES


class Location(Stored):
    cluster: str
    region: str
    account: str


class Credentials(Stored):
    authority: str
    certificate: str
    key: str


class Plan(Stored):
    location: Location
    access: AwsAccess = AwsAccess()
    credentials: Credentials
    groups: dict[str, GroupPlan]
    api_urls: list[str]
    api_names: list[str]
    cluster_dns: str
    cluster_domain: str
    has_pod_network: bool  # without one, a Node can only be expected to register
    boot_seconds: int
    drain_seconds: int
    replace: list[str] = []
    encrypts_secrets: bool | None = None
    files: dict[str, dict[str, str]] = {}  # each group's files of user data, with `updates.inPlace`
    is_paused: bool = False
    parallel_groups: int = 1
    canary_pause_seconds: int = 0
    rotation: dict[str, int] = {}  # the counters, if one is above 0
    publishes_issuer: bool = False
    backup_places: list[str] = []  # the s3:// folders that hold backups

    @property
    def grace_seconds(self) -> float:
        return min(GRACE_SECONDS, self.boot_seconds / 2)

    @property
    def workers(self) -> dict[str, GroupPlan]:
        return {name: group for name, group in self.groups.items() if group.role is Role.WORKER}

    def is_current(self, machine: Instance) -> bool:
        """True if the machine was launched as its group should be. `Standings` knows of changes in place."""
        group = self.groups.get(machine.group)
        return group is not None and machine.revision == group.revision and machine.id not in self.replace

    def etcd_members(self, cluster: str) -> set[str]:
        return {name for name, group in self.groups.items() if cluster in group.etcd}
