"""What machines and load balancers need to know of the network that they are placed in."""

from dataclasses import dataclass
from typing import Protocol

import pulumi

ANYWHERE = "0.0.0.0/0"


@dataclass(frozen=True)
class Subnet:
    id: pulumi.Input[str]
    zone: pulumi.Input[str]


class VpcLayout(Protocol):
    vpc_id: pulumi.Input[str]
    is_public: bool  # whether machines have public addresses
    node_subnets: list[Subnet]  # one for each zone, in the zones' order
    worker_subnets: list[list[Subnet]]  # in each zone, those in which new workers launch
    public_subnets: list[Subnet]
    routes: list[pulumi.Resource]  # what must exist from a machine's boot until its public address is gone
