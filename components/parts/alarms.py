"""The CloudWatch alarms on the figures that the masters publish."""

import pulumi
import pulumi_aws as aws

from ..protocol import signals
from ..render.alarms import PERIOD_SECONDS, alarms
from ..render.names import Names
from ..spec.models.cluster import ClusterSpec
from .component import Component
from .outputs import as_input


class Alarms(Component):
    def __init__(self, name: str, spec: ClusterSpec, names: Names, opts: pulumi.ResourceOptions) -> None:
        super().__init__("Alarms", name, opts)
        topics = as_input([topic] if (topic := spec.monitoring.alarm_topic_arn) else [])
        for alarm in alarms(spec):
            aws.cloudwatch.MetricAlarm(
                f"{name}-{alarm.name}",
                name=names.of(alarm.name),
                alarm_description=f"{spec.cluster_name}: {alarm.meaning} Run `keelson status`.",
                namespace=signals.NAMESPACE,
                metric_name=alarm.metric,
                dimensions={signals.DIMENSION: spec.cluster_name},
                statistic=alarm.statistic,
                period=PERIOD_SECONDS,
                evaluation_periods=alarm.periods,
                comparison_operator=alarm.comparison,
                threshold=alarm.threshold,
                treat_missing_data="breaching" if alarm.is_on_silence else "ignore",
                alarm_actions=topics,
                ok_actions=topics,
                tags=names.tags,
                opts=self.child(),
            )
        self.register_outputs({})
