"""An account served on loopback, for the tests of the emulated APIs."""

import base64
import json
import os
import threading
from contextlib import contextmanager
from functools import cache

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from werkzeug.serving import make_server

from keelson_sandbox.aws.account import OPERATOR_CREDENTIALS, Account

REGION = "eu-west-1"
OPERATOR = (OPERATOR_CREDENTIALS["AWS_ACCESS_KEY_ID"], OPERATOR_CREDENTIALS["AWS_SECRET_ACCESS_KEY"], None)


@cache
def _session():
    return boto3.Session()


@contextmanager
def refused(code, match=None):
    with pytest.raises(ClientError, match=match) as caught:
        yield
    assert caught.value.response["Error"]["Code"] == code


def allow(action, resource="*", **rest):
    return {"Effect": "Allow", "Action": action, "Resource": resource, **rest}


def document(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": list(statements)})


def tagged(kind, **tags):
    return [{"ResourceType": kind, "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}]


class Aws:
    """Clients of one account, and short ways to make what most tests need."""

    def __init__(self, account, url):
        self.account, self.url = account, url
        self.ec2, self.autoscaling = self.client("ec2"), self.client("autoscaling")
        self.vpc = self.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]

    def client(self, service, keys=OPERATOR, **config):
        return _session().client(
            service,
            region_name=REGION,
            endpoint_url=self.url,
            aws_access_key_id=keys[0],
            aws_secret_access_key=keys[1],
            aws_session_token=keys[2],
            config=Config(**{"retries": {"total_max_attempts": 1}, "proxies": {}} | config),
        )

    def keys_of(self, instance_id):
        keys = self.account.instance_credentials(instance_id)
        return keys["AccessKeyId"], keys["SecretAccessKey"], keys["Token"]

    def subnet(self, cidr="10.0.0.0/24", zone="a"):
        created = self.ec2.create_subnet(VpcId=self.vpc, CidrBlock=cidr, AvailabilityZone=REGION + zone)
        return created["Subnet"]["SubnetId"]

    def interface(self, subnet, **settings):
        return self.ec2.create_network_interface(SubnetId=subnet, **settings)["NetworkInterface"]

    def security_group(self, name):
        return self.ec2.create_security_group(GroupName=name, Description=name, VpcId=self.vpc)["GroupId"]

    def internet_gateway(self):
        gateway = self.ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
        self.ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=self.vpc)
        return gateway

    def volume(self, zone="a", **rest):
        return self.ec2.create_volume(AvailabilityZone=REGION + zone, Size=10, **rest)["VolumeId"]

    def profile(self, name, *statements):
        iam = self.client("iam")
        trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}
        iam.create_role(RoleName=name, AssumeRolePolicyDocument=document(trust))
        if statements:
            iam.put_role_policy(RoleName=name, PolicyName=name, PolicyDocument=document(*statements))
        iam.create_instance_profile(InstanceProfileName=name)
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
        return {"Name": name}

    def machine(self, user_data=b"first", **data):
        """The data of a launch template."""
        images = self.ec2.describe_images(Filters=[{"Name": "name", "Values": ["debian-13-amd64-*"]}])
        encoded = base64.b64encode(user_data).decode()
        image = images["Images"][0]["ImageId"]
        return {"ImageId": image, "InstanceType": "m6i.large", "UserData": encoded, **data}

    def group(self, name, data, size=1, **settings):
        self.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        self.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=name,
            LaunchTemplate={"LaunchTemplateName": name, "Version": "$Default"},
            **{"MinSize": size, "MaxSize": size, **settings},
        )

    def instance(self, subnet, **data):
        launched = self.ec2.run_instances(MinCount=1, MaxCount=1, SubnetId=subnet, **self.machine(**data))
        return launched["Instances"][0]["InstanceId"]

    def settle(self):
        for _ in range(4):
            self.account.tick()
        return self.account.world()


@contextmanager
def serving(harsh=None):
    account = Account(lambda instance_id: f"console of {instance_id}", harsh=harsh)
    server = make_server("127.0.0.1", 0, account.app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield Aws(account, f"http://127.0.0.1:{server.port}")
    finally:
        server.shutdown()
        thread.join()


@contextmanager
def serving_the_sdk():
    """Serve an account, and set the environment so that AWS's SDK finds that one and no other."""
    with serving() as served, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", served.url)
        patch.setenv("AWS_ENDPOINT_URL_S3_CONTROL", served.url.replace("://", "://sandbox@"))
        patch.setenv("no_proxy", "127.0.0.1")
        yield served
