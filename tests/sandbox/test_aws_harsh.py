"""What `--harsh` deals out, and that a seed repeats it."""

import pytest
from botocore.exceptions import ClientError

from keelson_sandbox.aws import harsh
from tests.agent.fakes import Clock
from tests.sandbox.aws_rig import refused, serving

SHARES = ("THROTTLED", "THROTTLED_BY_S3", "REPLY_LOST", "STALE")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def shares(monkeypatch):
    def only(**given):
        for name in SHARES:
            monkeypatch.setattr(harsh, name, given.get(name, 0))

    only()
    return only


@pytest.fixture
def aws(shares, clock):
    with serving(harsh.Harsh(1, clock.monotonic)) as served:
        yield served


def subnets(aws):
    return len(aws.ec2.describe_subnets(Filters=[{"Name": "vpc-id", "Values": [aws.vpc]}])["Subnets"])


def test_each_service_throttles_with_its_own_error_and_changes_nothing(aws, shares):
    shares(THROTTLED=1, THROTTLED_BY_S3=1)
    for code, call in (
        ("RequestLimitExceeded", aws.subnet),
        ("Throttling", aws.autoscaling.describe_auto_scaling_groups),
        ("SlowDown", aws.client("s3").list_buckets),
        ("ThrottlingException", aws.client("kms").list_keys),
    ):
        with refused(code):
            call()
    shares()
    assert (subnets(aws), aws.account.hardships()) == (0, ["4 throttled calls"])


def test_a_seed_strikes_the_same_calls_whatever_else_is_called(shares):
    def struck(seed, others):
        shares()
        with serving(harsh.Harsh(seed)) as aws:
            shares(THROTTLED=0.5)
            fates = []
            for call in [aws.ec2.describe_key_pairs, *[aws.ec2.describe_addresses] * others] * 12:
                try:
                    fates.append(bool(call()))
                except ClientError:
                    fates.append(False)
            return fates[:: others + 1]

    assert struck(1, 0) == struck(1, 1) != struck(2, 0)


def test_a_retry_after_a_lost_reply_makes_the_change_again_unless_it_has_a_token(aws, shares):
    aws.ec2 = aws.client("ec2", retries={"total_max_attempts": 2, "mode": "standard"})
    shares(REPLY_LOST=1)
    with refused("InvalidSubnet.Conflict"):
        aws.subnet()
    volume = aws.volume()
    assert [found["VolumeId"] for found in aws.ec2.describe_volumes()["Volumes"]] == [volume]
    assert (subnets(aws), aws.account.hardships()) == (1, ["2 lost replies"])


def test_the_provider_loses_no_reply_that_it_could_not_ask_for_again(aws, shares):
    aws.ec2 = aws.client("ec2", user_agent="aws-sdk-go-v2/1.41")
    shares(REPLY_LOST=1)
    aws.subnet()
    with refused("InternalError"):
        aws.volume()


def test_a_stale_read_is_seconds_old_at_most(aws, shares, clock):
    shares(STALE=1)
    assert subnets(aws) == 0
    aws.subnet()
    clock.sleep(harsh.STALE_SECONDS)
    assert subnets(aws) == 0
    clock.sleep(1)
    assert subnets(aws) == 1


def test_a_machine_that_ends_holds_its_interface_and_then_its_volume_for_a_while(aws, clock, monkeypatch):
    monkeypatch.setattr(harsh, "SHUTDOWN_SECONDS", (9, 9))
    monkeypatch.setattr(harsh, "DETACH_SECONDS", (5, 5))
    interface, volume = aws.interface(aws.subnet())["NetworkInterfaceId"], aws.volume()
    data = aws.machine(NetworkInterfaces=[{"DeviceIndex": 0, "NetworkInterfaceId": interface}])
    aws.group("one", data, AvailabilityZones=["eu-west-1a"])
    [first] = aws.settle().instances
    aws.ec2.attach_volume(VolumeId=volume, InstanceId=first.id, Device="/dev/xvdf")
    aws.account.terminate(first.id)
    assert not aws.settle().instances
    clock.sleep(9)
    [second] = [*aws.settle().instances, *aws.settle().instances][-1:]
    with refused("VolumeInUse"):
        aws.ec2.attach_volume(VolumeId=volume, InstanceId=second.id, Device="/dev/xvdf")
    clock.sleep(5)
    aws.ec2.attach_volume(VolumeId=volume, InstanceId=second.id, Device="/dev/xvdf")
