"""Imports the VPC, its subnets and the network plugin."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Network

from ..spec.findings import ConfigError, listed, shown
from ..spec.models.network import NetworkSpec
from .draft import Draft
from .ledger import Field, Kind
from .manifest import BUILT_ROLES, InstanceGroup, Manifest

_PLUGINS = {"amazonvpc": "vpc", "cilium": "cilium", "calico": "calico", "cni": "none", "external": "none"}
# These enforce NetworkPolicy, which the vpc plugin doesn't.
_NEAREST_PLUGINS = {"canal": "calico", "kindnet": "cilium", "kuberouter": "cilium", "weave": "cilium"}
_PLAIN_PLUGINS = ("kubenet", "kopeio", "flannel", "lyftvpc", "romana", "classic")


@dataclass(frozen=True, eq=False)
class Subnet:
    field: Field
    zone: str
    is_private: bool
    is_utility: bool


def ipv4_range(field: Field) -> IPv4Network | None:
    try:
        return IPv4Network(field.text(), strict=False)
    except ValueError:
        return None


def _zone_of(subnet: Field) -> str:
    """Return the subnet's zone. If none is given, kOps would ask AWS; this reads it from the name."""
    named = re.search(r"[a-z]{2}(-gov)?-[a-z]+-\d+[a-z]$", subnet["name"].text())
    return subnet["zone"].text() or (named[0] if named else "")


class Layout:
    """The kOps cluster's region, zones and subnets, and which of the subnets Keelson keeps in each zone."""

    def __init__(self, manifest: Manifest, region: str | None) -> None:
        fields = manifest.spec["subnets"].each()
        self.old_region = self._region_of(manifest.spec["subnets"])
        self.region = region or self.old_region
        self.subnets = {field["name"].text(): self._subnet(field) for field in fields}
        self.used = [
            subnet
            for role in BUILT_ROLES
            for group in manifest.with_role(role)
            for subnet in self.subnets_of(group)
        ]
        if manifest.ledger.errors:
            raise ConfigError(manifest.ledger.errors)
        self.is_private = any(subnet.is_private for subnet in self.used)
        spare = [subnet for subnet in self.subnets.values() if self._suits_machines(subnet)]
        zones = {subnet.zone for subnet in self.used + spare}
        # Masters take the zones in order, so theirs come first.
        first = {subnet.zone for group in manifest.with_role("Master") for subnet in self.subnets_of(group)}
        self.zones = sorted(zones, key=lambda zone: (zone not in first, zone))

    @staticmethod
    def _region_of(subnets: Field) -> str:
        regions = set()
        for subnet in subnets.each():
            if named := re.fullmatch(r"([a-z-]+-\d+)[a-z]", _zone_of(subnet)):
                regions.add(named[1])
            else:
                subnet["zone"].refuse(
                    "must be one of a region's own zones, such as eu-west-1a, "
                    f"not {shown(subnet['zone'].value)}"
                )
        if not subnets.each():
            subnets.refuse("is required, and tells the region")
        elif len(regions) > 1:
            subnets.refuse(f"must be in one region, not in {listed(sorted(regions), 'and')}")
        return min(regions, default="")

    def _subnet(self, field: Field) -> Subnet:
        kind = field["type"].choice("Public", "Private", "Utility", "DualStack")
        zone = self.region + _zone_of(field)[-1:]
        return Subnet(field, zone, kind in ("Private", "DualStack"), kind == "Utility")

    def _suits_machines(self, subnet: Subnet) -> bool:
        return subnet.is_private == self.is_private and not subnet.is_utility

    def subnets_of(self, group: InstanceGroup) -> list[Subnet]:
        """Return the group's subnets. A group that names none is in all but the utility subnets."""
        names = group.spec["subnets"].each()
        for name in names:
            if name.text() not in self.subnets:
                name.refuse(f"{shown(name.value)} is not the name of one of the cluster's subnets")
        named = [self.subnets[name.text()] for name in names if name.text() in self.subnets]
        return named or [subnet for subnet in self.subnets.values() if not subnet.is_utility]

    def for_machines(self, zone: str) -> Subnet | None:
        choices = (*self.used, *self.subnets.values())
        return next((one for one in choices if one.zone == zone and one.is_private == self.is_private), None)

    def for_edge(self, zone: str) -> Subnet | None:
        """Return the zone's public subnet for NAT and load balancers, which only a private cluster needs."""
        public = [one for one in self.subnets.values() if one.zone == zone and not one.is_private]
        return max(public, key=lambda one: one.is_utility) if public and self.is_private else None


def _carry_subnets(layout: Layout, draft: Draft) -> None:
    kept = []
    for zone in layout.zones:
        for subnet, keys in (
            (layout.for_machines(zone), ("id", "cidr")),
            (layout.for_edge(zone), ("edgeId", "edgeCidr")),
        ):
            if subnet:
                kept.append(subnet)
                for key in ("zone", "type"):
                    subnet.field[key].use()
                draft.copy(("network", "subnets", zone, keys[0]), subnet.field["id"])
                draft.copy(("network", "subnets", zone, keys[1]), subnet.field["cidr"])
    if sorted(draft.get("network.subnets") or {}) != layout.zones:
        draft.put("network.zones", layout.zones)
    for subnet in layout.subnets.values():
        if subnet not in kept:
            subnet.field.omit("a zone has one subnet for machines, and a public one only if that is private")
    egress = [subnet.field["egress"] for subnet in kept if subnet.is_private]
    is_shared = len(egress) > 1 and len({one.text() for one in egress}) == 1
    if is_shared and egress[0].text().startswith("nat-") and not any(one.field["id"] for one in kept):
        draft.put("network.natGateways", "single", *egress)
        egress[0].note("the zones still share one NAT gateway, but a new one")


def _plugin(networking: Field, chosen: str | None) -> str:
    known = (*_PLUGINS, *_NEAREST_PLUGINS, *_PLAIN_PLUGINS)
    name = next((name for name in known if networking[name]), None)
    field = networking[name] if name else networking
    field.use()
    plugin = chosen or (_PLUGINS | _NEAREST_PLUGINS).get(name or "", "vpc")
    if plugin != _PLUGINS.get(name or ""):
        why = "as --network-plugin asks" if chosen else f"since Keelson has no {name or 'kubenet'}"
        caveat = "; for NetworkPolicy, enable addons.networkPolicy" if plugin == "vpc" else ""
        field.note(f"the plugin is {plugin}, {why}{caveat}")
    elif plugin == "vpc":
        field.note("Keelson's vpc plugin gives pods VPC addresses without AWS's daemon, or NetworkPolicy")
    elif plugin == "none":
        advice = "for Keelson's default, pass --network-plugin vpc"
        field.note(f"nodes are NotReady until you install a plugin; {advice}", Kind.CHECK)
    return plugin


def _carry_pod_range(spec: Field, draft: Draft) -> None:
    controllers, whole = spec["kubeControllerManager"], spec["nonMasqueradeCIDR"]
    if not draft.get("network.plugin"):
        for field in (spec["podCIDR"], controllers["clusterCIDR"], controllers["nodeCIDRMaskSize"], whole):
            field.omit("with the vpc plugin, pods have addresses of the VPC")
        return
    draft.copy("network.podCidr", spec["podCIDR"])
    draft.copy("network.podCidr", controllers["clusterCIDR"])
    draft.copy("network.nodeCidrMaskSize", controllers["nodeCIDRMaskSize"])
    if (block := ipv4_range(whole)) and not draft.get("network.podCidr"):
        *_, upper_half = block.subnets()
        if upper_half == NetworkSpec().pod_cidr:
            whole.needs_no_setting("its upper half, where kOps puts pods, is the default network.podCidr")
        else:
            draft.put("network.podCidr", str(upper_half), whole)


def carry_network(manifest: Manifest, layout: Layout, plugin: str | None, draft: Draft) -> None:
    spec = manifest.spec
    draft.copy("network.vpcId", spec["networkID"])
    draft.copy("network.cidr", spec["networkCIDR"])
    for more in spec["additionalNetworkCIDRs"].each():
        draft.add("network.additionalCidrs", more.text(), more)
        if not any(subnet.field["id"] for subnet in layout.used):
            more.note("Keelson cuts it into subnets, and launches all workers in the additional ranges")
    if layout.is_private:
        draft.put("network.topology", "private")
        for subnet in layout.used:
            if not subnet.is_private:
                subnet.field["type"].note(
                    "a cluster has one topology, so this subnet's machines are private too"
                )
    if (plugin := _plugin(spec["networking"], plugin)) != "vpc":
        draft.put("network.plugin", plugin)
    _carry_pod_range(spec, draft)
    draft.copy("network.serviceCidr", spec["serviceClusterIPRange"])
    draft.copy("network.serviceCidr", spec["kubeAPIServer"]["serviceClusterIPRange"])
    draft.copy("network.clusterDomain", spec["clusterDNSDomain"])
    draft.copy("network.clusterDomain", spec["kubeDNS"]["domain"])
    _carry_subnets(layout, draft)
