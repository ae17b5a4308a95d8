"""Lists what has been created in the account and still exists."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from . import instances
from .backends import Ledger, backend, in_use
from .dns import ELSEWHERE_VPC, bare

Kinds = Iterator[tuple[str, Iterable[str]]]


def take(ledger: Ledger) -> dict[str, list[str]]:
    """List the account's resources by kind. Empty kinds are left out, so a clean account gives {}."""
    found = defaultdict(list)
    for kinds in (*map(_ec2, in_use("ec2")), _other_regional(), _global(ledger)):
        for kind, names in kinds:
            for name in names:
                if name not in ledger.made_up:
                    found[kind].append(name)
    return {kind: sorted(names) for kind, names in sorted(found.items())}


def _ec2(ec2: Any) -> Kinds:
    def ids(resources: Iterable[Any]) -> list[str]:
        return [item.id for item in resources if getattr(item, "state", "") not in ("deleted", "terminated")]

    yield "vpcs", ids(vpc for vpc in ec2.vpcs.values() if vpc is not ec2.default_vpc)
    yield "subnets", ids(subnet for subnet in ec2.describe_subnets() if not subnet.default_for_az)
    yield "route tables", ids(table for table in ec2.route_tables.values() if not table.main_association_id)
    yield "security groups", ids(group for group in ec2.describe_security_groups() if not group.is_default)
    yield "internet gateways", ids(ec2.internet_gateways.values())
    yield "nat gateways", ids(ec2.nat_gateways.values())
    yield "vpc endpoints", ids(ec2.vpc_end_points.values())
    yield "elastic ips", ids(ec2.addresses)
    yield "network interfaces", ids(ec2.enis.values())
    yield "instances", ids(instances.everything(ec2))
    yield "volumes", ids(ec2.volumes.values())
    yield "snapshots", ids(snapshot for snapshot in ec2.snapshots.values() if not snapshot.from_ami)
    yield "key pairs", ec2.key_pairs
    yield "launch templates", ec2.launch_template_name_to_ids


def _other_regional() -> Kinds:
    for autoscaling in in_use("autoscaling"):
        yield "auto-scaling groups", autoscaling.autoscaling_groups
    for elb in in_use("elbv2"):
        yield "load balancers", [balancer.name for balancer in elb.load_balancers.values()]
        yield "target groups", [group.name for group in elb.target_groups.values()]
    for acm in in_use("acm"):
        yield "certificates", acm._certificates


def _global(ledger: Ledger) -> Kinds:
    iam = backend("iam")
    yield "buckets", backend("s3").buckets
    yield "roles", [role.name for role in iam.roles.values()]
    yield "oidc providers", iam.open_id_providers
    yield "instance profiles", iam.instance_profiles
    yield "policies", [arn for arn in iam.managed_policies if not arn.startswith("arn:aws:iam::aws:")]
    for zone_id, zone in backend("route53").zones.items():
        name = bare(zone.name)
        own = [record for record in zone.rrsets if record.type not in ("NS", "SOA")]
        yield "records", [f"{bare(record.name)} {record.type}" for record in own]
        if zone_id in ledger.offered_zones:
            vpc_ids = [vpc["vpc_id"] for vpc in zone.vpcs if vpc["vpc_id"] != ELSEWHERE_VPC]
            yield "zone associations", [f"{name} {vpc_id}" for vpc_id in vpc_ids]
        else:
            yield "hosted zones", [name]
