"""Checks that an account lets a cluster launch its machines: its quotas, its plan and its machine types."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from ...protocol import instances, layout
from ...protocol.bucket import error_code
from ...render.names import Names
from ...spec.addresses import ZONES_WITHOUT_NITRO
from ...spec.findings import listed
from ...spec.machines import machine_type
from ...spec.tables import table
from ..access import Aws
from . import vcpus
from .needs import GroupNeeds, Needs
from .outcomes import Check, Outcome, Verdict
from .vcpus import Quota, Running

ADDRESSES, VPCS = Quota("Elastic IPs", "L-0263D0A3"), Quota("VPCs", "L-F678F1CE", "vpc")


@dataclass(frozen=True)
class Update:
    """The groups that an update makes, and those whose machines it replaces."""

    added: set[str]
    rolled: set[str]


class Capacity:
    """Judges one update or, without `update`, the stack as a whole."""

    def __init__(self, aws: Aws, names: Names, needs: Needs, update: Update | None = None) -> None:
        self._aws, self._names, self._needs, self._update = aws, names, needs, update
        self._ec2 = aws.client("ec2")

    @property
    def checks(self) -> dict[str, Check]:
        return {
            "vCPU quotas": self.vcpu_quotas,
            "other quotas": self.other_quotas,
            "account plan": self.account_plan,
            "machine types": self.machine_types,
        }

    def vcpu_quotas(self) -> Iterator[Outcome]:
        needs, running = self._needs, self._running()
        rolling = {one.group for one in running if one.group and one.id in needs.replace}
        rolling |= self._update.rolled if self._update else set()
        now, peak = vcpus.usage(running), vcpus.peak(needs, running, rolling)
        with_roll = vcpus.peak(needs, running, needs.groups)
        at_most = vcpus.peak(needs, running, needs.groups, is_full=True) | peak
        for quota in sorted(
            quota for quota in at_most if at_most[quota] > now[quota] or self._update is None
        ):
            limit = self._limit(quota)
            fix = self._fix(quota, limit, at_most[quota])
            if peak[quota] > max(limit, now[quota]):
                yield Outcome(Verdict.FAILS, f"this update needs {peak[quota]} {quota.name}, {fix}")
            elif with_roll[quota] > limit:
                yield Outcome(Verdict.WARNING, f"a roll will need {with_roll[quota]} {quota.name}, {fix}")
            elif at_most[quota] > limit and self._update is None:
                yield Outcome(
                    Verdict.WARNING, f"at maxSize, a roll needs {at_most[quota]} {quota.name}, {fix}"
                )
            else:
                yield Outcome(Verdict.OK, f"{with_roll[quota]} of {limit} {quota.name}, with a roll's surge")

    def other_quotas(self) -> Iterator[Outcome]:
        addresses = self._ec2.describe_addresses()["Addresses"]
        # Addresses that AWS's own services manage don't count.
        counted = [address for address in addresses if not address.get("ServiceManaged")]
        lacking = set(self._needs.addresses) - {self._own_name(address) for address in counted}
        yield from self._room_for(ADDRESSES, len(counted), len(lacking))
        vpcs = list(self._ec2.get_paginator("describe_vpcs").paginate().search("Vpcs"))
        yield from self._room_for(
            VPCS, len(vpcs), self._needs.makes_vpc and not any(map(self._own_name, vpcs))
        )

    def account_plan(self) -> Iterator[Outcome]:
        if not self._is_on_free_plan():
            yield Outcome(Verdict.OK, "not the free plan")
            return
        pages = self._ec2.get_paginator("describe_instance_types").paginate(
            Filters=[{"Name": "free-tier-eligible", "Values": ["true"]}]
        )
        allowed = sorted(pages.search("InstanceTypes[].InstanceType"))
        refused = {group.path: group.types for group in self._groups() if not set(group.types) & set(allowed)}
        for path, types in refused.items():
            yield Outcome(
                Verdict.FAILS,
                f"{path}.machineType: the account's free plan can't launch {listed(types)}. Upgrade the "
                f"account's plan, or choose {listed(allowed)}",
            )
        if not refused:
            yield Outcome(Verdict.OK, "the free plan, which can launch these types")

    def machine_types(self) -> Iterator[Outcome]:
        zones, groups = [*self._zones(), *self._needs.additional_zones], self._groups()
        wanted = sorted({name for group in groups for name in group.types})
        offered: set[tuple[str, str]] = set()
        for start in range(0, len(wanted), instances.FILTER_VALUES):
            some = [{"Name": "instance-type", "Values": wanted[start : start + instances.FILTER_VALUES]}]
            pages = self._ec2.get_paginator("describe_instance_type_offerings").paginate(
                LocationType="availability-zone", Filters=some
            )
            offered |= {
                (one["InstanceType"], one["Location"]) for one in pages.search("InstanceTypeOfferings")
            }
        found: dict[str, Verdict] = {}
        for group in groups:
            own = [zones[index] for index in group.zones if index < len(zones)]
            if lacking := [zone for zone in own if all((name, zone) not in offered for name in group.types)]:
                text = f"{group.path}.machineType: EC2 offers no {listed(group.types)} in {listed(lacking)}"
                found[f"{text}. Choose another type"] = Verdict.FAILS if lacking == own else Verdict.WARNING
        yield from (Outcome(verdict, text) for text, verdict in found.items())
        if not found:
            yield Outcome(Verdict.OK, f"offered in {listed(zones, 'and')}")

    def _groups(self) -> list[GroupNeeds]:
        """Return the groups that may launch a machine. Those that the update leaves alone hold nothing up."""
        groups = self._needs.groups
        return [
            group
            for name, group in groups.items()
            if group.max_size and (self._update is None or name in self._update.added | self._update.rolled)
        ]

    def _zones(self) -> list[str]:
        if isinstance(self._needs.zones, list):
            return self._needs.zones
        usual = [{"Name": "opt-in-status", "Values": ["opt-in-not-required"]}]
        found = self._ec2.describe_availability_zones(Filters=usual)["AvailabilityZones"]
        names = sorted(zone["ZoneName"] for zone in found if zone["ZoneId"] not in ZONES_WITHOUT_NITRO)
        return names[: self._needs.zones]

    def _is_on_free_plan(self) -> bool:
        if self._names.partition != "aws":
            return False
        try:
            return bool(
                self._aws.client("freetier", is_optional=True).get_account_plan_state()["accountPlanType"]
                == "FREE"
            )
        except ClientError as error:
            if error_code(error) == "ResourceNotFoundException":  # an account from before there were plans
                return False
            raise

    def _running(self) -> list[Running]:
        found = []
        for one in instances.describe(self._ec2, {"instance-state-name": ["pending", "running"]}):
            tags = {tag["Key"]: tag["Value"] for tag in one.get("Tags", [])}
            group = (
                tags.get(layout.GROUP_TAG) if tags.get(layout.CLUSTER_TAG) == self._names.cluster else None
            )
            is_spot = one.get("InstanceLifecycle") == "spot"
            if (
                not one.get("CapacityReservationId") or group
            ):  # a reservation is counted, and not what fills it
                found.append(Running(one["InstanceId"], one["InstanceType"], _vcpus(one), is_spot, group))
        return found

    def _own_name(self, resource: dict[str, Any]) -> str | None:
        tags = {tag["Key"]: tag["Value"] for tag in resource.get("Tags", [])}
        return tags.get("Name") if tags.get(layout.CLUSTER_TAG) == self._names.cluster else None

    def _room_for(self, quota: Quota, used: int, more: int) -> Iterator[Outcome]:
        if more or self._update is None:
            limit, total = self._limit(quota), used + more
            if more and total > limit:
                yield Outcome(
                    Verdict.FAILS, f"this update needs {total} {quota.name}, {self._fix(quota, limit, total)}"
                )
            else:
                yield Outcome(Verdict.OK, f"{total} of {limit} {quota.name}")

    def _limit(self, quota: Quota) -> int:
        client = self._aws.client("service-quotas", is_optional=True)
        named = {"ServiceCode": quota.service, "QuotaCode": quota.code}
        try:
            return int(client.get_service_quota(**named)["Quota"]["Value"])
        except ClientError as error:
            if error_code(error) != "NoSuchResourceException":  # only a default is known
                raise
        return int(client.get_aws_default_service_quota(**named)["Quota"]["Value"])

    def _fix(self, quota: Quota, limit: int, wanted: int) -> str:
        return (
            f"counting all in the region, and the quota is {limit}. Raise it: aws service-quotas "
            f"request-service-quota-increase --region {self._names.region} --service-code {quota.service} "
            f"--quota-code {quota.code} --desired-value {wanted}"
        )


def _vcpus(described: dict[str, Any]) -> int:
    """Return the vCPUs of an instance's type, or its own if the type is newer than Keelson's table."""
    if described["InstanceType"] in table("machines"):
        return machine_type(described["InstanceType"]).vcpus
    options = described.get("CpuOptions", {})
    return int(options.get("CoreCount", 0) * options.get("ThreadsPerCore", 0))
