"""A group of workers."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi

from .parts.foundation import Foundation
from .parts.machines import Machines
from .parts.part import Part
from .spec.topology import Group


@dataclass(frozen=True)
class NodeGroupArgs:
    base: Foundation
    group: Group


class NodeGroup(Part):
    def __init__(self, name: str, args: NodeGroupArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("NodeGroup", name, opts)
        self.machines = Machines(self, args.base, args.group)

    def launch(self, after: Sequence[pulumi.Resource]) -> None:
        self.machines.launch(after)
        self.register_outputs({})
