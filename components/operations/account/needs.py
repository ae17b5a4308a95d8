"""What a cluster needs of its AWS account, worked out from its spec. The Guard's inputs hold it."""

import math
from dataclasses import replace

from ...manifests import needs_issuer
from ...protocol import machine_files
from ...protocol.revisions import launch_part
from ...render.names import Names, digest
from ...render.revision import offline_revision
from ...render.user_data import files_of
from ...spec.addresses import has_existing_subnets, zone_names
from ...spec.models.cluster import ClusterSpec
from ...spec.models.machines import NodeGroupSpec
from ...spec.topology import Group, control_plane, groups, zones_of
from ..access import Stored


class GroupNeeds(Stored):
    path: str  # of its settings in the config
    settings: str  # a digest that changes when a roll must launch a machine
    types: list[str]
    zones: list[int]
    min_size: int
    max_size: int
    surge: int | str = 0
    on_demand_base: int = 0
    on_demand_percent: int = 100

    def on_demand(self, machines: int) -> int:
        """Return how many of so many machines are not spot instances. Auto Scaling rounds that up."""
        base = min(machines, self.on_demand_base)
        return base + math.ceil((machines - base) * self.on_demand_percent / 100)


class Needs(Stored):
    groups: dict[str, GroupNeeds]
    zones: int | list[str]
    addresses: list[str]  # the Name tag of each Elastic IP
    makes_vpc: bool
    replace: list[str] = []
    publishes_issuer: bool = False
    parallel_groups: int = 1
    additional_zones: list[str] = []


def needs_of(spec: ClusterSpec, names: Names) -> Needs:
    network = spec.network
    parts = [group.name for group in control_plane(spec)]
    if network.topology == "private":
        gateways = len(zone_names(network)) if network.nat_gateways == "perZone" else 1
        parts = [] if has_existing_subnets(network) else [f"nat-{index}" for index in range(gateways)]
    return Needs(
        groups={group.name: _of_group(spec, group, names) for group in groups(spec)},
        zones=network.zones,
        additional_zones=network.additional_zones,
        addresses=[names.tagged(part)["Name"] for part in parts],
        makes_vpc=not network.vpc_id,
        replace=spec.replace,
        publishes_issuer=needs_issuer(spec),
        parallel_groups=spec.updates.parallel_groups,
    )


def _of_group(spec: ClusterSpec, group: Group, names: Names) -> GroupNeeds:
    # Security groups may be outputs, which are not known yet.
    known = replace(group, machine=group.machine.model_copy(update={"security_groups": []}))
    needs = GroupNeeds(
        path=group.path,
        settings=digest(launch_part(offline_revision(spec, known, names)) + _software(spec, group, names), 8),
        types=group.machine_types,
        zones=zones_of(spec, group),
        min_size=group.min_size,
        max_size=group.max_size,
    )
    if isinstance(machine := group.machine, NodeGroupSpec):
        needs.surge = machine.max_surge
        if machine.spot.enabled:
            needs.on_demand_base, needs.on_demand_percent = (
                machine.spot.on_demand_base,
                machine.spot.on_demand_percent,
            )
    return needs


def _software(spec: ClusterSpec, group: Group, names: Names) -> str:
    """Return a digest of the group's software, which a launch proves even if it reaches machines in place."""
    return machine_files.software(files_of(spec, group, names)) if spec.updates.in_place else ""
