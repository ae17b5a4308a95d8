"""Who may do what, and S3 as the machines' clients use it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore import UNSIGNED
from werkzeug.test import Client

from keelson_sandbox.aws.policy import Need, Unsupported, judge
from pulumi_keelson.render import policies
from pulumi_keelson.spec.topology import Role, groups
from tests.render.specs import NAMES, spec_of
from tests.sandbox.aws_rig import OPERATOR, REGION, allow, document, refused, serving, tagged

BUCKET = "arn:aws:s3:::state"


@pytest.fixture
def aws():
    with serving() as served:
        yield served


@pytest.fixture
def s3(aws):
    client = aws.client("s3")
    configuration = {"LocationConstraint": REGION, "Tags": [{"Key": "team", "Value": "web"}]}
    client.create_bucket(Bucket="state", CreateBucketConfiguration=configuration)
    for key in ("public/ca", "secret/key"):
        client.put_object(Bucket="state", Key=key, Body=key.encode())
    return client


def node_client(aws, service, *statements):
    instance = aws.instance(aws.subnet(), IamInstanceProfile=aws.profile("node", *statements))
    return aws.client(service, aws.keys_of(instance))


def by_real_name(aws, method, path, keys=OPERATOR, headers=None, host="state.s3", **rest):
    """A request as a machine makes it. It goes to the application, not to the network."""
    signed = {"Authorization": f"AWS4-HMAC-SHA256 Credential={keys[0]}/20250101/{REGION}/s3/aws4_request"}
    signed |= {"X-Amz-Security-Token": keys[2]} if keys[2] else {}
    url = f"https://{host}.{REGION}.amazonaws.com"
    return Client(aws.account.app).open(path, url, method=method, headers=signed | (headers or {}), **rest)


@pytest.mark.parametrize(
    ("service", "operation", "unknown", "forbidden"),
    [
        ("s3", "list_buckets", "InvalidAccessKeyId", "AccessDenied"),
        ("ec2", "describe_vpcs", "AuthFailure", "UnauthorizedOperation"),
        ("iam", "list_roles", "InvalidClientTokenId", "AccessDenied"),
        ("route53", "list_hosted_zones", "InvalidClientTokenId", "AccessDenied"),
        ("acm", "list_certificates", "UnrecognizedClientException", "AccessDeniedException"),
    ],
)
def test_each_protocol_refuses_in_its_own_words(aws, service, operation, unknown, forbidden):
    getattr(aws.client(service), operation)()
    with refused(unknown):
        getattr(aws.client(service, ("UNKNOWN", "unknown", None)), operation)()
    with refused(forbidden, "assumed-role/node/i-"):
        getattr(node_client(aws, service), operation)()


def test_an_unsigned_request_is_refused(aws, s3):
    s3.get_object(Bucket="state", Key="public/ca")
    with refused("AccessDenied"):
        aws.client("s3", signature_version=UNSIGNED).get_object(Bucket="state", Key="public/ca")
    answer = Client(aws.account.app).post(
        "/", "https://sts.amazonaws.com", data={"Action": "GetCallerIdentity"}
    )
    assert (answer.status_code, b"<Code>MissingAuthenticationToken<" in answer.data) == (403, True)


def test_credentials_end_with_the_instance(aws):
    sts = node_client(aws, "sts")
    (instance,) = aws.account.world().instances
    role_id = aws.client("iam").get_role(RoleName="node")["Role"]["RoleId"]
    assert sts.get_caller_identity()["UserId"] == f"{role_id}:{instance.id}"
    aws.account.terminate(instance.id)
    with refused("InvalidClientTokenId"):
        sts.get_caller_identity()


def test_a_node_writes_only_under_its_own_user_id(aws, s3):
    own = BUCKET + "/nodes/${aws:userid}/*"
    node = node_client(aws, "s3", allow(["s3:PutObject", "s3:DeleteObject"], own))
    keys = aws.keys_of(aws.account.world().instances[0].id)
    key = f"nodes/{aws.client('sts', keys).get_caller_identity()['UserId']}/status"
    node.put_object(Bucket="state", Key=key, Body=b"up")
    upload = node.create_multipart_upload(Bucket="state", Key=key)["UploadId"]
    node.upload_part(Bucket="state", Key=key, UploadId=upload, PartNumber=1, Body=b"up")
    with refused("AccessDenied", "s3:AbortMultipartUpload"):
        node.abort_multipart_upload(Bucket="state", Key=key, UploadId=upload)
    with refused("AccessDenied"):
        node.put_object(Bucket="state", Key="nodes/other/status", Body=b"up")
    with refused("AccessDenied", "s3:GetObject"):
        node.copy_object(Bucket="state", Key=key, CopySource="state/secret/key")
    result = node.delete_objects(Bucket="state", Delete={"Objects": [{"Key": key}, {"Key": "secret/key"}]})
    assert (result["Deleted"], result["Errors"][0]["Key"]) == ([{"Key": key}], "secret/key")
    assert s3.list_objects_v2(Bucket="state")["KeyCount"] == 2


def test_only_a_grant_to_list_the_whole_bucket_reveals_that_a_key_is_missing(aws, s3):
    some = allow("s3:ListBucket", BUCKET, Condition={"StringLike": {"s3:prefix": "public/*"}})
    node = node_client(aws, "s3", allow("s3:GetObject", f"{BUCKET}/public/*"), some)
    assert node.head_object(Bucket="state", Key="public/ca")["ContentLength"] == 9
    assert node.list_objects_v2(Bucket="state", Prefix="public/")["KeyCount"] == 1
    with refused("403"):
        node.head_object(Bucket="state", Key="secret/key")
    with refused("AccessDenied"):
        node.list_objects_v2(Bucket="state")
    with refused("AccessDenied", "s3:ListBucket"):
        node.get_object(Bucket="state", Key="public/missing")
    iam = aws.client("iam")
    policy = iam.create_policy(PolicyName="list", PolicyDocument=document(allow("s3:ListBucket", BUCKET)))
    iam.attach_role_policy(RoleName="node", PolicyArn=policy["Policy"]["Arn"])
    with refused("NoSuchKey"):
        node.get_object(Bucket="state", Key="public/missing")


def test_a_bucket_policy_can_insist_on_tls(aws, s3):
    node = node_client(aws, "s3")
    aws.client("iam").attach_role_policy(
        RoleName="node", PolicyArn="arn:aws:iam::aws:policy/AmazonS3FullAccess"
    )
    node.get_object(Bucket="state", Key="public/ca")
    condition = {"Bool": {"aws:SecureTransport": "false"}}
    deny = allow("s3:*", [BUCKET, f"{BUCKET}/*"], Effect="Deny", Principal="*", Condition=condition)
    s3.put_bucket_policy(Bucket="state", Policy=document(deny))
    with refused("AccessDenied", "explicit deny"):
        node.get_object(Bucket="state", Key="public/ca")
    keys = aws.keys_of(aws.account.world().instances[0].id)
    assert by_real_name(aws, "GET", "/public/ca", keys).data == b"public/ca"
    s3.get_object(Bucket="state", Key="public/ca")


def test_attaching_is_judged_on_the_volume_and_on_the_instance(aws):
    ours = {"StringEquals": {"aws:ResourceTag/cluster": "shop"}}
    ec2 = node_client(aws, "ec2", allow("ec2:AttachVolume", "arn:aws:ec2:*:*:*/*", Condition=ours))
    instance, volume = (
        aws.account.world().instances[0].id,
        aws.volume(TagSpecifications=tagged("volume", cluster="shop")),
    )
    with refused("UnauthorizedOperation", f"resource: .*instance/{instance}"):
        ec2.attach_volume(VolumeId=volume, InstanceId=instance, Device="/dev/sdf")
    aws.ec2.create_tags(Resources=[instance], Tags=[{"Key": "cluster", "Value": "shop"}])
    with refused("UnauthorizedOperation", "resource: .*volume/"):
        ec2.attach_volume(VolumeId=aws.volume(), InstanceId=instance, Device="/dev/sdf")
    ec2.attach_volume(VolumeId=volume, InstanceId=instance, Device="/dev/sdf")


def test_what_cannot_be_judged_is_refused_and_logged(aws, caplog):
    odd = allow("ec2:DescribeVpcs", Condition={"StringNotEquals": {"aws:SourceVpce": "vpce-1"}})
    ec2 = node_client(aws, "ec2", odd, allow("ec2:DescribeVolumes"))
    ec2.describe_volumes()
    with refused("UnauthorizedOperation", "can't judge the condition key aws:SourceVpce"):
        ec2.describe_vpcs()
    assert "aws:SourceVpce" in caplog.text


def test_inline_policies_share_one_size_limit(aws):
    aws.profile("node")
    iam, large = aws.client("iam"), document(allow("s3:GetObject", f"{BUCKET}/{'x' * 6000}"))
    for _ in range(2):
        iam.put_role_policy(RoleName="node", PolicyName="first", PolicyDocument=large)
    with refused("LimitExceeded"):
        iam.put_role_policy(RoleName="node", PolicyName="second", PolicyDocument=large)


def verdict(statement):
    context = {"s3:prefix": "a/b", "aws:userid": "role:*", "aws:principalarn": "arn:aws:iam::1:role/node"}
    return judge(Need("s3:GetObject", f"{BUCKET}/role:other", context), [{"Statement": statement}])


@pytest.mark.parametrize(
    ("operator", "key", "holds", "fails"),
    [
        ("StringEquals", "S3:Prefix", ["x", "a/b"], "a/*"),
        ("StringNotEquals", "s3:prefix", "x", ["x", "a/b"]),
        ("StringEqualsIgnoreCase", "s3:prefix", "A/B", "a"),
        ("StringLike", "s3:prefix", "?/*", "A/*"),
        ("StringLikeIfExists", "s3:prefix", "a*", "b*"),
        ("ArnLike", "aws:PrincipalArn", "arn:aws:iam::*:role/n*", "arn:*:role/node"),
        ("Null", "s3:delimiter", "true", "false"),
    ],
)
def test_conditions(operator, key, holds, fails):
    assert verdict(allow("s3:*", Condition={operator: {key: holds}})) == "allow"
    assert verdict(allow("s3:*", Condition={operator: {key: fails}})) == "implicit deny"


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (allow("S3:get*"), "allow"),
        (allow("s3:*", Condition={"StringEquals": {"s3:delimiter": "/"}}), "implicit deny"),
        (allow("s3:*", Condition={"StringEqualsIfExists": {"s3:delimiter": "/"}}), "allow"),
        (allow("s3:*", Condition={"StringNotLike": {"s3:delimiter": "*"}}), "allow"),
        (allow("s3:*", BUCKET + "/${aws:userid}"), "implicit deny"),
        ({"Effect": "Allow", "NotAction": "ec2:*", "Resource": "*"}, "allow"),
        ({"Effect": "Allow", "NotAction": "s3:*", "Resource": "*"}, "implicit deny"),
        ([allow("*"), {"Effect": "Deny", "Action": "*", "NotResource": f"{BUCKET}/x"}], "explicit deny"),
        ([allow("*"), {"Effect": "Deny", "Action": "*", "NotResource": f"{BUCKET}/*"}], "allow"),
    ],
)
def test_statements(statement, expected):
    assert verdict(statement) == expected


def test_an_unknown_operator_is_not_guessed_at():
    with pytest.raises(Unsupported, match="NumericLessThan"):
        verdict(allow("s3:*", Condition={"NumericLessThan": {"s3:max-keys": "9"}}))


def test_conditional_requests_and_creation_tags(s3):
    lock = {"Bucket": "state", "Key": "lock"}
    etag = s3.put_object(**lock, Body=b"1", IfNoneMatch="*")["ETag"]
    with refused("PreconditionFailed"):
        s3.put_object(**lock, Body=b"2", IfNoneMatch="*")
    with refused("304"):
        s3.get_object(**lock, IfNoneMatch=etag)
    s3.put_object(**lock, Body=b"2", IfMatch=etag)
    with refused("PreconditionFailed"):
        s3.put_object(**lock, Body=b"3", IfMatch=etag)
    assert s3.get_object(**lock, IfNoneMatch=etag)["Body"].read() == b"2"
    assert s3.get_bucket_tagging(Bucket="state")["TagSet"] == [{"Key": "team", "Value": "web"}]


def test_a_chunked_upload_keeps_its_trailing_checksum(aws, s3):
    headers = {
        "Content-Encoding": "aws-chunked",
        "X-Amz-Content-SHA256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
        "X-Amz-Sdk-Checksum-Algorithm": "CRC64NVME",
        "X-Amz-Trailer": "x-amz-checksum-crc64nvme",
    }
    body = b"5\r\n12345\r\n4\r\n6789\r\n0\r\nx-amz-checksum-crc64nvme:rosUhgp5mIg=\r\n\r\n"
    assert by_real_name(aws, "PUT", "/a%3Ab%20c", headers=headers, data=body).status_code == 200
    read = by_real_name(aws, "GET", "/a%3Ab%20c", headers={"X-Amz-Checksum-Mode": "ENABLED"})
    assert (read.data, read.headers["x-amz-checksum-crc64nvme"]) == (b"123456789", "rosUhgp5mIg=")
    assert b"<Key>a:b c</Key>" in by_real_name(aws, "GET", "/?list-type=2").data


def test_a_large_file_goes_up_in_parts_and_comes_back_in_ranges(s3, tmp_path):
    content = bytes(range(256)) * 40_000
    (tmp_path / "up").write_bytes(content)
    s3.upload_file(tmp_path / "up", "state", "backup")
    s3.download_file("state", "backup", tmp_path / "down")
    assert (tmp_path / "down").read_bytes() == content
    assert s3.get_object(Bucket="state", Key="backup")["Body"].read() == content


def test_of_rival_writers_one_wins(aws, s3):
    def claim(_):
        return by_real_name(aws, "PUT", "/lock", headers={"If-None-Match": "*"}, data=b"mine").status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(claim, range(16))) == [200] + [412] * 15


def test_lifecycle_rules_come_back_as_written(s3):
    abort = {"DaysAfterInitiation": 1}
    rules = [{"ID": "tidy", "Status": "Enabled", "Filter": {}, "AbortIncompleteMultipartUpload": abort}]
    s3.put_bucket_lifecycle_configuration(Bucket="state", LifecycleConfiguration={"Rules": rules})
    read = s3.get_bucket_lifecycle_configuration(Bucket="state")
    assert (read["Rules"], read["TransitionDefaultMinimumObjectSize"]) == (rules, "all_storage_classes_128K")
    s3.delete_bucket_lifecycle(Bucket="state")
    with refused("NoSuchLifecycleConfiguration"):
        s3.get_bucket_lifecycle_configuration(Bucket="state")


def test_s3_control_reads_the_tags_of_a_bucket(aws, s3):
    answer = by_real_name(
        aws, "GET", f"/v20180820/tags/{BUCKET}", host="1.s3-control", headers={"X-Amz-Account-Id": "1"}
    )
    assert b"<Key>team</Key>" in answer.data


def test_the_machines_own_policies_can_be_judged():
    key = "arn:aws:kms:eu-west-1:123456789012:key/11111111-2222-3333-4444-555555555555"
    spec = spec_of(security={"kmsKeyArn": key}, repair={"enabled": True}, nodeGroups={"web": {}})
    documents = [policies.role_policy(spec, group, NAMES) for group in groups(spec)]
    documents.append(policies.etcd_policy("main", Role.MASTER, NAMES, "backups", key))
    conditional = [one for policy in documents for one in policy["Statement"] if "Condition" in one]
    verdicts = {
        judge(Need(one["Action"][0], one["Resource"][0]), [{"Statement": one}]) for one in conditional
    }
    assert verdicts == {"implicit deny"}
