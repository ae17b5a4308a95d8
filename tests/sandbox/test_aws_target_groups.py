"""Target groups of instances, alone and attached to an auto-scaling group."""

import pytest

from tests.sandbox.aws_rig import refused, serving

NODE_PORT = 30080


@pytest.fixture
def aws():
    with serving() as served:
        served.elb = served.client("elbv2")
        served.near, served.far = served.subnet(), served.subnet("10.0.1.0/24", "b")
        yield served


def target_group(aws, name="web", **settings):
    settings = {"Protocol": "TCP", "Port": NODE_PORT, "VpcId": aws.vpc} | settings
    return aws.elb.create_target_group(Name=name, **settings)["TargetGroups"][0]["TargetGroupArn"]


def listen(aws, targets):
    """Forward to the target group from a load balancer that is in the near zone only."""
    created = aws.elb.create_load_balancer(Name="web", Type="network", Scheme="internal", Subnets=[aws.near])
    forward = {"Type": "forward", "TargetGroupArn": targets}
    arn = created["LoadBalancers"][0]["LoadBalancerArn"]
    aws.elb.create_listener(LoadBalancerArn=arn, Protocol="TCP", Port=80, DefaultActions=[forward])


def health(aws, targets, **request):
    found = aws.elb.describe_target_health(TargetGroupArn=targets, **request)["TargetHealthDescriptions"]
    return {
        (each["Target"]["Id"], each["Target"]["Port"]): each["TargetHealth"].get("Reason", "healthy")
        for each in found
    }


def registered(aws, targets):
    return {target for target, _ in health(aws, targets)}


def attach(aws, *arns):
    aws.autoscaling.attach_load_balancer_target_groups(AutoScalingGroupName="nodes", TargetGroupARNs=arns)


def detach(aws, *arns):
    aws.autoscaling.detach_load_balancer_target_groups(AutoScalingGroupName="nodes", TargetGroupARNs=arns)


def attached(aws):
    states = aws.autoscaling.describe_load_balancer_target_groups(AutoScalingGroupName="nodes")
    arns = [each["LoadBalancerTargetGroupARN"] for each in states["LoadBalancerTargetGroups"]]
    assert aws.autoscaling.describe_auto_scaling_groups()["AutoScalingGroups"][0]["TargetGroupARNs"] == arns
    return arns


def test_an_attached_target_group_follows_launches_and_terminations(aws):
    targets = target_group(aws)
    listen(aws, targets)
    aws.group("nodes", aws.machine(), size=2, VPCZoneIdentifier=aws.near)
    old, kept = (each.id for each in aws.settle().instances)
    attach(aws, targets)
    attach(aws, targets)
    assert attached(aws) == [targets]
    assert registered(aws, targets) == {old, kept}

    aws.account.terminate(old)
    world = aws.settle()
    assert len(world.instances) == 2
    assert registered(aws, targets) == {each.id for each in world.instances}
    [listener] = world.load_balancers[0].listeners
    assert set(listener.targets) == {(each.interface.address, NODE_PORT) for each in world.instances}

    outsider = aws.instance(aws.near)
    aws.elb.register_targets(TargetGroupArn=targets, Targets=[{"Id": outsider}])
    detach(aws, targets)
    assert len(aws.settle().instances) == 3
    assert (attached(aws), registered(aws, targets)) == ([], {outsider})


def test_an_instance_is_deregistered_while_a_hook_still_holds_it(aws):
    targets = target_group(aws)
    hook = {"LifecycleHookName": "drain", "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING"}
    settings = {"TargetGroupARNs": [targets], "LifecycleHookSpecificationList": [hook]}
    aws.group("nodes", aws.machine(), VPCZoneIdentifier=aws.near, **settings)
    [old] = (each.id for each in aws.settle().instances)
    assert registered(aws, targets) == {old}
    aws.autoscaling.terminate_instance_in_auto_scaling_group(
        InstanceId=old, ShouldDecrementDesiredCapacity=False
    )
    held, new = (each.id for each in aws.settle().instances)
    assert (held, registered(aws, targets)) == (old, {new})


def test_a_group_refuses_target_groups_that_cannot_take_its_instances(aws):
    good, by_address = target_group(aws), target_group(aws, "by-address", TargetType="ip")
    elsewhere = target_group(aws, "far", VpcId=aws.ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"])
    with refused("ValidationError", "invalid target type"):
        aws.group("bad", aws.machine(), VPCZoneIdentifier=aws.near, TargetGroupARNs=[by_address])
    aws.group("nodes", aws.machine(), VPCZoneIdentifier=aws.near)
    for bad, why in [(by_address, "target type"), (good + "0", "they exist"), (elsewhere, "not in the VPC")]:
        with refused("ValidationError", why):
            attach(aws, good, bad)
    with refused("ValidationError", "not part of the group"):
        detach(aws, good)
    assert attached(aws) == []


def test_only_running_instances_can_be_registered_and_terminated_ones_drop_out(aws):
    targets, instance = target_group(aws), aws.instance(aws.near)
    with refused("InvalidTarget", "not valid instances: '10.0.0.9'"):
        aws.elb.register_targets(TargetGroupArn=targets, Targets=[{"Id": instance}, {"Id": "10.0.0.9"}])
    assert health(aws, targets) == {}
    aws.elb.register_targets(TargetGroupArn=targets, Targets=[{"Id": instance}, {"Id": instance, "Port": 81}])
    assert health(aws, targets).keys() == {(instance, NODE_PORT), (instance, 81)}

    aws.account.terminate(instance)
    assert set(health(aws, targets).values()) == {"Target.InvalidState"}
    with refused("InvalidTarget", "not in a running state"):
        aws.elb.register_targets(TargetGroupArn=targets, Targets=[{"Id": instance}])
    aws.settle()
    assert health(aws, targets) == {}
    aws.elb.deregister_targets(TargetGroupArn=targets, Targets=[{"Id": instance}])
    assert health(aws, targets, Targets=[{"Id": instance}]) == {(instance, NODE_PORT): "Target.NotRegistered"}


def test_health_is_what_the_load_balancer_found(aws):
    targets, near, far = target_group(aws), aws.instance(aws.near), aws.instance(aws.far)
    aws.elb.register_targets(TargetGroupArn=targets, Targets=[{"Id": near}, {"Id": far}])
    assert set(health(aws, targets).values()) == {"Target.NotInUse"}
    listen(aws, targets)
    assert list(health(aws, targets).values()) == ["Elb.InitialHealthChecking", "Target.NotInUse"]
    address = aws.settle().instances[0].interface.address
    for passes, reported in [(True, "healthy"), (False, "Target.FailedHealthChecks")]:
        aws.account.set_target_health({(targets, address, NODE_PORT): passes})
        assert health(aws, targets)[near, NODE_PORT] == reported


@pytest.mark.parametrize("settings", [{"Protocol": "UDP"}, {"TargetType": "alb"}])
def test_other_kinds_of_target_group_are_not_emulated(aws, settings):
    with refused("NotEmulated", "instance or ip"):
        target_group(aws, **settings)
