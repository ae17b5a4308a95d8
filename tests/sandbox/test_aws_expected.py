"""What a stack brings along: its network, images, keys, policies, registries and public buckets."""

import pytest
from werkzeug.test import Client

from keelson_sandbox.aws.refusal import Refusal
from tests.sandbox.aws_rig import REGION, allow, document, refused, serving

VPC, SUBNET, GROUP = "vpc-0123456789abcdef0", "subnet-0123456789abcdef0", "sg-0123456789abcdef0"
KEY = f"arn:aws:kms:{REGION}:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab"
REGISTRY = f"123456789012.dkr.ecr.{REGION}.amazonaws.com"


@pytest.fixture
def aws():
    with serving() as served:
        yield served


def filters(**named):
    return [{"Name": name.replace("_", "-"), "Values": [value]} for name, value in named.items()]


def bucket(aws):
    s3 = aws.client("s3")
    s3.create_bucket(Bucket="data", CreateBucketConfiguration={"LocationConstraint": REGION})
    return s3


def node_keys(aws, *statements):
    return aws.keys_of(aws.instance(aws.subnet(), IamInstanceProfile=aws.profile("node", *statements)))


def test_a_network_that_is_named_is_made_up_with_both_ways_out(aws):
    before = aws.account.inventory()
    aws.ec2.describe_vpcs(VpcIds=[VPC], Filters=filters(cidr="10.7.0.0/16"))
    aws.ec2.describe_subnets(SubnetIds=[SUBNET], Filters=filters(vpc_id=VPC, availabilityZone=f"{REGION}b"))
    assert aws.account.inventory() == before
    aws.instance(SUBNET, SecurityGroupIds=[GROUP], KeyName="ops")
    world = aws.settle()
    (subnet,), (instance,) = world.subnets, world.instances
    assert (subnet.cidr, subnet.zone, subnet.default_route) == ("10.7.240.0/20", f"{REGION}b", "internet")
    assert subnet.nat_address
    assert instance.interface.security_groups == (GROUP,)
    assert instance.public_key.startswith("ssh-ed25519 ")
    for name in (VPC, SUBNET, GROUP, "key pair ops"):
        assert name in str(aws.account.made_up())


def test_nothing_is_made_up_that_was_deleted_or_is_missing_from_a_real_vpc(aws):
    subnet, group = aws.subnet(), aws.security_group("gone")
    aws.ec2.delete_security_group(GroupId=group)
    with refused("InvalidGroup.NotFound"):
        aws.interface(subnet, Groups=[group])
    with refused("InvalidSubnetID.NotFound"):
        wanted = filters(vpc_id=aws.vpc, availabilityZone=f"{REGION}a")
        aws.ec2.describe_subnets(SubnetIds=[SUBNET], Filters=wanted)
    assert aws.account.made_up() == []


def test_a_root_volume_has_its_speed_and_key_and_can_be_tagged(aws):
    disk = {"VolumeSize": 20, "VolumeType": "gp3", "Iops": 4000, "Encrypted": True, "KmsKeyId": KEY}
    subnet = aws.subnet()

    def launch(throughput):
        mapping = {"DeviceName": "/dev/xvda", "Ebs": disk | {"Throughput": throughput}}
        return aws.instance(subnet, BlockDeviceMappings=[mapping])

    with refused("InvalidParameterValue", "to 1000, not 1001"):
        launch(1001)
    instance = launch(250)
    (volume,) = aws.ec2.describe_volumes()["Volumes"]
    assert (volume["Iops"], volume["Throughput"], volume["KmsKeyId"]) == (4000, 250, KEY)
    both = [instance, volume["VolumeId"]]
    aws.ec2.create_tags(Resources=both, Tags=[{"Key": "a", "Value": "1"}, {"Key": "b", "Value": ""}])
    aws.ec2.delete_tags(Resources=both, Tags=[{"Key": "a"}])
    tags = aws.ec2.describe_tags()["Tags"]
    assert {(tag["ResourceId"], tag["Key"]) for tag in tags} == {(each, "b") for each in both}


def test_a_boundary_limits_what_attached_policies_grant(aws):
    iam, ec2 = aws.client("iam"), aws.client("ec2", node_keys(aws))
    iam.attach_role_policy(RoleName="node", PolicyArn="arn:aws:iam::111122223333:policy/team/extra")
    with refused("UnauthorizedOperation", "no policy allows"):
        ec2.describe_vpcs()
    iam.attach_role_policy(RoleName="node", PolicyArn="arn:aws:iam::aws:policy/AmazonEC2ReadOnlyAccess")
    iam.put_role_permissions_boundary(
        RoleName="node", PermissionsBoundary="arn:aws:iam::111122223333:policy/b"
    )
    ec2.describe_vpcs()
    narrow = iam.create_policy(PolicyName="narrow", PolicyDocument=document(allow("ec2:DescribeSubnets")))
    iam.put_role_permissions_boundary(RoleName="node", PermissionsBoundary=narrow["Policy"]["Arn"])
    ec2.describe_subnets()
    with refused("UnauthorizedOperation", "no permissions boundary allows"):
        ec2.describe_vpcs()
    with refused("NoSuchEntity"):
        iam.attach_role_policy(RoleName="node", PolicyArn="arn:aws:iam::aws:policy/Misspelt")


def test_objects_under_a_customers_key_need_rights_to_the_key(aws):
    s3 = bucket(aws)
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": KEY}}
    s3.put_bucket_encryption(Bucket="data", ServerSideEncryptionConfiguration={"Rules": [rule]})
    s3.put_object(Bucket="data", Key="a", Body=b"text")
    through_s3 = {"StringEquals": {"kms:ViaService": f"s3.{REGION}.amazonaws.com"}}
    node = aws.client("s3", node_keys(aws, allow("s3:*"), allow("kms:Decrypt", KEY, Condition=through_s3)))
    assert node.get_object(Bucket="data", Key="a")["Body"].read() == b"text"
    with refused("AccessDenied", "kms:GenerateDataKey"):
        node.put_object(Bucket="data", Key="b", Body=b"")
    aws.client("iam").put_role_policy(
        RoleName="node", PolicyName="node", PolicyDocument=document(allow("s3:*"))
    )
    with refused("AccessDenied", "kms:Decrypt"):
        node.get_object(Bucket="data", Key="a")


def test_anyone_reads_what_the_policy_and_the_block_both_allow(aws):
    s3 = bucket(aws)
    for key in ("open/keys", "closed"):
        s3.put_object(Bucket="data", Key=key, Body=b"text")

    def fetch(key, method="GET"):
        return Client(aws.account.app).open(key, f"https://data.s3.{REGION}.amazonaws.com", method=method)

    def block(**settings):
        s3.put_public_access_block(Bucket="data", PublicAccessBlockConfiguration=settings)

    policy = document(allow("s3:GetObject", "arn:aws:s3:::data/open/*", Principal="*"))
    assert fetch("/open/keys").status_code == 403
    with refused("AccessDenied", "BlockPublicPolicy"):
        s3.put_bucket_policy(Bucket="data", Policy=policy)
    block(BlockPublicAcls=True)
    s3.put_bucket_policy(Bucket="data", Policy=policy)
    assert fetch("/open/keys").data == b"text"
    assert {fetch(key).status_code for key in ("/closed", "/open/absent", "/")} == {403}
    assert fetch("/open/keys", "DELETE").status_code == 403
    block(RestrictPublicBuckets=True)
    assert fetch("/open/keys").status_code == 403


def test_a_registry_token_carries_its_callers_rights(aws):
    pulls = allow("ecr:BatchGetImage", "arn:aws:ecr:*:*:repository/team/*")
    ecr = aws.client("ecr", node_keys(aws, allow("ecr:GetAuthorizationToken"), pulls))
    token = "Basic " + ecr.get_authorization_token()["authorizationData"][0]["authorizationToken"]
    aws.account.authorize_pull(REGISTRY, "/v2/team/busybox/manifests/1", token)
    for host, path, given, code in (
        (REGISTRY, "/v2/other/busybox/manifests/1", token, "DENIED"),
        (REGISTRY, "/v2/team/busybox/blobs/sha256:0", token, "DENIED"),
        (REGISTRY, "/v2/", "", "UNAUTHORIZED"),
        (REGISTRY.replace(REGION, "us-east-1"), "/v2/", token, "UNAUTHORIZED"),
    ):
        with pytest.raises(Refusal, match=code):
            aws.account.authorize_pull(host, path, given)
    aws.client("iam").delete_role_policy(RoleName="node", PolicyName="node")
    with refused("AccessDeniedException"):
        ecr.get_authorization_token()
