"""Boots bare machines through the AWS APIs, runs commands on them, and lists what they hold on the host."""

import base64
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import boto3
from botocore.config import Config

from keelson_sandbox import control, host_log, lifecycle
from keelson_sandbox.aws.identity import OPERATOR_CREDENTIALS
from keelson_sandbox.errors import SandboxError
from keelson_sandbox.hosts import cgroups
from keelson_sandbox.hosts.system import wait_until
from keelson_sandbox.paths import sandbox_name, state_dir

USER_DATA = b"""#!/bin/sh
echo "greetings from $(hostname)"
mkdir -p /srv/www && hostname > /srv/www/name && touch /srv/www/ready
for port in 8000 9000; do systemd-run python3 -m http.server -d /srv/www $port; done
"""
CURL = "curl --silent --fail --max-time 2"
TOKEN = (
    f"{CURL} -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "
    "${AWS_EC2_METADATA_SERVICE_ENDPOINT:?}latest/api/token"
)


def attempt(instance, script):
    command = [*control.exec_argv(instance), "sh", "-ec", script]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)


def on(instance, script):
    result = attempt(instance, script)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def works(instance, script):
    try:
        return attempt(instance, script).returncode == 0
    except SandboxError:  # it is between two boots
        return False


def eventually(instance, script):
    wait_until(lambda: works(instance, script) or time.sleep(0.2), f"`{script}` to work on {instance}", 90)


def as_operator(script):
    command = [*lifecycle.running().enter_operator, "sh", "-ec", script]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def allow(ec2, group, port, **peer):
    rule = {"IpProtocol": "tcp", "FromPort": port, "ToPort": port, **peer}
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[rule])


def client(service):
    return boto3.client(
        service,
        region_name="eu-west-1",
        endpoint_url=lifecycle.running().api_url,
        aws_access_key_id=OPERATOR_CREDENTIALS["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=OPERATOR_CREDENTIALS["AWS_SECRET_ACCESS_KEY"],
        config=Config(retries={"total_max_attempts": 1}),
    )


def build_vpc(ec2):
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    public, isolated = (
        ec2.create_subnet(VpcId=vpc, CidrBlock=cidr, AvailabilityZone=zone)["Subnet"]["SubnetId"]
        for cidr, zone in [("10.0.0.0/24", "eu-west-1a"), ("10.0.1.0/24", "eu-west-1b")]
    )
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.attach_internet_gateway(VpcId=vpc, InternetGatewayId=gateway)
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway)
    ec2.associate_route_table(RouteTableId=table, SubnetId=public)
    group = ec2.create_security_group(VpcId=vpc, GroupName="all", Description="all")["GroupId"]
    allow(ec2, group, 8000, UserIdGroupPairs=[{"GroupId": group}])
    return SimpleNamespace(ec2=ec2, vpc=vpc, public=public, isolated=isolated, group=group)


def image(cloud):
    found = cloud.ec2.describe_images(Filters=[{"Name": "architecture", "Values": ["x86_64"]}])
    return found["Images"][0]["ImageId"]


def launch_group(cloud, name, subnet):
    data = {
        "ImageId": image(cloud),
        "InstanceType": "t3.medium",
        "UserData": base64.b64encode(USER_DATA).decode(),
        "SecurityGroupIds": [cloud.group],
    }
    cloud.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
    client("autoscaling").create_auto_scaling_group(
        AutoScalingGroupName=name,
        LaunchTemplate={"LaunchTemplateName": name, "Version": "$Default"},
        MinSize=1,
        MaxSize=1,
        VPCZoneIdentifier=subnet,
    )


def launch(cloud, name, subnet, address=None, user_data=USER_DATA):
    """Launch a machine. Only a subnet's first may name its address: prefixes are drawn at random."""
    interface = {
        "DeviceIndex": 0,
        "SubnetId": subnet,
        **({"PrivateIpAddress": address} if address else {}),
        "Groups": [cloud.group],
        "AssociatePublicIpAddress": True,
        "Ipv4PrefixCount": 1,
    }
    return cloud.ec2.run_instances(
        ImageId=image(cloud),
        InstanceType="t3.medium",
        MinCount=1,
        MaxCount=1,
        UserData=user_data,
        NetworkInterfaces=[interface],
        MetadataOptions={"HttpTokens": "required", "HttpPutResponseHopLimit": 1},
        TagSpecifications=[{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": name}]}],
    )["Instances"][0]["InstanceId"]


def instance(name):
    return next(each for each in control.world().instances if each.name == name)


def namespaces_in_use(pids):
    """The namespaces that the processes are in or hold open."""
    found = set()
    for pid in pids:
        for folder in ("ns", "fd"):
            with suppress(OSError):
                for link in Path(f"/proc/{pid}/{folder}").iterdir():
                    with suppress(OSError):
                        found.add(str(link.readlink()))
    return {name for name in found if name.startswith(("net:", "mnt:", "pid:", "ipc:", "uts:", "cgroup:"))}


class Footprint:
    """What the running sandbox holds on the host. `remains()` looks for each of these things again."""

    def __init__(self):
        self.state = state_dir()
        self.groups = cgroups.find(sandbox_name())
        files = [file for group in self.groups for file in group.rglob("cgroup.procs")]
        pids = set()
        for file in files:
            with suppress(OSError):
                pids.update(file.read_text().split())
        # An open descriptor keeps a namespace's number from being reused by someone else's.
        self.namespaces = namespaces_in_use(pids) - namespaces_in_use([os.getpid()])
        self.held = self._hold(pids)
        self.loops = [
            file.parents[1]
            for file in Path("/sys/block").glob("loop*/loop/backing_file")
            if str(self.state) in read_if_there(file)
        ]
        self.nodes = [Path("/dev", loop.name) for loop in self.loops if Path("/dev", loop.name).exists()]
        assert self.groups and self.namespaces and self.loops

    def _hold(self, pids):
        held = {}
        for link in (link for pid in pids for link in Path(f"/proc/{pid}").glob("[nf][sd]/*")):
            with suppress(OSError):
                name = str(link.readlink())
                # Not mount namespaces: holding one would keep its disks mounted.
                if name in self.namespaces and name not in held and not name.startswith("mnt:"):
                    held[name] = link.open("rb")
        self.namespaces = set(held)
        return held

    def remains(self):
        others = [path.name for path in Path("/proc").glob("[0-9]*") if path.name != str(os.getpid())]
        found = sorted(self.namespaces & namespaces_in_use(others))
        found += [path for path in (*self.groups, *self.loops, *self.nodes) if path.exists()]
        found += [path for loop in self.loops if (path := Path("/sys/fs/ext4", loop.name)).exists()]
        parents = [group.parent for group in self.groups if group.parent.name == cgroups.PARENT]
        found += [each for each in parents if each.exists() and not list(each.glob("keelson-sandbox-*"))]
        mounts = (read_if_there(Path(f"/proc/{pid}/mountinfo")) for pid in [*others, "self"])
        return found + [f"a mount in {self.state}" for text in mounts if f"{self.state.parent}/" in text]


def read_if_there(file):
    try:
        return file.read_text()
    except OSError:
        return ""


def recorded():
    """This sandbox's lines in the recorder's log."""
    files = sorted(host_log.path().parent.glob("host.log*"), reverse=True)
    lines = [line.split(" ", 2) for file in files for line in file.read_text().splitlines()]
    return [line[2] for line in lines if len(line) == 3 and sandbox_name().endswith(f"-{line[1]}")]
