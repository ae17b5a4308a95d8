"""The sandbox's CloudWatch, with the alarms and the policy that Keelson writes."""

from datetime import UTC, datetime, timedelta

import pytest

from pulumi_keelson.protocol import signals
from pulumi_keelson.render.alarms import PERIOD_SECONDS, alarms
from pulumi_keelson.render.policies import upkeep_policy
from tests.render.specs import NAMES, group_of, spec_of
from tests.sandbox.aws_rig import refused, serving

SPEC = spec_of(monitoring={"cloudWatch": True})
WELL = {signals.MEMBERS_DOWN: 0, signals.ETCD_ALARMS: 0, signals.NODES_NOT_READY: 0}
WELL |= {signals.BACKUP_AGE: 90, signals.DAYS_TO_EXPIRY: 30}


@pytest.fixture
def aws():
    with serving() as served:
        for alarm in alarms(SPEC):
            served.client("cloudwatch").put_metric_alarm(
                AlarmName=alarm.name,
                Namespace=signals.NAMESPACE,
                MetricName=alarm.metric,
                Statistic=alarm.statistic,
                Period=PERIOD_SECONDS,
                EvaluationPeriods=alarm.periods,
                ComparisonOperator=alarm.comparison,
                Threshold=alarm.threshold,
                TreatMissingData="breaching" if alarm.is_on_silence else "ignore",
            )
        yield served


def raised_after(aws, *minutes):
    """Each item holds the figures of one minute, the last one's now. None is a minute of silence."""
    client, now = aws.client("cloudwatch"), datetime.now(UTC)
    data = [
        {"MetricName": name, "Value": value, "Timestamp": now - timedelta(minutes=age, seconds=10)}
        for age, figures in enumerate(reversed(minutes))
        for name, value in (WELL | figures if figures is not None else {}).items()
    ]
    client.put_metric_data(Namespace=signals.NAMESPACE, MetricData=data)
    return {one["AlarmName"] for one in client.describe_alarms(StateValue="ALARM")["MetricAlarms"]}


@pytest.mark.parametrize(
    ("figures", "minutes", "alarm"),
    [
        ({signals.MEMBERS_DOWN: 1}, 20, "etcd-member-down"),
        ({signals.NODES_NOT_READY: 3}, 20, "node-not-ready"),
        ({signals.ETCD_ALARMS: 1}, 2, "etcd-alarm"),
        ({signals.BACKUP_AGE: 91}, 2, "backup-late"),
        ({signals.DAYS_TO_EXPIRY: 29}, 2, "expiry-near"),
        (None, 10, "silent"),
    ],
)
@pytest.mark.parametrize("has_lasted", [False, True])
def test_an_alarm_is_raised_once_its_cause_has_lasted(aws, figures, minutes, alarm, has_lasted):
    history = [{}] * 20 + [figures] * (minutes if has_lasted else minutes - 1)
    assert raised_after(aws, *history) == ({alarm} if has_lasted else set())


def test_a_master_may_publish_in_keelsons_namespace_alone(aws):
    policy = upkeep_policy(SPEC, group_of(SPEC, "master-0"), NAMES, "backups")
    master = aws.instance(aws.subnet(), IamInstanceProfile=aws.profile("master", *policy["Statement"]))
    client, data = aws.client("cloudwatch", aws.keys_of(master)), [{"MetricName": "Figure", "Value": 1}]
    client.put_metric_data(Namespace=signals.NAMESPACE, MetricData=data)
    with refused("AccessDenied"):
        client.put_metric_data(Namespace="Other", MetricData=data)
    with refused("AccessDenied"):
        client.delete_alarms(AlarmNames=["silent"])
