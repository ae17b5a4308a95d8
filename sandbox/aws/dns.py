"""Corrects moto's Route 53, and makes up the hosted zones that a stack expects to exist."""

from typing import Any

from moto.core.exceptions import ServiceException
from moto.route53.responses import Route53

from .backends import Ledger, backend

# A private zone belongs to at least one VPC at all times. A made-up one starts with this.
ELSEWHERE_VPC = "vpc-00000000000000000"
_EXAMPLE_DOMAINS = ("example.com", "example.net", "example.org")


def bare(name: str) -> str:
    return name.rstrip(".").lower().replace("\\052", "*")


class Dns(Route53):
    ledger: Ledger

    def call_action(self) -> Any:
        """Report a made-up zone in `status` once a request uses it. Merely listing it doesn't count."""
        for zone_id in self.ledger.offered_zones:
            if zone_id in self.path and (zone := backend("route53").zones.get(zone_id)):
                kind = "private" if zone.private_zone else "public"
                self.ledger.made_up[zone_id] = f"{kind} hosted zone {bare(zone.name)}"
                self._associate_made_up_vpcs(zone)
        return super().call_action()

    def _associate_made_up_vpcs(self, zone: Any) -> None:
        """Associate a private zone with the made-up VPCs, as the owner of real ones would have done."""
        for vpc_id, region in self.ledger.made_up_vpcs.items():
            if zone.private_zone and all(vpc["vpc_id"] != vpc_id for vpc in zone.vpcs):
                zone.add_vpc(vpc_id, region)

    def list_hosted_zones_by_name(self) -> Any:
        if name := self._get_param("DNSName"):
            self._offer(bare(name))
        return super().list_hosted_zones_by_name()

    def list_hosted_zones(self) -> Any:
        """Make up zones for example.com, .net and .org, since this call doesn't name the zone it wants."""
        for name in _EXAMPLE_DOMAINS:
            self._offer(name)
        return super().list_hosted_zones()

    def associate_vpc_with_hosted_zone(self) -> Any:
        """Refuse a VPC that doesn't exist."""
        vpc_id, region = self._get_param("VPC.VPCId"), self._get_param("VPC.VPCRegion")
        if vpc_id not in backend("ec2", region).vpcs:
            raise ServiceException("InvalidVPCId", f"The VPC {vpc_id} in {region} is invalid.")
        return super().associate_vpc_with_hosted_zone()

    def _offer(self, name: str) -> None:
        """Make up a public and a private zone of this name, since a lookup doesn't say which it wants."""
        route53 = backend("route53")
        if any(bare(zone.name) == name for zone in route53.zones.values()):
            return
        public = route53.create_hosted_zone(f"{name}.", private_zone=False)
        private = route53.create_hosted_zone(
            f"{name}.", private_zone=True, vpcid=ELSEWHERE_VPC, vpcregion="us-east-1"
        )
        self.ledger.offered_zones |= {public.resource_id, private.resource_id}
