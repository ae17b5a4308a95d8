"""The cluster that a roll should end with. These are its resource's inputs, so users' state holds them."""

from ..plan.group_facts import Launch, Shares
from ..protocol.instances import Instance
from ..spec.topology import API_ROLES, NODE_ROLES, Role
from .access import AwsAccess, Stored


class GroupPlan(Stored):
    pool: str
    role: Role
    revision: str
    template_id: str
    template_version: int
    min_size: int = 1
    max_size: int = 1
    max_surge: int = 0
    max_unavailable: int = 1
    etcd: list[str] = []
    interface_id: str | None = None
    prefix_count: int = 0
    tags: dict[str, str] = {}  # the user's
    machine_types: list[str] = []
    is_mixed: bool = False
    on_demand_base: int = 0
    on_demand_percent: int = 100
    spot_max_price: float | None = None

    @property
    def launch(self) -> Launch:
        if not self.is_mixed:
            return Launch(self.template_version)
        shares = Shares(self.on_demand_base, self.on_demand_percent, self.spot_max_price)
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

    @property
    def workers(self) -> dict[str, GroupPlan]:
        return {name: group for name, group in self.groups.items() if group.role is Role.WORKER}

    def is_current(self, machine: Instance) -> bool:
        group = self.groups.get(machine.group)
        return group is not None and machine.revision == group.revision and machine.id not in self.replace

    def etcd_members(self, cluster: str) -> set[str]:
        return {name for name, group in self.groups.items() if cluster in group.etcd}
