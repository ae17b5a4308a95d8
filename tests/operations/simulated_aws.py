"""EC2 and Auto Scaling over a simulated world. A group, its template and its interface share one name."""

from functools import cache
from types import SimpleNamespace

from pulumi_keelson.operations.fleet import Size
from pulumi_keelson.protocol import layout
from tests.agent.fakes import aws_error

PREFIXES = tuple(f"10.0.{number}.0/28" for number in range(10))


class Aws:
    names = SimpleNamespace(cluster="shop", of=lambda group: group)

    def __init__(self, world):
        self.world, self.tag_calls = world, []
        self.view = world  # what reads are answered from

    @property
    def groups(self):
        return self.world.groups

    def client(self, service):
        return self

    def get_paginator(self, name):
        return SimpleNamespace(paginate=lambda PaginationConfig=None, **given: [getattr(self, name)(**given)])

    def describe_instances(self, Filters):
        assert sum(len(found["Values"]) for found in Filters) <= 200
        wanted = {found["Name"]: found["Values"] for found in Filters}
        machines = [
            machine
            for key, machine in self.view.machines.items()
            if key in wanted.get("instance-id", [key])
            and machine.instance.role in wanted.get(f"tag:{layout.ROLE_TAG}", [machine.instance.role])
        ]
        return {"Reservations": [{"Instances": [_described(machine.instance) for machine in machines]}]}

    def describe_auto_scaling_groups(self, AutoScalingGroupNames):
        assert 1 <= len(AutoScalingGroupNames) <= 100
        return {
            "AutoScalingGroups": [
                {
                    "AutoScalingGroupName": name,
                    "MinSize": group.size.minimum,
                    "DesiredCapacity": group.size.desired,
                    "MaxSize": group.size.maximum,
                    "Tags": [{"Key": key, "Value": value} for key, value in group.tags.items()],
                    **({"MixedInstancesPolicy": group.policy} if group.policy else {}),
                    "Instances": [
                        {"InstanceId": key, "LifecycleState": machine.lifecycle}
                        for key, machine in self.view.machines.items()
                        if machine.instance.group == name
                    ],
                }
                for name, group in self.view.groups.items()
                if name in AutoScalingGroupNames
            ]
        }

    def update_auto_scaling_group(
        self, AutoScalingGroupName, MinSize=None, MaxSize=None, DesiredCapacity=None, **launch
    ):
        self.world.act()
        group = self.groups[AutoScalingGroupName]
        if launch:
            group.policy = launch.get("MixedInstancesPolicy")
            return
        within = min(max(group.size.desired, MinSize), MaxSize)
        desired = within if DesiredCapacity is None else DesiredCapacity
        if not MinSize <= desired <= MaxSize:
            raise aws_error("ValidationError", "That would violate the group's min size")
        group.size = Size(MinSize, desired, MaxSize)

    def terminate_instance_in_auto_scaling_group(self, InstanceId, ShouldDecrementDesiredCapacity):
        self.world.act()
        machine = self.world.machines.get(InstanceId)
        if machine is None or machine.lifecycle != "InService":
            raise aws_error("ValidationError")
        if ShouldDecrementDesiredCapacity:
            size = self.groups[machine.instance.group].size
            self.update_auto_scaling_group(
                machine.instance.group, size.minimum, size.maximum, size.desired - 1
            )
        self.world.terminate(machine)

    def complete_lifecycle_action(self, LifecycleHookName, InstanceId, **others):
        self.world.act()
        machine = self.world.machines.get(InstanceId)
        if LifecycleHookName != layout.DRAIN_HOOK or not machine or machine.lifecycle != "Terminating:Wait":
            raise aws_error("ValidationError")
        del self.world.machines[InstanceId]

    def describe_launch_templates(self, LaunchTemplateIds):
        if not self.view.groups.keys() >= set(LaunchTemplateIds):
            raise aws_error("InvalidLaunchTemplateId.NotFound")
        pinned = {name: self.view.groups[name].pinned for name in LaunchTemplateIds}
        return {
            "LaunchTemplates": [{"LaunchTemplateId": n, "DefaultVersionNumber": v} for n, v in pinned.items()]
        }

    def describe_launch_template_versions(self, LaunchTemplateId, Versions):
        version = self.groups[LaunchTemplateId].versions[int(Versions[0]) - 1]
        tagged = [{"Tags": [{"Key": layout.REVISION_TAG, "Value": version.revision}]}]
        data = {"TagSpecifications": tagged, "UserData": version.user_data}
        return {"LaunchTemplateVersions": [{"LaunchTemplateData": data}]}

    def modify_launch_template(self, LaunchTemplateId, DefaultVersion):
        self.world.act()
        self.groups[LaunchTemplateId].pinned = int(DefaultVersion)

    def create_tags(self, Resources, Tags):
        for tags in self._tags_of(Resources):
            tags.update({tag["Key"]: tag["Value"] for tag in Tags})

    def delete_tags(self, Resources, Tags):
        for tags in self._tags_of(Resources):
            for tag in Tags:
                tags.pop(tag["Key"], None)

    def _tags_of(self, resources):
        self.world.act()
        self.tag_calls.append(len(resources))
        places = [
            resource.partition(" of ")[::2] if " of " in resource else ("", resource)
            for resource in resources
        ]
        if any(key not in self.world.machines for _, key in places):
            raise aws_error("InvalidInstanceID.NotFound")
        return [self.world.machines[key].tags[part] for part, key in places]

    def describe_scaling_activities(self, **given):
        return {"Activities": []}

    def describe_network_interfaces(self, NetworkInterfaceIds):
        group = self.view.groups.get(*NetworkInterfaceIds)
        return {"NetworkInterfaces": [{"Ipv4Prefixes": _listed(group.prefixes if group else ())}]}

    def assign_private_ip_addresses(self, NetworkInterfaceId, Ipv4PrefixCount):
        self.world.act()
        group = self.groups[NetworkInterfaceId]
        added = [prefix for prefix in PREFIXES if prefix not in group.prefixes][:Ipv4PrefixCount]
        group.prefixes = tuple(sorted([*group.prefixes, *added]))
        return {"AssignedIpv4Prefixes": _listed(added)}

    def unassign_private_ip_addresses(self, NetworkInterfaceId, Ipv4Prefixes):
        self.world.act()
        group = self.groups[NetworkInterfaceId]
        group.prefixes = tuple(prefix for prefix in group.prefixes if prefix not in Ipv4Prefixes)

    def get_console_output(self, **given):
        return {}


def _listed(prefixes):
    return [{"Ipv4Prefix": prefix} for prefix in prefixes]


@cache
def _described(one):
    tags = {layout.GROUP_TAG: one.group, layout.ROLE_TAG: one.role, layout.REVISION_TAG: one.revision}
    return {
        "InstanceId": one.id,
        "PrivateIpAddress": one.address,
        "PrivateDnsName": one.private_dns_name,
        "Placement": {"AvailabilityZone": one.zone},
        "Tags": [{"Key": key, "Value": value} for key, value in tags.items()],
        "RootDeviceName": "root",
        "BlockDeviceMappings": [
            {"DeviceName": device, "Ebs": {"VolumeId": f"{device} of {one.id}"}}
            for device in ("root", "data")
        ],
    }
