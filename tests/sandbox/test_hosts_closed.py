"""One spot machine in a made-up private subnet of a closed network, looked at from inside."""

import base64
import json

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from keelson_sandbox import authority, control, lifecycle
from keelson_sandbox.hosts.system import wait_until
from tests.sandbox.aws_rig import REGION, Aws, allow, document
from tests.sandbox.machine_rig import CURL, TOKEN, as_operator, attempt, eventually, on

pytestmark = pytest.mark.machines

MIRROR = "mirror.example.com"
VPC, SUBNET = "vpc-0123456789abcdef0", "subnet-0123456789abcdef0"
KEY = Ed25519PrivateKey.generate()
READ = f'{CURL} -H "X-aws-ec2-metadata-token: $({TOKEN})"'
METADATA = "${AWS_EC2_METADATA_SERVICE_ENDPOINT:?}latest/meta-data"


def user_data():
    public = KEY.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    archives = {"primary": f"https://{MIRROR}/debian", "security": f"http://{MIRROR}/debian-security"}
    config = {
        "apt": {name: [{"arches": ["default"], "uri": uri}] for name, uri in archives.items()},
        "ca_certs": {"trusted": [authority.ca_file().read_text()]},
        "ssh_authorized_keys": [public.decode()],
    }
    return b"#cloud-config\n" + yaml.safe_dump(config).encode()


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEELSON_SANDBOX_STATE", str(tmp_path_factory.mktemp("closed") / "state"))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        try:
            yield Aws(None, lifecycle.start(vpn=True, mirror=MIRROR).api_url)
        finally:
            lifecycle.stop()


@pytest.fixture(scope="module")
def node(aws):
    aws.ec2.describe_vpcs(VpcIds=[VPC], Filters=[{"Name": "cidr", "Values": ["10.7.0.0/16"]}])
    place = [{"Name": "vpc-id", "Values": [VPC]}, {"Name": "availabilityZone", "Values": [f"{REGION}a"]}]
    aws.ec2.describe_subnets(SubnetIds=[SUBNET], Filters=place)
    aws.vpc = VPC
    data = aws.machine(
        user_data(),
        IamInstanceProfile=aws.profile("node", allow("ecr:*")),
        SecurityGroupIds=[aws.security_group("node")],
        InstanceMarketOptions={"MarketType": "spot"},
    )
    aws.group("nodes", data, VPCZoneIdentifier=SUBNET)
    wait_until(lambda: bool(control.world().instances), "the group to launch", 30)
    (instance,) = control.world().instances
    eventually(instance.id, "test -f /var/lib/cloud/instance/boot-finished")
    # As the AMI does, the image lists suites that a mirror of the main one lacks.
    assert attempt(instance.id, "apt-get update").returncode == 100
    on(instance.id, "sed -Ei 's/ trixie-(updates|backports)//g' /etc/apt/sources.list.d/debian.sources")
    return instance


def status_of(node, url, options=""):
    return attempt(node.id, f"curl -s -m 20 -o /dev/null -w '%{{http_code}}' {options} {url}").stdout


def test_downloads_come_from_the_mirror_alone_and_are_listed(node):
    file = "dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubelet.sha256"
    assert status_of(node, f"https://{file}") == "000"
    assert status_of(node, f"https://{MIRROR}/{file}", "-H 'Host: dl.k8s.io'") == "404"
    assert status_of(node, f"https://{MIRROR}/files/{file}") == "200"
    on(node.id, "apt-get update --error-on=any && cd /tmp && apt-get download conntrack")
    fetched = control.status()["fetched"]
    assert f"https://{MIRROR}/files/{file}" in fetched
    assert f"https://{MIRROR}/debian/pool/conntrack.deb" in fetched
    assert f"http://{MIRROR}/debian-security/dists/trixie-security/Release" in fetched


@pytest.mark.parametrize("bucket", ["s3.{0}.amazonaws.com/amazon-ssm-{0}", "amazon-ssm-{0}.s3.amazonaws.com"])
def test_the_ssm_agent_is_reported_as_missing(node, bucket):
    url = f"https://{bucket.format(REGION)}/ssm-agent-manifest.json"
    assert status_of(node, url) == "404"
    assert url in control.status()["missing"]


def test_containerd_pulls_from_the_mirror_and_with_a_token_from_ecr(node):
    on(node.id, "apt-get update && apt-get install --yes containerd")
    eventually(node.id, "ctr version")
    on(node.id, f"ctr content fetch {MIRROR}/k8s/pause:3.10")
    assert f"{MIRROR}/k8s/pause:3.10" in control.status()["fetched"]
    image = f"123456789012.dkr.ecr.{REGION}.amazonaws.com/team/busybox:1"
    assert "no basic auth credentials" in attempt(node.id, f"ctr content fetch {image}").stderr
    on(node.id, f'ctr content fetch --user "AWS:$(aws ecr get-login-password --region {REGION})" {image}')


def test_a_public_bucket_is_read_with_the_systems_trust(aws, node):
    s3 = aws.client("s3")
    s3.create_bucket(Bucket="issuer", CreateBucketConfiguration={"LocationConstraint": REGION})
    s3.put_object(Bucket="issuer", Key=".well-known/openid-configuration", Body=b"{}")
    url = f"https://issuer.s3.{REGION}.amazonaws.com/.well-known/openid-configuration"
    assert status_of(node, url) == "403"
    s3.delete_public_access_block(Bucket="issuer")
    readable = allow("s3:GetObject", "arn:aws:s3:::issuer/*", Principal="*")
    s3.put_bucket_policy(Bucket="issuer", Policy=document(readable))
    assert on(node.id, f"curl -sSf -m 20 {url}") == "{}"


def test_admin_logs_in_with_the_key_and_port_22_opens_by_group_and_balancer(aws, node):
    encoding = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    private = base64.b64encode(KEY.private_bytes(*encoding)).decode()
    on(node.id, f"umask 077; echo {private} | base64 -d > /root/key")
    ssh = "ssh -i /root/key -o BatchMode=yes -o StrictHostKeyChecking=accept-new admin@localhost"
    assert on(node.id, f"{ssh} 'whoami; sudo whoami'").split() == ["admin", "root"]

    greeting = f"timeout 3 bash -c 'head -c 7 < /dev/tcp/{node.interface.address}/22'"
    assert as_operator(greeting).stdout == ""
    (group,) = node.interface.security_groups
    aws.ec2.authorize_security_group_ingress(
        GroupId=group, IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp="10.7.0.0/16"
    )
    wait_until(lambda: as_operator(greeting).stdout == "SSH-2.0", "port 22 to open", 30)

    elb = aws.client("elbv2")
    (balancer,) = elb.create_load_balancer(Name="ssh", Type="network", Subnets=[SUBNET])["LoadBalancers"]
    targets = elb.create_target_group(Name="ssh", Protocol="TCP", Port=22, VpcId=VPC, TargetType="ip")
    arn = {"TargetGroupArn": targets["TargetGroups"][0]["TargetGroupArn"]}
    elb.register_targets(**arn, Targets=[{"Id": node.interface.address, "Port": 22}])
    forward = [{"Type": "forward", **arn}]
    elb.create_listener(
        LoadBalancerArn=balancer["LoadBalancerArn"], Protocol="TCP", Port=22, DefaultActions=forward
    )
    public = greeting.replace(
        node.interface.address, control.world().load_balancers[0].interfaces[0].public_address
    )
    wait_until(lambda: as_operator(public).stdout == "SSH-2.0", "the public balancer to answer", 60)


def test_pods_that_lack_their_images_are_listed_while_they_exist(node):
    complaint = '"Error syncing pod, skipping" err="ImagePullBackOff" pod="kube-system/{0}" podUID="u-{0}"'
    on(node.id, "mkdir -p /var/log/pods/kube-system_csi_u-csi")
    for pod in ("csi", "deleted"):
        on(node.id, f"echo '{complaint.format(pod)}' | systemd-cat -t kubelet; journalctl --sync")
    wait_until(lambda: bool(control.status()["pods_without_images"]), "the pod to be listed", 30)
    assert control.status()["pods_without_images"] == ["kube-system/csi"]


def test_metadata_keeps_connections_and_announces_an_interruption(node):
    state = f"{METADATA}/autoscaling/target-lifecycle-state"
    twice = f'{READ} -w " %{{num_connects}} " {state} {state}'
    assert on(node.id, twice) == "InService 1 InService 0"
    assert attempt(node.id, f"{READ} {METADATA}/spot/instance-action").returncode == 22
    control.fault("interrupt", node.id)
    assert json.loads(on(node.id, f"{READ} {METADATA}/spot/instance-action"))["action"] == "terminate"
