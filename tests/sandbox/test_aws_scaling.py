"""Lifecycle hooks, mixed-instances policies and spot interruptions."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from keelson_sandbox.errors import SandboxError
from tests.sandbox.aws_rig import allow, refused, serving

GROUP = {"AutoScalingGroupName": "nodes"}
HOOK = GROUP | {"LifecycleHookName": "drain"}
TEMPLATE = {"LaunchTemplateName": "nodes", "Version": "$Default"}


@pytest.fixture
def aws():
    with serving() as served:
        groups = "arn:aws:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName"
        profile = served.profile("node", allow("autoscaling:CompleteLifecycleAction", f"{groups}/nodes"))
        data = served.machine(IamInstanceProfile=profile)
        served.group(
            "nodes", data, MinSize=0, MaxSize=4, DesiredCapacity=1, VPCZoneIdentifier=served.subnet()
        )
        served.settle()
        yield served


def group(aws):
    return aws.autoscaling.describe_auto_scaling_groups()["AutoScalingGroups"][0]


def states(aws):
    return {member["InstanceId"]: member["LifecycleState"] for member in group(aws)["Instances"]}


def later(aws, seconds):
    aws.account.tick(datetime.now(UTC) + timedelta(seconds=seconds))
    return {instance.id: instance for instance in aws.settle().instances}


def add_hook(aws):
    transition = "autoscaling:EC2_INSTANCE_TERMINATING"
    aws.autoscaling.put_lifecycle_hook(**HOOK, LifecycleTransition=transition, HeartbeatTimeout=300)
    (instance,) = states(aws)
    return instance


def mix(aws, desired, **distribution):
    overrides = [{"InstanceType": name} for name in ("m5.large", "c5.xlarge")]
    policy = {
        "LaunchTemplate": {"LaunchTemplateSpecification": TEMPLATE, "Overrides": overrides},
        "InstancesDistribution": {"SpotAllocationStrategy": "price-capacity-optimized", **distribution},
    }
    aws.autoscaling.update_auto_scaling_group(**GROUP, MixedInstancesPolicy=policy, DesiredCapacity=desired)
    return aws.settle().instances


def test_a_hook_keeps_an_instance_running_beside_its_replacement_until_it_answers(aws):
    old = add_hook(aws)
    own = aws.client("autoscaling", aws.keys_of(old))
    with refused("ValidationError", "No active Lifecycle Action"):
        own.complete_lifecycle_action(**HOOK, InstanceId=old, LifecycleActionResult="CONTINUE")
    aws.autoscaling.terminate_instance_in_auto_scaling_group(
        InstanceId=old, ShouldDecrementDesiredCapacity=False
    )
    running = later(aws, 0)
    (new,) = running.keys() - {old}
    assert states(aws) == {old: "Terminating:Wait", new: "InService"}
    assert [running[each].target_lifecycle_state for each in (old, new)] == ["Terminated", "InService"]
    with refused("AccessDenied"):
        own.record_lifecycle_action_heartbeat(**HOOK, InstanceId=old)
    aws.autoscaling.record_lifecycle_action_heartbeat(**HOOK, InstanceId=old)
    own.complete_lifecycle_action(**HOOK, InstanceId=old, LifecycleActionResult="CONTINUE")
    assert later(aws, 0).keys() == states(aws).keys() == {new}


@pytest.mark.parametrize(
    "release",
    [
        lambda aws: later(aws, 301),
        lambda aws: aws.autoscaling.delete_lifecycle_hook(**HOOK),
        lambda aws: aws.autoscaling.delete_auto_scaling_group(**GROUP, ForceDelete=True),
    ],
    ids=["timeout", "hook deleted", "group deleted"],
)
def test_a_scale_in_waits_until_the_hook_lets_go(aws, release):
    instance = add_hook(aws)
    aws.autoscaling.set_desired_capacity(**GROUP, DesiredCapacity=0)
    aws.settle()
    assert later(aws, 200).keys() == {instance}
    release(aws)
    assert later(aws, 0) == {}


def test_a_lost_instance_is_replaced_at_once_and_listed_until_the_hook_times_out(aws):
    lost = add_hook(aws)
    aws.account.terminate(lost)
    (new,) = later(aws, 0)
    assert states(aws) == {lost: "Terminating:Wait", new: "InService"}
    later(aws, 301)
    assert states(aws) == {new: "InService"}


def test_a_group_switches_to_a_mixed_policy_and_back(aws):
    mix(aws, 4, OnDemandBaseCapacity=1, OnDemandPercentageAboveBaseCapacity=25)
    found = [each["Instances"][0] for each in aws.ec2.describe_instances()["Reservations"]]
    assert Counter((each["InstanceType"], each.get("InstanceLifecycle")) for each in found) == {
        ("m6i.large", None): 1,
        ("m5.large", None): 1,
        ("m5.large", "spot"): 1,
        ("c5.xlarge", "spot"): 1,
    }
    aws.autoscaling.update_auto_scaling_group(**GROUP, MaxSize=5)
    assert {"LaunchTemplate", "MixedInstancesPolicy"} & group(aws).keys() == {"MixedInstancesPolicy"}
    aws.autoscaling.update_auto_scaling_group(**GROUP, LaunchTemplate=TEMPLATE)
    assert {"LaunchTemplate", "MixedInstancesPolicy"} & group(aws).keys() == {"LaunchTemplate"}


def test_every_override_must_suit_the_image(aws):
    template = {"LaunchTemplateSpecification": TEMPLATE, "Overrides": [{"InstanceType": "m6g.large"}]}
    with refused("ValidationError", "architecture"):
        aws.autoscaling.update_auto_scaling_group(**GROUP, MixedInstancesPolicy={"LaunchTemplate": template})


def test_only_a_spot_instance_is_interrupted_and_it_has_two_minutes(aws):
    on_demand, spot = mix(aws, 2, OnDemandPercentageAboveBaseCapacity=0)
    with pytest.raises(SandboxError, match="on-demand"):
        aws.account.interrupt(on_demand.id)
    aws.account.interrupt(spot.id)
    assert later(aws, 60)[spot.id].interrupted_at
    running = later(aws, 121)
    assert spot.id not in running
    assert len(running) == 2
