"""Reads and changes the cluster's instances, auto-scaling groups and launch templates in AWS."""

import base64
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from ..plan.group_facts import Launch
from ..protocol import instances, layout
from ..protocol.bucket import error_code
from ..protocol.instances import Instance
from ..render.documents import files_in
from ..render.names import Names
from ..spec.topology import Role
from . import mixtures
from .access import Aws
from .batches import batches
from .errors import ZoneUnseen
from .waiting import Pending, Say, wait_until
from .zone_outage import describe_by_zone

OUTAGE_SECONDS = 300  # for so long after a listing has failed, none is tried: its retries take a minute
GROUPS_PER_CALL = 100
IDS_PER_CALL = 180  # a request's filters hold 200 values in all
BUSY_SECONDS = 300
STALE_SECONDS = 30  # AWS gives no limit for how old a read may be, so this one is assumed
# A machine in any other state doesn't count towards its group's size, though EC2 may still run it.
MEMBER_STATES = ("Pending", "InService", "ReplacingRootVolume", "RootVolumeReplaced")


@dataclass(frozen=True)
class Size:
    minimum: int
    desired: int
    maximum: int


@dataclass(frozen=True)
class GroupState:
    size: Size
    machines: list[Instance]
    lifecycles: dict[str, str]  # by instance id, also of those on their way out
    is_added: bool = False  # a program added the group to the cluster, so it has a roll of its own
    policy: dict[str, Any] | None = None  # its mixed-instances policy
    template_id: str | None = None

    def launch(self, version: int) -> Launch:
        """Return what the group launches if its template's default is `version`."""
        return mixtures.launch_of(self.policy, version)


class Fleet:
    def __init__(
        self, aws: Aws, names: Names, say: Say, check_lease: Callable[[], None] = lambda: None
    ) -> None:
        self._aws, self._say, self._check_lease = aws, say, check_lease
        self.names = names
        self._known: dict[str, Instance] = {}  # what describes a machine never changes
        self._unseen: set[str] | None = None
        self._listing_failed: float | None = None
        self._ended: set[str] = set()  # a stale read may still list a machine that this run has terminated
        self._prefixes: dict[str, dict[str, bool]] = defaultdict(dict)  # that it has added or taken away

    @property
    def ec2(self) -> Any:
        return self._aws.client("ec2")

    @property
    def autoscaling(self) -> Any:
        return self._aws.client("autoscaling")

    def _changing(self, service: str) -> Any:
        """Return the client for a call that changes something, which a run without its lease may not make."""
        self._check_lease()
        return self._aws.client(service)

    def machines(self) -> list[Instance]:
        """Return all the cluster's instances, even those that left their group. Too costly for a loop."""
        return self._listed({})

    def control_plane(self) -> list[Instance]:
        return self._listed({f"tag:{layout.ROLE_TAG}": [role for role in Role if role is not Role.WORKER]})

    def described(self, filters: Mapping[str, list[str]]) -> list[dict[str, Any]]:
        ours = {
            f"tag:{layout.CLUSTER_TAG}": [self.names.cluster],
            "instance-state-name": instances.ALIVE,
            "tag-key": [layout.REVISION_TAG],  # users tag machines of their own with the cluster too
        }
        if self._listing_failed is None or time.monotonic() - self._listing_failed > OUTAGE_SECONDS:
            try:
                return instances.describe(self.ec2, {**ours, **filters})
            except ClientError as error:
                if not instances.is_outage(error):
                    raise
                self._listing_failed = time.monotonic()
        try:
            return describe_by_zone(self._aws, self.names, {**ours, **filters})
        except ZoneUnseen as error:
            if self._unseen is None:
                raise
            self._unseen.add(error.zones)
            return error.seen

    def leave_out_unseen_zones(self) -> set[str]:
        """From now on, list only the machines that EC2 describes. The set that is returned gains the zones.

        This is for looking. A roll must not take a machine that it can't see for one that is gone.
        """
        self._unseen = set()
        return self._unseen

    def _listed(self, filters: Mapping[str, list[str]]) -> list[Instance]:
        found = [
            instances.from_description(item) for item in self.described(filters) if "PrivateIpAddress" in item
        ]
        self._known |= {machine.id: machine for machine in found}
        return sorted(found, key=lambda machine: (machine.group, machine.id))

    def states(self, groups: Iterable[str]) -> dict[str, GroupState]:
        """Return the state of each group that exists. EC2 is asked only about machines not seen before."""
        described = self._groups(groups)
        members = {
            name: sorted(
                member["InstanceId"]
                for member in found["Instances"]
                if member["LifecycleState"].startswith(MEMBER_STATES)
                and member["InstanceId"] not in self._ended
            )
            for name, found in described.items()
        }
        unseen = [key for keys in members.values() for key in keys if key not in self._known]
        for batch in batches(unseen, IDS_PER_CALL):
            self._listed({"instance-id": batch})
        return {
            name: GroupState(
                Size(found["MinSize"], found["DesiredCapacity"], found["MaxSize"]),
                [self._known[key] for key in members[name] if key in self._known],
                {member["InstanceId"]: member["LifecycleState"] for member in found["Instances"]},
                any(tag["Key"] == layout.ADDED_GROUP_TAG for tag in found.get("Tags", [])),
                found.get("MixedInstancesPolicy"),
                mixtures.template_of(found),
            )
            for name, found in described.items()
        }

    def absent(self, groups: Collection[str]) -> set[str]:
        """Return those of the groups that don't exist."""
        return set(groups) - self._groups(groups).keys()

    def state(self, group: str) -> GroupState:
        return self.states([group]).get(group) or GroupState(Size(0, 0, 0), [], {})

    def _groups(self, groups: Iterable[str]) -> dict[str, dict[str, Any]]:
        own_names = {self.names.of(group): group for group in groups}
        found: dict[str, dict[str, Any]] = {}
        for batch in batches(own_names, GROUPS_PER_CALL):
            pages = self.autoscaling.get_paginator("describe_auto_scaling_groups").paginate(
                AutoScalingGroupNames=batch, PaginationConfig={"PageSize": GROUPS_PER_CALL}
            )
            for page in pages:
                found |= {own_names[item["AutoScalingGroupName"]]: item for item in page["AutoScalingGroups"]}
        return found

    def resize(self, group: str, size: Size) -> None:
        self._changing("autoscaling").update_auto_scaling_group(
            AutoScalingGroupName=self.names.of(group),
            MinSize=size.minimum,
            DesiredCapacity=size.desired,
            MaxSize=size.maximum,
        )

    def bound(self, group: str, minimum: int, maximum: int) -> None:
        """Set a group's minimum and maximum. AWS moves the desired size only if it is outside them."""
        self._changing("autoscaling").update_auto_scaling_group(
            AutoScalingGroupName=self.names.of(group), MinSize=minimum, MaxSize=maximum
        )

    def terminate(self, machine: Instance, *, shrink: bool = False) -> bool:
        """Terminate a machine, unless it is gone. Return True if its group shrank and won't replace it."""

        def attempt() -> dict[str, Pending]:
            nonlocal shrink
            try:
                self._changing("autoscaling").terminate_instance_in_auto_scaling_group(
                    InstanceId=machine.id, ShouldDecrementDesiredCapacity=shrink
                )
            except ClientError as error:
                if error_code(error) == "ScalingActivityInProgress":
                    return {str(machine): Pending("its group is busy")}
                if error_code(error) != "ValidationError":
                    raise
                now = self.state(machine.group)
                if machine not in now.machines:
                    # If the SDK has sent the call again, an earlier try may have worked and lost its reply.
                    shrink = shrink and bool(error.response.get("ResponseMetadata", {}).get("RetryAttempts"))
                elif shrink and now.size.desired <= now.size.minimum and "min size" in str(error):
                    shrink = False  # something else has shrunk the group meanwhile
                    return attempt()
                else:  # the read may be stale
                    return {str(machine): Pending(str(error))}
            return {}

        wait_until(f"{machine.group} to accept a termination", attempt, BUSY_SECONDS, self._say, pause=2)
        self._ended.add(machine.id)
        return shrink

    def complete_drain(self, machine: Instance) -> None:
        """Let a machine in Terminating:Wait go on terminating, unless its agent has already done so."""
        try:
            self._changing("autoscaling").complete_lifecycle_action(
                AutoScalingGroupName=self.names.of(machine.group),
                LifecycleHookName=layout.DRAIN_HOOK,
                InstanceId=machine.id,
                LifecycleActionResult="CONTINUE",
            )
        except ClientError as error:
            if error_code(error) != "ValidationError":  # "No active Lifecycle Action found"
                raise

    def launch_problem(self, group: str) -> str | None:
        activities = self.autoscaling.describe_scaling_activities(
            AutoScalingGroupName=self.names.of(group), MaxRecords=1
        )["Activities"]
        failed = activities and activities[0]["StatusCode"] in ("Failed", "Cancelled")
        return activities[0].get("StatusMessage") if failed else None

    def pinned_versions(self, template_ids: Iterable[str]) -> dict[str, int]:
        """Return each launch template's default version, which its group launches and only a roll changes."""
        paginator, ids = self.ec2.get_paginator("describe_launch_templates"), list(template_ids)
        found: dict[str, int] = {}

        def probe() -> dict[str, Pending]:
            try:
                for batch in batches(ids, IDS_PER_CALL):
                    for page in paginator.paginate(LaunchTemplateIds=batch):
                        found.update(
                            {
                                one["LaunchTemplateId"]: one["DefaultVersionNumber"]
                                for one in page["LaunchTemplates"]
                            }
                        )
            except ClientError as error:
                if error_code(error) != "InvalidLaunchTemplateId.NotFound":  # a new one takes a while to show
                    raise
                return {"a launch template": Pending(f"{error}. If it is gone, run `pulumi up --refresh`")}
            return {}

        wait_until("EC2 to list the launch templates", probe, STALE_SECONDS, self._say)
        return found

    def pinned_version(self, template_id: str) -> int:
        return self.pinned_versions([template_id])[template_id]

    def pin_all(self, versions: Mapping[str, int]) -> None:
        """Pin the versions that differ. A stale read may hide one, so a trial's versions go through `pin`."""
        for template_id, pinned in self.pinned_versions(versions).items():
            if pinned != (version := versions[template_id]):
                self.pin(template_id, version)

    def pin(self, template_id: str, version: int) -> None:
        """Make `version` the launch template's default, so that its group launches that version."""
        self._changing("ec2").modify_launch_template(
            LaunchTemplateId=template_id, DefaultVersion=str(version)
        )

    def versions_in_use(self) -> list[tuple[str, int]]:
        """Return the default and the newest version of each of the cluster's launch templates."""
        ours = [{"Name": f"tag:{layout.CLUSTER_TAG}", "Values": [self.names.cluster]}]
        pages = self.ec2.get_paginator("describe_launch_templates").paginate(Filters=ours)
        return [
            (template["LaunchTemplateId"], version)
            for page in pages
            for template in page["LaunchTemplates"]
            for version in {template["DefaultVersionNumber"], template["LatestVersionNumber"]}
        ]

    def launched_by(self, template_id: str, version: int) -> tuple[str, dict[str, str]]:
        """Return the revision and the files of the machines that a version of a launch template launches."""
        found = self.ec2.describe_launch_template_versions(
            LaunchTemplateId=template_id, Versions=[str(version)]
        )
        data = found["LaunchTemplateVersions"][0]["LaunchTemplateData"]
        tags = {tag["Key"]: tag["Value"] for one in data.get("TagSpecifications", []) for tag in one["Tags"]}
        user_data = base64.b64decode(data.get("UserData", "")).decode(errors="replace")
        return tags.get(layout.REVISION_TAG, ""), files_in(user_data)

    def set_mixture(self, group: str, template_id: str, launch: Launch) -> None:
        """Have the group launch this template, with the launch's machine types and spot shares."""
        self._changing("autoscaling").update_auto_scaling_group(
            AutoScalingGroupName=self.names.of(group), **mixtures.as_arguments(template_id, launch)
        )

    def prefixes(self, interface_id: str) -> list[str]:
        """Return the interface's prefixes. What this run has changed counts, whatever a stale read says."""
        found = self.ec2.describe_network_interfaces(NetworkInterfaceIds=[interface_id])["NetworkInterfaces"]
        read = {prefix["Ipv4Prefix"]: True for prefix in found[0].get("Ipv4Prefixes", [])}
        return sorted(prefix for prefix, is_held in (read | self._prefixes[interface_id]).items() if is_held)

    def limit_prefixes(self, interface_id: str, count: int) -> None:
        if spare := self.prefixes(interface_id)[count:]:
            known = self._prefixes.pop(interface_id)  # a call that fails may have worked
            self._changing("ec2").unassign_private_ip_addresses(
                NetworkInterfaceId=interface_id, Ipv4Prefixes=spare
            )
            self._prefixes[interface_id] = known | dict.fromkeys(spare, False)

    def provide_prefixes(self, interface_id: str, count: int) -> None:
        if (missing := count - len(self.prefixes(interface_id))) > 0:
            known = self._prefixes.pop(interface_id)
            added = self._changing("ec2").assign_private_ip_addresses(
                NetworkInterfaceId=interface_id, Ipv4PrefixCount=missing
            )["AssignedIpv4Prefixes"]
            self._prefixes[interface_id] = known | {prefix["Ipv4Prefix"]: True for prefix in added}

    def console(self, machine: Instance, lines: int = 15) -> list[str]:
        try:
            answer: dict[str, Any] = self.ec2.get_console_output(InstanceId=machine.id, Latest=True)
        except ClientError as error:
            return [f"(its console can't be read: {error_code(error)})"]
        return [line for line in answer.get("Output", "").splitlines() if line.strip()][-lines:]
