"""The base class of the components whose machines have fixed addresses: masters, API servers, etcd hosts."""

from collections.abc import Sequence

import pulumi

from ..operations.resources import Inputs
from ..spec.topology import Role, control_plane
from .component import Component
from .machines import Machines, pin_first_versions
from .shared import SharedResources, fixed_address


class ControlPlanePool(Component):
    """The control-plane machines of one role. `addresses` has their interfaces, by the machine's name."""

    def __init__(
        self,
        kind: str,
        name: str,
        base: SharedResources,
        role: Role,
        opts: pulumi.ResourceOptions | None,
    ) -> None:
        super().__init__(kind, name, opts)
        groups = [group for group in control_plane(base.spec) if group.role is role]
        self.shared = base
        self.addresses = {group.name: fixed_address(self, base, group) for group in groups}
        self.machines = [Machines(self, base, group, self.addresses[group.name]) for group in groups]

    def launch(self, after: Sequence[pulumi.Resource]) -> None:
        """Make the auto-scaling groups. A program calls this only with version 1's arguments."""
        for machines in self.machines:
            machines.launch(after)
        self.register_outputs(
            {"addresses": {name: fixed.private_ip for name, fixed in self.addresses.items()}}
        )

    def _pin_and_launch(
        self, aws_inputs: Inputs, after: Sequence[pulumi.Resource], formerly: Sequence[pulumi.Alias] = ()
    ) -> None:
        pins = [pin_first_versions(self, aws_inputs, self.machines, formerly)] if self.machines else []
        self.launch([*pins, *after])
