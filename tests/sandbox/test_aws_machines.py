"""Auto-scaling groups, launch templates and the instances that they make."""

import base64
from ipaddress import IPv4Address, IPv4Network

import pytest

from tests.sandbox.aws_rig import REGION, refused, serving, tagged


@pytest.fixture
def aws():
    with serving() as served:
        yield served


def described(aws, name):
    return aws.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])["AutoScalingGroups"][0]


def failures(aws, name):
    activities = aws.autoscaling.describe_scaling_activities(AutoScalingGroupName=name)["Activities"]
    return [activity["StatusMessage"] for activity in activities if activity["StatusCode"] == "Failed"]


def test_a_group_launches_later_across_its_subnets_as_its_template_says(aws):
    subnets = [aws.subnet("10.0.0.0/24", "a"), aws.subnet("10.0.1.0/24", "b")]
    group = aws.security_group("nodes")
    data = aws.machine(
        NetworkInterfaces=[
            {"DeviceIndex": 0, "Groups": [group], "AssociatePublicIpAddress": True, "Ipv4PrefixCount": 2}
        ],
        IamInstanceProfile=aws.profile("node"),
        MetadataOptions={"HttpTokens": "required", "HttpPutResponseHopLimit": 2},
        BlockDeviceMappings=[{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 30, "Encrypted": True}}],
        TagSpecifications=tagged("instance", Name="worker"),
    )
    tags = [{"Key": "team", "Value": "web", "PropagateAtLaunch": True}]
    aws.group("workers", data, 4, VPCZoneIdentifier=",".join(subnets), Tags=tags)
    assert aws.account.world().instances == ()

    world = aws.settle()
    assert sorted(item.interface.subnet_id for item in world.instances) == sorted(subnets * 2)
    assert len({block for item in world.instances for block in item.interface.prefixes}) == 8
    assert world.volumes == ()
    first = world.instances[0]
    assert (first.name, first.role_name, first.user_data) == ("worker", "node", b"first")
    assert (first.requires_metadata_token, first.metadata_hop_limit) == (True, 2)
    assert first.interface.security_groups == (group,)
    assert IPv4Address(first.interface.public_address) in IPv4Network("198.18.0.0/16")

    filters = [
        {"Name": "tag:team", "Values": ["web"]},
        {"Name": "instance-state-name", "Values": ["running"]},
    ]
    paging = {"PageSize": 3}
    pages = list(
        aws.ec2.get_paginator("describe_instances").paginate(Filters=filters, PaginationConfig=paging)
    )
    assert [len(page["Reservations"]) for page in pages] == [3, 1]
    (instance,) = pages[0]["Reservations"][0]["Instances"]
    assert (instance["InstanceId"], instance["PrivateIpAddress"]) == (first.id, first.interface.address)
    assert instance["PrivateDnsName"] == first.private_dns_name
    assert instance["IamInstanceProfile"]["Arn"].endswith("instance-profile/node")
    assert instance["SecurityGroups"][0]["GroupId"] == group
    assert instance["NetworkInterfaces"][0]["Ipv4Prefixes"][0]["Ipv4Prefix"] == first.interface.prefixes[0]
    assert {"Key": "aws:autoscaling:groupName", "Value": "workers"} in instance["Tags"]


def test_a_group_with_new_subnets_launches_into_the_emptiest_zone(aws):
    aws.group("workers", aws.machine(), VPCZoneIdentifier=aws.subnet("10.0.0.0/24", "a"))
    (old,) = aws.settle().instances
    subnets = [aws.subnet("10.0.1.0/24", "a"), aws.subnet("10.0.2.0/24", "b")]
    aws.autoscaling.update_auto_scaling_group(
        AutoScalingGroupName="workers", VPCZoneIdentifier=",".join(subnets), MaxSize=2, DesiredCapacity=2
    )
    assert [one.interface.subnet_id for one in aws.settle().instances if one.id != old.id] == subnets[1:]


def test_a_replacement_boots_the_default_version_and_not_the_latest(aws):
    aws.group("nodes", aws.machine(), VPCZoneIdentifier=aws.subnet())
    (old,) = aws.settle().instances
    second = {"UserData": base64.b64encode(b"second").decode()}
    aws.ec2.create_launch_template_version(
        LaunchTemplateName="nodes", SourceVersion="1", LaunchTemplateData=second
    )
    aws.account.terminate(old.id)
    (healed,) = aws.settle().instances
    assert (healed.id != old.id, healed.user_data) == (True, b"first")

    aws.ec2.modify_launch_template(LaunchTemplateName="nodes", DefaultVersion="2")
    assert described(aws, "nodes")["Instances"][0]["LaunchTemplate"]["Version"] == "1"
    aws.ec2.terminate_instances(InstanceIds=[healed.id])
    (new,) = aws.settle().instances
    assert new.user_data == b"second"
    filters = [{"Name": "tag:aws:ec2launchtemplate:version", "Values": ["2"]}]
    assert (
        aws.ec2.describe_instances(Filters=filters)["Reservations"][0]["Instances"][0]["InstanceId"] == new.id
    )
    gone = aws.ec2.describe_instances(InstanceIds=[old.id])["Reservations"][0]["Instances"][0]
    assert (gone["State"]["Name"], gone.get("PrivateIpAddress")) == ("terminated", None)


def test_a_fixed_interface_and_a_volume_pass_to_the_replacement(aws):
    interface = aws.interface(aws.subnet(), Ipv4PrefixCount=1)["NetworkInterfaceId"]
    data = aws.machine(NetworkInterfaces=[{"DeviceIndex": 0, "NetworkInterfaceId": interface}])
    aws.group("master", data, AvailabilityZones=[f"{REGION}a"])
    (old,) = aws.settle().instances
    volume = aws.volume()
    aws.ec2.attach_volume(VolumeId=volume, InstanceId=old.id, Device="/dev/sdf")
    with refused("InvalidNetworkInterface.InUse"):
        aws.ec2.delete_network_interface(NetworkInterfaceId=interface)
    with refused("VolumeInUse"):
        aws.ec2.delete_volume(VolumeId=volume)
    assert failures(aws, "master") == []

    aws.autoscaling.terminate_instance_in_auto_scaling_group(
        InstanceId=old.id, ShouldDecrementDesiredCapacity=False
    )
    world = aws.settle()
    (new,) = world.instances
    assert (new.id != old.id, new.interface) == (True, old.interface)
    assert failures(aws, "master") == [f"Interface: [{interface}] in use. Launching EC2 instance failed."]
    assert [(item.id, item.instance_id) for item in world.volumes] == [(volume, None)]


def test_a_group_with_a_fixed_interface_takes_a_zone_and_no_subnet(aws):
    subnet = aws.subnet()
    interface = aws.interface(subnet)["NetworkInterfaceId"]
    data = aws.machine(NetworkInterfaces=[{"DeviceIndex": 0, "NetworkInterfaceId": interface}])
    with refused("ValidationError", "may not be specified with a subnet"):
        aws.group("with-subnet", data, VPCZoneIdentifier=subnet)
    aws.group("wrong-zone", data, AvailabilityZones=[f"{REGION}b"])
    assert aws.settle().instances == ()
    assert "not in the availability zone" in failures(aws, "wrong-zone")[0]
    aws.group("right-zone", data, AvailabilityZones=[f"{REGION}a"])
    assert len(aws.settle().instances) == 1


@pytest.mark.parametrize(
    ("machine_type", "prefixes", "complaint"),
    [("m4.large", 1, "Nitro"), ("m6i.large", 10, "exceed limit"), ("m6g.large", 0, "architecture")],
)
def test_a_template_that_cannot_launch_is_refused(aws, machine_type, prefixes, complaint):
    def data(machine_type, prefixes):
        interface = {"DeviceIndex": 0, "Ipv4PrefixCount": prefixes}
        return aws.machine(InstanceType=machine_type, NetworkInterfaces=[interface])

    subnet = aws.subnet()
    with refused("ValidationError", complaint):
        aws.group("bad", data(machine_type, prefixes), VPCZoneIdentifier=subnet)
    aws.group("good", data("m6i.large", 9), VPCZoneIdentifier=subnet)
    assert len(aws.settle().instances[0].interface.prefixes) == 9


def test_bounds_are_kept_and_a_group_is_drained_before_it_is_deleted(aws):
    subnet, name = aws.subnet(), {"AutoScalingGroupName": "nodes"}
    before = aws.account.inventory()
    aws.group("nodes", aws.machine(), 2, VPCZoneIdentifier=subnet)
    shrink = {"InstanceId": aws.settle().instances[0].id, "ShouldDecrementDesiredCapacity": True}
    with refused("ValidationError", "desiredSize equals minSize"):
        aws.autoscaling.terminate_instance_in_auto_scaling_group(**shrink)
    with refused("ValidationError", "must be between"):
        aws.autoscaling.update_auto_scaling_group(**name, DesiredCapacity=3)
    aws.autoscaling.update_auto_scaling_group(**name, MinSize=1)
    aws.autoscaling.terminate_instance_in_auto_scaling_group(**shrink)
    assert len(aws.settle().instances) == described(aws, "nodes")["DesiredCapacity"] == 1
    with refused("ValidationError", "No managed instance"):
        aws.autoscaling.terminate_instance_in_auto_scaling_group(**shrink)

    with refused("ResourceInUse"):
        aws.autoscaling.delete_auto_scaling_group(**name)
    aws.autoscaling.update_auto_scaling_group(**name, MinSize=0, MaxSize=0)
    aws.settle()
    aws.autoscaling.delete_auto_scaling_group(**name)
    aws.ec2.delete_launch_template(LaunchTemplateName="nodes")
    assert aws.account.inventory() == before
    assert aws.ec2.describe_subnets(SubnetIds=[subnet])["Subnets"][0]["AvailableIpAddressCount"] == 251


def test_user_data_is_limited_to_16_kb_in_every_version(aws):
    name = {"LaunchTemplateName": "nodes"}
    aws.ec2.create_launch_template(**name, LaunchTemplateData=aws.machine(b"x" * 16384))
    with refused("InvalidUserData.Malformed"):
        aws.ec2.create_launch_template_version(**name, LaunchTemplateData=aws.machine(b"x" * 16385))


def test_every_version_is_listed(aws):
    name, data = {"LaunchTemplateName": "nodes"}, aws.machine()
    aws.ec2.create_launch_template(**name, LaunchTemplateData=data)
    for _ in range(16):
        aws.ec2.create_launch_template_version(**name, LaunchTemplateData=data)
    paginator = aws.ec2.get_paginator("describe_launch_template_versions")
    for paging in ({}, {"PageSize": 5}):
        versions = paginator.paginate(**name, PaginationConfig=paging).search("LaunchTemplateVersions")
        assert [version["LaunchTemplateData"] for version in versions] == [data] * 17


def test_a_volume_has_one_holder_in_its_own_zone(aws):
    subnet = aws.subnet()
    first, second, volume = aws.instance(subnet), aws.instance(subnet), aws.volume()
    with refused("InvalidVolume.ZoneMismatch"):
        aws.ec2.attach_volume(VolumeId=aws.volume("b"), InstanceId=first, Device="/dev/sdf")
    aws.ec2.attach_volume(VolumeId=volume, InstanceId=first, Device="/dev/sdf")
    with refused("VolumeInUse"):
        aws.ec2.attach_volume(VolumeId=volume, InstanceId=second, Device="/dev/sdf")
    with refused("InvalidParameterValue", "smaller"):
        aws.ec2.modify_volume(VolumeId=volume, Size=9)
    aws.ec2.modify_volume(VolumeId=volume, Size=20)
    seen = aws.account.world().volumes[0]
    assert (seen.size_gib, seen.instance_id, seen.device) == (20, first, "/dev/sdf")


def test_reboots_are_counted_and_the_console_is_read(aws):
    instance = aws.instance(aws.subnet())
    aws.ec2.reboot_instances(InstanceIds=[instance])
    aws.account.reboot(instance)
    assert aws.account.world().instances[0].reboots == 2
    assert aws.ec2.get_console_output(InstanceId=instance)["Output"] == f"console of {instance}"


def test_debian_offers_two_images_for_each_architecture(aws):
    filters = [{"Name": "name", "Values": ["debian-13-arm64-*"]}]
    images = aws.ec2.describe_images(Owners=["136693071363"], Filters=filters)["Images"]
    assert len({image["CreationDate"] for image in images}) == 2
    assert {(image["Architecture"], image["RootDeviceName"]) for image in images} == {("arm64", "/dev/xvda")}
