"""The machines that serve the API: masters, and API-server nodes."""

from collections.abc import Sequence

import pulumi

from .parts.foundation import Foundation, fixed_address
from .parts.machines import Machines
from .parts.part import Part
from .spec.topology import Role, control_plane


class FixedMachines(Part):
    """Addresses come first, since etcd and the other machines are told of them before any boots."""

    def __init__(
        self, kind: str, name: str, base: Foundation, role: Role, opts: pulumi.ResourceOptions | None
    ) -> None:
        super().__init__(kind, name, opts)
        groups = [group for group in control_plane(base.spec) if group.role is role]
        self.addresses = {group.name: fixed_address(self, base, group) for group in groups}
        self.machines = [Machines(self, base, group, self.addresses[group.name]) for group in groups]

    def launch(self, after: Sequence[pulumi.Resource]) -> None:
        for machines in self.machines:
            machines.launch(after)
        self.register_outputs(
            {"addresses": {name: fixed.private_ip for name, fixed in self.addresses.items()}}
        )


class Masters(FixedMachines):
    def __init__(self, name: str, base: Foundation, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Masters", name, base, Role.MASTER, opts)


class ApiServers(FixedMachines):
    """API servers with no controller manager, scheduler or CA key."""

    def __init__(self, name: str, base: Foundation, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("ApiServers", name, base, Role.API_SERVER, opts)
